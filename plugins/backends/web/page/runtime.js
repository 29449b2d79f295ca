// Loads, runs and times models with onnxruntime-web, for session.py. Times are in seconds.

const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  float16: globalThis.Float16Array ?? Uint16Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};
const sessions = new Map();
const log = [];
let ort, gpu, context;

// Gives the browser's name and version.
export async function start({ script, threads }) {
  // The library writes its profile, and where each node runs, only to the console.
  console.log = console.warn = console.error = (line) => log.push(String(line));
  ort = await import(`./${script}`);
  ort.env.wasm.numThreads = threads;
  const hints = await navigator.userAgentData?.getHighEntropyValues(["fullVersionList"]);
  const named = hints?.fullVersionList.filter(({ brand }) => !/Not.A.Brand/.test(brand)) ?? [];
  const own = named.find(({ brand }) => brand !== "Chromium") ?? named[0];
  const product = navigator.userAgent.split(" ").at(-1);
  return own ? `${own.brand} ${own.version}` : product.replace("/", " ");
}

export async function requireAdapter({ powerPreference }) {
  const options = powerPreference ? { powerPreference } : {};
  if (!navigator.gpu) throw new Error("it has no WebGPU");
  if (!(await navigator.gpu.requestAdapter(options))) throw new Error("there is no WebGPU adapter");
  Object.assign(ort.env.webgpu, options);
  // The library chooses an adapter for itself. Its device is the one to describe and to watch.
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = async function (descriptor) {
    return (gpu = await requestDevice.call(this, descriptor));
  };
}

export function describeAdapter() {
  const { vendor, architecture, description, isFallbackAdapter } = gpu.adapterInfo;
  return { name: description || `${vendor} ${architecture}`.trim(), isFallbackAdapter };
}

export async function requireContext(options) {
  if (!navigator.ml) throw new Error("it has no WebNN");
  context = await navigator.ml.createContext(options).catch(({ message }) => {
    throw new Error(`no WebNN context can be made: ${message}`);
  });
}

export async function load({ id, model, provider, options, released }) {
  for (const old of released) {
    await sessions.get(old)?.session.release();
    sessions.delete(old);
  }
  log.length = 0;
  const executionProviders = [{ ...provider, context }];
  const session = await checked(() =>
    ort.InferenceSession.create(model, { ...options, executionProviders }),
  );
  sessions.set(id, { session });
}

export function readLog() {
  return log;
}

export function endProfiling({ id }) {
  log.length = 0;
  sessions.get(id).session.endProfiling();
  return log.join("\n");
}

export async function run({ id, inputs }) {
  const { session, feeds } = withInputs(id, inputs);
  const results = await checked(() => session.run(feeds));
  return session.outputNames.map((name) => {
    const { type, dims, data } = results[name];
    return { name, type, dims, data };
  });
}

// Times `runs` runs, or as many as fit in `seconds`, but at least one.
export async function time({ id, inputs, runs, seconds }) {
  const { session, feeds } = withInputs(id, inputs);
  const now = () => performance.now() / 1000;
  const deadline = now() + (seconds ?? Infinity);
  const times = [];
  do {
    const start = now();
    await session.run(feeds);
    times.push(now() - start);
  } while (times.length < runs && now() + times.at(-1) <= deadline);
  return times;
}

// Without `inputs`, the session's last ones are used again.
function withInputs(id, inputs) {
  const entry = sessions.get(id);
  if (inputs) entry.feeds = Object.fromEntries(inputs.map((x) => [x.name, toTensor(x)]));
  return entry;
}

function toTensor({ type, dims, data }) {
  const elements = type === "string" ? data : new (ARRAYS[type] ?? Uint8Array)(data.buffer);
  return new ort.Tensor(type, elements, dims);
}

// A shader or a buffer that WebGPU rejects throws nothing, and leaves zeros in the output.
async function checked(call) {
  const device = gpu;
  const scopes = device ? ["validation", "out-of-memory", "internal"] : [];
  for (const scope of scopes) device.pushErrorScope(scope);
  return call().finally(async () => {
    const error = (await Promise.all(scopes.map(() => device.popErrorScope()))).find(Boolean);
    if (error) throw new Error(`WebGPU: ${error.message}`);
  });
}
