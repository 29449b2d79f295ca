// The four channel shuffles in TensorFlow.js, for Node.js and for a page.

function variants(tf, height, width, channels, groups) {
  const each = channels / groups;
  const range = (count) => [...Array(count).keys()];
  const dealt = range(channels).map((place) => (place % groups) * each + Math.floor(place / groups));
  const picks = range(groups).map((group) => dealt.slice(group * each, (group + 1) * each));
  const sorted = picks.map((picked) => picked.toSorted((a, b) => a - b));
  const indices = picks.map((picked) => tf.tensor1d(picked, "int32"));
  const filters = indices.map((picked) =>
    tf.reshape(tf.transpose(tf.cast(tf.oneHot(picked, channels), "float32")), [1, 1, channels, each]),
  );
  return {
    ConcatReshapeTransposeReshapeSplit: [picks, (inputs) => {
      const grouped = tf.reshape(tf.concat(inputs, 2), [height, width, groups, each]);
      const swapped = tf.transpose(grouped, [0, 1, 3, 2]);
      return tf.split(tf.reshape(swapped, [height, width, channels]), groups, 2);
    }],
    ConcatGatherUnsorted: [picks, (inputs) => {
      const joined = tf.concat(inputs, 2);
      return indices.map((picked) => tf.gather(joined, picked, 2));
    }],
    SplitConcatSortedShared: [sorted, (inputs) => {
      const singles = inputs.flatMap((input) => tf.split(input, each, 2));
      return sorted.map((picked) => tf.concat(picked.map((channel) => singles[channel]), 2));
    }],
    ConcatPointwiseConv: [picks, (inputs) => {
      const joined = tf.concat(inputs, 2);
      return filters.map((filter) => tf.conv2d(joined, filter, 1, "valid"));
    }],
  };
}

// Each variant's name, and a function of the inputs, which are by default those it was checked on.
export function checkedVariants(tf, [height, width, channels, groups]) {
  // Each channel holds its own number, so the first pixel of an output shows where it came from.
  const image = tf.broadcastTo(tf.range(0, channels), [height, width, channels]);
  const inputs = tf.split(image, groups, 2);
  const all = Object.entries(variants(tf, height, width, channels, groups));
  return all.map(([name, [picks, run]]) => {
    const got = run(inputs).map((output) => [...output.dataSync().slice(0, channels / groups)]);
    if (JSON.stringify(got) !== JSON.stringify(picks)) throw new Error(`${name} is wrong`);
    return [name, (given = inputs) => run(given)];
  });
}
