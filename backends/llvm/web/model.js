/** @import { Entry, Input, Model, Options, Port, Tensor, Type } from "./model.js" */

// A function that uses `i8x16.relaxed_swizzle`.
const RELAXED_PROBE = [0, 97, 115, 109, 1, 0, 0, 0, 1, 6, 1, 96, 1, 123, 1, 123, 3, 2, 1, 0, 10, 11, 1, 9, 0, 32, 0, 32, 0, 253, 128, 2, 11];
// The module's first section: how it starts, and where its numbers lie.
const START = "\0asm\x01\0\0\0\0\x17\x06modelc";
const HEAD_BYTES = START.length + 16;
const VERSION = 1;
const WEIGHTS_ADDRESS = 1 << 20;
const MOST_PAGES = 1 << 16;
// The sizes of `modelc_tensor` and `modelc_options`.
const TENSOR_BYTES = 24;
const OPTIONS_BYTES = 48;

/** @type {Record<string, [Type, number, any]>} The name, number and array of each of modelc's types. */
const TYPES = {
  f32: ["float32", 1, Float32Array],
  u8: ["uint8", 2, Uint8Array],
  i8: ["int8", 3, Int8Array],
  u16: ["uint16", 4, Uint16Array],
  i16: ["int16", 5, Int16Array],
  i32: ["int32", 6, Int32Array],
  i64: ["int64", 7, BigInt64Array],
  bool: ["bool", 9, Uint8Array],
  f16: ["float16", 10, Reflect.get(globalThis, "Float16Array") ?? Uint16Array],
  f64: ["float64", 11, Float64Array],
  u32: ["uint32", 12, Uint32Array],
  u64: ["uint64", 13, BigUint64Array],
  bf16: ["bfloat16", 16, Uint16Array],
};
/** @type {Record<string, string>} What else an input may be. */
const OTHER_ARRAYS = { uint8: "Uint8ClampedArray", float16: "Uint16Array" };

const isNode = !("self" in globalThis) && "process" in globalThis;

/** One of Node's own modules, hidden from bundlers. */
const builtIn = (/** @type {string} */ name) => import(/* webpackIgnore: true */ /* @vite-ignore */ `node:${name}`);

/**
 * The bytes of a module, as they arrive.
 * @param {NonNullable<Options["source"]>} source
 * @returns {AsyncGenerator<Uint8Array>}
 */
async function* chunks(source) {
  if (typeof source === "string" || source instanceof URL) {
    if (isNode && !/^(https?|data|blob):/.test(`${source}`)) {
      const path = `${source}`.startsWith("file:") ? new URL(source) : source;
      return yield* (await builtIn("fs")).createReadStream(path, { highWaterMark: 1 << 20 });
    }
    source = await fetch(source);
  }
  if (ArrayBuffer.isView(source)) return yield new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (!("ok" in source)) return yield new Uint8Array(source);
  if (!source.ok || !source.body) throw new Error(`${source.url} gave status ${source.status}`);
  const reader = source.body.getReader();
  for (let next; !(next = await reader.read()).done; ) yield next.value;
}

/** A phone may refuse to set 4 GiB of addresses aside. */
function newMemory(/** @type {number} */ initial, maximum = MOST_PAGES) {
  try {
    return new WebAssembly.Memory({ initial, maximum, shared: true });
  } catch (error) {
    if (maximum / 2 < initial) throw error;
    return newMemory(initial, maximum / 2);
  }
}

/**
 * Compiles a module's code, while its weights stream into its memory.
 * @param {NonNullable<Options["source"]>} source
 * @param {WebAssembly.ModuleImports} imports
 * @param {Options["onProgress"]} onProgress
 */
async function instantiate(source, imports, onProgress) {
  const stream = chunks(source);
  /** @type {Uint8Array} */
  let rest = new Uint8Array();
  let loaded = 0;
  let total = 0;
  const fill = async (/** @type {Uint8Array} */ into) => {
    for (let at = 0; at < into.length; ) {
      if (!rest.length) {
        const next = await stream.next();
        if (next.done) throw new Error("the model's module is cut short");
        loaded += (rest = next.value).length;
        if (total) onProgress?.({ loaded, total });
      }
      const part = rest.subarray(0, into.length - at);
      into.set(part, at);
      at += part.length;
      rest = rest.subarray(part.length);
    }
  };

  const head = new Uint8Array(HEAD_BYTES);
  await fill(head);
  const [version, pages, codeEnd, weightsStart] = new Uint32Array(head.buffer.slice(START.length));
  if (String.fromCharCode(...head.subarray(0, START.length)) !== START) throw new Error("this is no module of modelc's");
  if (version !== VERSION) throw new Error("the module is for another version of the loader");
  const code = new Uint8Array(weightsStart);
  code.set(head);
  await fill(code.subarray(HEAD_BYTES));
  // The last section's size follows its first byte, in five bytes of seven bits.
  total = codeEnd + 6 + code.subarray(codeEnd + 1, codeEnd + 6).reduceRight((size, byte) => size * 128 + (byte & 127), 0);
  onProgress?.({ loaded, total });

  const memory = newMemory(pages);
  const compiled = WebAssembly.instantiate(code.subarray(0, codeEnd), { env: { ...imports, memory } }).then(({ module, instance }) => {
    const exports = /** @type {Record<string, Function>} */ (instance.exports);
    exports.warm();
    return { module, exports };
  });
  const [{ module, exports }] = await Promise.all([compiled, fill(new Uint8Array(memory.buffer, WEIGHTS_ADDRESS, total - weightsStart))]);
  await stream.return(null);
  exports.unpack();
  return { module, exports, memory };
}

