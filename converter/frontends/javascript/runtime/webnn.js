// navigator.ml. Every call is forwarded: checks, shapes and execution are in Python.
"use strict";

(() => {
  const { call, handles, bytesOf, upload, download } = nnconv;

  /** A new object of `kind` that stands for what Python returned. */
  function wrap(kind, { handle, ...properties }) {
    const object = Object.create(kind.prototype);
    for (const [name, value] of Object.entries(properties)) {
      Object.defineProperty(object, name, { value: Object.freeze(value), enumerable: true });
    }
    handles.set(object, handle);
    return object;
  }

  const viewName = (source) => source[Symbol.toStringTag];

  class MLOperand {}

  class MLTensor {
    destroy() {
      call("destroy", this);
    }
  }

  class MLGraph {
    destroy() {
      call("destroy", this);
    }
  }

  /** The flags that `readable` and `writable` replaced, which much code still passes. */
  const MLTensorUsage = Object.freeze({ WEBGPU_INTEROP: 1, READ: 2, WRITE: 4 });

  const losses = new WeakMap();
  let supportLimits;

  class MLContext {
    get lost() {
      return losses.get(this).promise;
    }
    destroy() {
      call("destroy", this);
      losses.get(this).resolve({ message: "destroy() was called" });
    }
    opSupportLimits() {
      return (supportLimits ??= call("opSupportLimits"));
    }
    async createTensor(descriptor) {
      const readable = descriptor?.readable ?? !!(descriptor?.usage & MLTensorUsage.READ);
      const writable = descriptor?.writable ?? !!(descriptor?.usage & MLTensorUsage.WRITE);
      return wrap(MLTensor, call("createTensor", this, { ...descriptor, readable, writable }));
    }
    async createConstantTensor(descriptor, data) {
      return wrap(MLTensor, call("createConstantTensor", this, descriptor, upload(data)));
    }
    writeTensor(tensor, data) {
      call("writeTensor", this, tensor, upload(data));
    }
    async readTensor(tensor, target) {
      const buffer = download(call("readTensor", this, tensor));
      // The read is pending until the caller yields, and may be cancelled meanwhile.
      await null;
      call("check", tensor);
      if (target === undefined) return buffer;
      if (bytesOf(target).length < buffer.byteLength) {
        throw new TypeError("the buffer is smaller than the MLTensor, or detached");
      }
      bytesOf(target).set(new Uint8Array(buffer));
    }
    dispatch(graph, inputs, outputs) {
      call("dispatch", this, graph, named(inputs), named(outputs));
    }
  }

  /** A record whose undefined members stay, to be refused by name. */
  const named = (record) =>
    Object.fromEntries(Object.entries(record).map(([k, x]) => [k, x ?? null]));

  class MLGraphBuilder {
    constructor(context) {
      handles.set(this, call("createBuilder", context));
    }
    input(name, descriptor) {
      return wrap(MLOperand, call("input", this, `${name}`.toWellFormed(), descriptor));
    }
    constant(first, data) {
      if (first instanceof MLTensor) return wrap(MLOperand, call("tensorConstant", this, first));
      if (typeof first === "string") {
        const value = typeof data === "bigint" ? data : Number(data);
        return wrap(MLOperand, call("scalar", this, first, value));
      }
      return wrap(MLOperand, call("constant", this, first, upload(data), viewName(data)));
    }
    async build(outputs) {
      const handle = call("build", this, named(outputs));
      nnconv.takeLastError();
      return wrap(MLGraph, { handle });
    }
  }

  for (const name of call("operators")) {
    MLGraphBuilder.prototype[name] ??= function (...args) {
      while (args.length && args.at(-1) === undefined) args.pop();
      const result = call("call", this, name, args);
      return Array.isArray(result)
        ? result.map((x) => wrap(MLOperand, x))
        : wrap(MLOperand, result);
    };
  }

  class ML {
    async createContext(options) {
      const context = wrap(MLContext, {
        handle: call("createContext", options),
        accelerated: false,
      });
      losses.set(context, Promise.withResolvers());
      return context;
    }
  }

  Object.assign(globalThis, {
    ...{ ML, MLContext, MLGraph, MLGraphBuilder, MLOperand, MLTensor, MLTensorUsage },
    navigator: { ml: new ML(), userAgent: "nnconv" },
  });
})();
