// Reads one request a line, and answers with what TensorFlow.js predicts, or with its error.
const fs = require('fs');
const readline = require('readline');
const tf = require('@tensorflow/tfjs');

tf.enableProdMode();
console.warn = () => {};

/** Notes the shapes that each layer gives as it runs. */
function watch(layer, shapes) {
  const apply = layer.apply.bind(layer);
  layer.apply = (...given) => {
    const result = apply(...given);
    (shapes[layer.name] ??= []).push([result].flat()[0].shape);
    return result;
  };
  (layer.layers ?? layer.layer?.layers ?? []).forEach(inner => watch(inner, shapes));
}

async function predict({folder, inputs}) {
  const {modelTopology, weightsManifest} = JSON.parse(fs.readFileSync(`${folder}/model.json`));
  const [{paths, weights: weightSpecs}] = weightsManifest;
  const shards = paths.map(path => new Uint8Array(fs.readFileSync(`${folder}/${path}`)));
  const weightData = await new Blob(shards).arrayBuffer();
  const model = await tf.loadLayersModel(tf.io.fromMemory({modelTopology, weightSpecs, weightData}));
  const shapes = {};
  watch(model, shapes);
  const results = model.predict(inputs.map(([data, dtype]) => tf.tensor(data, undefined, dtype)));
  return {outputs: [results].flat().map(x => x.arraySync()), shapes};
}

(async () => {
  for await (const line of readline.createInterface({input: process.stdin})) {
    const answer = await predict(JSON.parse(line)).catch(error => ({error: error.message}));
    console.log(JSON.stringify(answer));
  }
})();