/**
 * Gives the worker once it runs, or nothing if it cannot. The other threads then do its share.
 * @returns {Promise<Worker | undefined>}
 */
async function startWorker(/** @type {object} */ message) {
  try {
    const Worker = isNode ? (await builtIn("worker_threads")).Worker : globalThis.Worker;
    const worker = new Worker(new URL("./model.worker.js", import.meta.url));
    await new Promise((resolve, reject) => {
      if (isNode) worker.once("message", resolve).once("error", reject);
      else Object.assign(worker, { onmessage: resolve, onerror: reject });
      worker.postMessage(message);
    });
    worker.unref?.();
    return worker;
  } catch {
    return undefined;
  }
}

/** @type {(options?: Options) => Promise<Model>} */
export async function load({ threads = 0, source, onProgress, seed = 0 } = {}) {
  if (!Number.isInteger(threads) || threads < 0) throw new RangeError(`threads must be a whole number, not ${threads}`);
  const cores = isNode ? (await builtIn("os")).availableParallelism() : globalThis.crossOriginIsolated ? navigator.hardwareConcurrency : 0;
  /** @type {object[]} */
  const wanted = [];
  const imports = {
    milliseconds: () => performance.now(),
    cores: () => cores || 1,
    identity: () => 1 + Math.random() * 2 ** 30,
    start: (/** @type {number} */ start, /** @type {number} */ argument, /** @type {number} */ stack) => wanted.push({ start, argument, stack }),
  };
  const relaxed = new URL("./model.relaxed.wasm", import.meta.url);
  const plain = new URL("./model.wasm", import.meta.url);
  const hasRelaxed = WebAssembly.validate(new Uint8Array(RELAXED_PROBE));
  const { module, exports, memory } = await instantiate(source ?? (relaxed && hasRelaxed ? relaxed : plain), imports, onProgress);
  if (exports.relaxed() && !hasRelaxed) throw failure("this engine lacks relaxed SIMD", 4);
  const session = new Session(exports, memory, cores ? Math.min(threads, 2 ** 16) : 1, seed);
  const started = await Promise.all(wanted.map((thread) => startWorker({ module, memory, ...thread })));
  return modelOf(session, started.filter((worker) => worker !== undefined));
}

/** @returns {Model} */
function modelOf(/** @type {Session | null} */ session, /** @type {Worker[]} */ workers) {
  const open = () => {
    if (!session) throw new Error("the model is closed");
    return session;
  };
  const { entries, details, relaxedSimd } = open();
  return {
    inputs: entries[0].inputs,
    outputs: entries[0].outputs,
    entries,
    details,
    relaxedSimd,
    threads: 1 + workers.length,
    run: (inputs, entry) => open().run(inputs, entry),
    reset: () => open().reset(),
    close() {
      for (const worker of workers.splice(0)) worker.terminate();
      session = null;
    },
  };
}

/** Calls the functions of `modelc.h`. An address comes from them as a signed number. */
class Session {
  /**
   * @param {Record<string, Function>} exports
   * @param {WebAssembly.Memory} memory
   * @param {number} threads
   * @param {number | bigint} seed
   */
  constructor(exports, memory, threads, seed) {
    this.exports = exports;
    this.memory = memory;
    this.words = new Uint32Array(memory.buffer);
    this.details = JSON.parse(this.text(this.words[(exports.modelc_describe() >>> 2) + 3]));
    this.relaxedSimd = Boolean(exports.relaxed());
    /** @type {(port: any) => Port} */
    const described = ({ name, type, shape, scale, zero_point: zeroPoint }) => ({ name, type: TYPES[type][0], dims: [...shape], ...(scale && { scale, zeroPoint }) });
    /** @type {Entry[]} */
    this.entries = this.details.entries.map((/** @type {any} */ { name, inputs, outputs }) => ({ name, inputs: inputs.map(described), outputs: outputs.map(described) }));
    // For each entry, its array of tensors and where each input's extents and elements lie.
    this.frames = this.details.entries.map((/** @type {any} */ { inputs, outputs }) => ({
      tensors: this.allocate(TENSOR_BYTES * (inputs.length + outputs.length)),
      inputs: inputs.map((/** @type {any} */ port) => ({ ...port, extents: this.allocate(8 * port.shape.length), data: 0, room: 0 })),
      outputs: structuredClone(outputs),
    }));
    const options = this.allocate(OPTIONS_BYTES + 4);
    this.words.set([OPTIONS_BYTES, threads], options / 4);
    new BigUint64Array(memory.buffer, options + OPTIONS_BYTES - 8, 1)[0] = BigInt(seed);
    this.handle = 0;
    this.check(exports.modelc_create(options, options + OPTIONS_BYTES));
    this.handle = this.words[(options + OPTIONS_BYTES) / 4];
  }

