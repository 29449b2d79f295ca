// Times the four channel shuffles on tfjs's wasm backend, and prints the medians as JSON.
//
//     node shuffles_tfjs.js '[[height, width, channels, groups], ...]'

const assert = require("node:assert");
const tf = require("@tensorflow/tfjs-core");
require("@tensorflow/tfjs-backend-wasm");
const { checkedVariants } = require("./shuffle_variants.mjs");

const MILLISECONDS_EACH = 250;

function median(call) {
  const times = [];
  for (const end = performance.now() + MILLISECONDS_EACH; performance.now() < end || times.length < 5; ) {
    const start = performance.now();
    call();
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b)[times.length >> 1];
}

function measure(size) {
  const time = (run) => median(() => tf.tidy(() => void run()));
  return Object.fromEntries(checkedVariants(tf, size).map(([name, run]) => [name, time(run)]));
}

tf.setBackend("wasm").then((started) => {
  assert(started);
  console.log(JSON.stringify(JSON.parse(process.argv[2]).map((size) => tf.tidy(() => measure(size)))));
});
