// Answers each call from tab.py. A message is the length of its JSON, the JSON, then the bytes
// that the JSON points to.

function decode(message) {
  const start = 4 + new DataView(message).getUint32(0);
  const text = new TextDecoder().decode(new Uint8Array(message, 4, start - 4));
  return JSON.parse(text, (_, value) =>
    value?.$bytes ? new Uint8Array(message.slice(...value.$bytes.map((at) => start + at))) : value,
  );
}

function encode(reply) {
  const buffers = [];
  let size = 0;
  const json = JSON.stringify(reply, (_, value) => {
    if (!ArrayBuffer.isView(value)) return value;
    buffers.push([new Uint8Array(value.buffer, value.byteOffset, value.byteLength), size]);
    return { $bytes: [size, (size += value.byteLength)] };
  });
  const text = new TextEncoder().encode(json);
  const message = new Uint8Array(4 + text.length + size);
  new DataView(message.buffer).setUint32(0, text.length);
  message.set(text, 4);
  for (const [bytes, at] of buffers) message.set(bytes, 4 + text.length + at);
  return message;
}

const modules = new Map();
const socket = new WebSocket(new URL("socket", location.href.replace("http", "ws")));
socket.binaryType = "arraybuffer";
socket.onmessage = async ({ data }) => {
  try {
    const [module, name, values] = decode(data);
    if (!modules.has(module)) modules.set(module, await import(`./${module}`));
    socket.send(encode({ result: await modules.get(module)[name](values) }));
  } catch (error) {
    socket.send(encode({ error: String(error).replace(/^Error: /, "") }));
  }
};