  text(/** @type {number} */ address) {
    const bytes = new Uint8Array(this.words.buffer, address);
    return new TextDecoder().decode(bytes.slice(0, bytes.indexOf(0)));
  }

  /** Every call may have grown the memory. */
  refresh() {
    if (this.words.buffer !== this.memory.buffer) this.words = new Uint32Array(this.memory.buffer);
  }

  check(/** @type {number} */ status) {
    this.refresh();
    if (status) throw failure(this.text(this.exports.modelc_error(this.handle) >>> 0), status);
  }

  allocate(/** @type {number} */ bytes, what = "the session") {
    const address = bytes < 2 ** 32 ? this.exports.allocate(1, bytes) >>> 0 : 0;
    if (!address) throw failure(`there is no memory for ${what}`, 3);
    this.refresh();
    return address;
  }

  /** Checks what the library cannot, and fills in the tensor at this address. */
  feed(/** @type {any} */ port, /** @type {any} */ given, /** @type {number} */ tensor) {
    const [type, code, array] = TYPES[port.type];
    const refusal = (/** @type {string} */ fault) => failure(`input "${port.name}" ${fault}`, 1);
    if (given == null) throw refusal("is missing");
    const data = ArrayBuffer.isView(given) ? given : given.data;
    const kind = ArrayBuffer.isView(data) ? Reflect.get(data, Symbol.toStringTag) : Array.isArray(data) ? "Array" : typeof data;
    if (given.type !== undefined && given.type !== type) throw refusal(`has type ${given.type}, but must have ${type}`);
    if (kind !== array.name && kind !== OTHER_ARRAYS[type]) throw refusal(`has its data in ${kind}, but must have it in ${array.name}`);
    const dims = given.dims ?? port.shape;
    if (!Array.isArray(dims) || !dims.every((extent) => Number.isSafeInteger(extent) && extent >= 0)) {
      throw refusal(given.dims ? `has dims [${dims}], which are not all whole numbers` : `needs its dims, since [${dims}] is open`);
    }
    if (dims.length !== port.shape.length) throw refusal(`has rank ${dims.length}, but must have ${port.shape.length}`);
    const count = dims.reduce((product, extent) => product * extent, 1);
    if (count !== data.length) throw refusal(`has ${data.length} elements, but [${dims}] needs ${count}`);
    if (data.byteLength > port.room) {
      this.exports.free(port.data);
      port.data = port.room = 0;
      port.data = this.allocate(data.byteLength, `input "${port.name}"`);
      port.room = data.byteLength;
    }
    const { words } = this;
    const bytes = new Uint8Array(words.buffer, port.data, data.byteLength);
    if (count) bytes.set(type === "bool" ? data.map((/** @type {number} */ value) => value && 1) : new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
    dims.forEach((extent, axis) => words.set([extent, extent / 2 ** 32], port.extents / 4 + 2 * axis));
    words.set([port.data, data.byteLength, port.extents, dims.length, code], tensor / 4);
  }

  /** @returns {Record<string, Tensor>} */
  run(/** @type {Record<string, Input | ArrayBufferView>} */ inputs, /** @type {unknown} */ name) {
    const number = name === undefined ? 0 : this.entries.findIndex((entry) => entry.name === name);
    if (number < 0) throw failure(`there is no entry "${name}", only ${this.entries.map((entry) => `"${entry.name}"`).join(", ")}`, 1);
    const frame = this.frames[number];
    const results = frame.tensors + TENSOR_BYTES * frame.inputs.length;
    const ports = /** @type {Port[]} */ (frame.inputs);
    const stray = Object.keys(inputs ?? {}).find((key) => !ports.some((port) => port.name === key));
    if (stray !== undefined) throw failure(`there is no input "${stray}", only ${ports.map((port) => `"${port.name}"`).join(", ")}`, 1);
    ports.forEach((port, n) => this.feed(port, Object.hasOwn(inputs ?? {}, port.name) ? inputs[port.name] : null, frame.tensors + TENSOR_BYTES * n));
    this.check(this.exports.modelc_run(this.handle, number, frame.tensors, results));
    const { words } = this;
    const output = (/** @type {any} */ port, /** @type {number} */ n) => {
      const [type, , array] = TYPES[port.type];
      const at = (results + TENSOR_BYTES * n) / 4;
      const dims = port.shape.map((/** @type {unknown} */ _, /** @type {number} */ axis) => words[words[at + 2] / 4 + 2 * axis]);
      return [port.name, { type, dims, data: new array(words.buffer, words[at], words[at + 1] / array.BYTES_PER_ELEMENT).slice() }];
    };
    return Object.fromEntries(frame.outputs.map(output));
  }

  reset() {
    this.check(this.exports.modelc_reset(this.handle));
  }
}

/** `status` is that of `modelc.h`. */
function failure(/** @type {string} */ message, /** @type {number} */ status) {
  return Object.assign(new Error(message), { status });
}
