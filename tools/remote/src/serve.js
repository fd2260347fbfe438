// Serves one session of the module beside it, over standard input and output. `process.rs` is the other side.
import { readSync } from "node:fs";

import { load } from "./model.js";

/** @type {Record<number, [string, any]>} By their numbers in `modelc.h`. */
const TYPES = {
  1: ["float32", Float32Array],
  2: ["uint8", Uint8Array],
  3: ["int8", Int8Array],
  4: ["uint16", Uint16Array],
  5: ["int16", Int16Array],
  6: ["int32", Int32Array],
  7: ["int64", BigInt64Array],
  9: ["bool", Uint8Array],
  10: ["float16", Uint16Array],
  11: ["float64", Float64Array],
  12: ["uint32", Uint32Array],
  13: ["uint64", BigUint64Array],
  16: ["bfloat16", Uint16Array],
};
const UNSUPPORTED = 4;
const RESET = 0xffffffff;

/** The session ends with its input. */
function read(/** @type {number} */ length) {
  const bytes = new Uint8Array(length);
  for (let at = 0, count; at < length; at += count) {
    if (!(count = readSync(0, bytes, at, length - at, null))) process.exit();
  }
  return bytes.buffer;
}

/** The loader's workers make standard output non-blocking, so only its stream can write it all. */
async function send(/** @type {object} */ head, /** @type {ArrayBufferView[]} */ arrays = []) {
  for (const array of [Buffer.from(`${JSON.stringify(head)}\n`), ...arrays]) {
    const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
    await new Promise((resolve) => process.stdout.write(bytes, resolve));
  }
}

/** @returns {[any, number]} What the work gives, and its seconds. */
function timed(/** @type {() => unknown} */ work) {
  const start = performance.now();
  return [work(), (performance.now() - start) / 1e3];
}

function refuse(/** @type {any} */ error) {
  return send({ status: error.status ?? UNSUPPORTED, message: error.message });
}

const [[threads], [seed]] = [new Uint32Array(read(4)), new BigUint64Array(read(8))];
const [before, start] = [process.memoryUsage.rss(), performance.now()];
const model = await load({ threads, seed }).catch((error) => refuse(error).then(() => process.exit()));
await send({ seconds: (performance.now() - start) / 1e3 });

for (;;) {
  const [number, runs, milliseconds, count] = new Uint32Array(read(16));
  try {
    if (number === RESET) {
      model.reset();
      await send({});
      continue;
    }
    const entry = model.entries[number];
    const tensor = (/** @type {unknown} */ _, /** @type {number} */ n) => {
      const [dtype, rank, bytes] = new Uint32Array(read(12));
      const [[type, array], dims] = [TYPES[dtype], Array.from(new BigInt64Array(read(8 * rank)), Number)];
      return [entry.inputs[n].name, { type, dims, data: new array(read(bytes)) }];
    };
    const inputs = Object.fromEntries(Array.from({ length: count }, tensor));
    const run = () => model.run(inputs, entry.name);
    const [named, first] = timed(run);
    const [seconds, peak] = [[first], process.memoryUsage.rss() - before];
    for (let sum = first; seconds.length < runs || sum < milliseconds / 1e3; sum += seconds[seconds.length - 1]) {
      seconds.push(timed(run)[1]);
    }
    const outputs = entry.outputs.map((port) => named[port.name]);
    const heads = outputs.map(({ dims, data }) => ({ dims, bytes: data.byteLength }));
    await send({ outputs: heads, seconds, peak }, outputs.map(({ data }) => data));
  } catch (error) {
    await refuse(error);
  }
}
