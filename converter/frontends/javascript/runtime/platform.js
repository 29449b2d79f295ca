// The parts of a browser that code which builds a model commonly uses.
"use strict";

(() => {
  const { call, bytesOf, download } = nnconv;

  class URLSearchParams extends Array {
    constructor(query = "") {
      super();
      for (const pair of `${query}`.replace(/^\?/, "").split("&").filter(Boolean)) {
        const [key, value = ""] = pair.split("=").map(decodeURIComponent);
        this.push([key, value]);
      }
    }
    static [Symbol.species] = Array;
    getAll = (key) => this.filter((pair) => pair[0] === key).map((pair) => pair[1]);
    get = (key) => this.getAll(key)[0] ?? null;
    has = (key) => this.get(key) !== null;
    forEach = (visit) => [...this].forEach(([key, value]) => visit(value, key, this));
  }

  class URL {
    constructor(address, base = "") {
      Object.assign(this, call("parseUrl", `${address}`, `${base}`));
      this.searchParams = new URLSearchParams(this.search);
    }
    toString = () => this.href;
  }

  class TextDecoder {
    decode = (source) => call("decodeText", nnconv.upload(source));
  }

  class TextEncoder {
    encode = (text = "") => new Uint8Array(download(call("encodeText", `${text}`)));
  }

  async function fetch(resource) {
    const url = `${resource}`;
    const found = call("fetch", url);
    const body = found ? download(found) : new TypeError(`"${url}" is missing`);
    const arrayBuffer = async () => (found ? body : Promise.reject(body));
    const text = async () => new TextDecoder().decode(await arrayBuffer());
    const headers = { "content-length": `${found?.length ?? 0}` };
    return {
      ...{ url, ok: !!found, status: found ? 200 : 404, statusText: found ? "OK" : "Not Found" },
      ...{ arrayBuffer, text, json: async () => JSON.parse(await text()) },
      bytes: async () => bytesOf(await arrayBuffer()),
      blob: async () => ({ size: found?.length, arrayBuffer, text }),
      headers: { get: (name) => headers[name.toLowerCase()] ?? null },
    };
  }

  function structuredClone(value) {
    if (value === null || typeof value !== "object") return value;
    if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return value.slice();
    if (Array.isArray(value)) return value.map((item) => structuredClone(item));
    if (value instanceof Map || value instanceof Set) {
      return new value.constructor(structuredClone([...value]));
    }
    return Object.fromEntries(structuredClone(Object.entries(value)));
  }

  // The same script must give the same model, so its random numbers are seeded (xorshift).
  let state = 0x9e3779b9;
  Math.random = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };

  Object.assign(globalThis, {
    ...{ URL, URLSearchParams, TextDecoder, TextEncoder, fetch, structuredClone },
    window: globalThis,
    self: globalThis,
    crossOriginIsolated: true,
    isSecureContext: true,
    console: new Proxy({}, { get: () => () => {} }),
  });
})();
