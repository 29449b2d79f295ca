// Runs TensorFlow.js's wasm backend in the page, on one thread, for browser.py.

import { checkedVariants } from "./shuffle_variants.mjs";

const calls = new Map();

export async function start() {
  for (const src of ["tf.min.js", "tf-backend-wasm.min.js"]) {
    await new Promise((onload, onerror) =>
      document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror })),
    );
  }
  tf.enableProdMode();
  tf.env().set("WASM_HAS_MULTITHREAD_SUPPORT", false);
  if (!(await tf.setBackend("wasm"))) throw new Error("the wasm backend did not start");
  return `tfjs ${tf.version.tfjs}, ${tf.env().get("WASM_HAS_SIMD_SUPPORT") ? "with" : "without"} SIMD`;
}

// As with onnxruntime-web, a call takes typed arrays in and gives typed arrays back.
export async function loadModel({ name, layers, inputs }) {
  const model = await (layers ? tf.loadLayersModel : tf.loadGraphModel)(`${name}/model.json`);
  const call = async (awaited) => {
    const feeds = inputs.map(({ type, dims, data }) =>
      tf.tensor(new (type === "int32" ? Int32Array : Float32Array)(data.buffer), dims, type),
    );
    const outputs = [awaited ? await model.executeAsync(feeds) : model.predict(feeds)].flat();
    outputs.forEach((output) => output.dataSync());
    tf.dispose([feeds, outputs]);
  };
  // Only a model with control flow needs the slower, asynchronous call.
  const awaited = await call(false).then(() => false, () => true);
  calls.set(name, () => call(awaited));
}

// Each variant is timed twice: on typed arrays, and on tensors that stay in WebAssembly's memory.
export function loadShuffles({ size }) {
  const [height, width, channels, groups] = size;
  const shape = [height, width, channels / groups];
  const arrays = Array.from({ length: groups }, () => tf.randomUniform(shape).dataSync());
  for (const [name, run] of checkedVariants(tf, size)) {
    const copying = () => run(arrays.map((x) => tf.tensor(x, shape))).forEach((y) => y.dataSync());
    calls.set(`tfjs ${name}`, () => tf.tidy(copying));
    calls.set(`resident ${name}`, () => tf.tidy(() => void run()));
  }
}

export async function time({ name, runs }) {
  const times = [];
  while (times.length < runs) {
    const start = performance.now();
    await calls.get(name)();
    times.push((performance.now() - start) / 1000);
  }
  return times;
}
