
/** The array that holds each type of element. A 16-bit float is its bits, unless the engine has `Float16Array`. */
export interface Arrays {
  float32: Float32Array;
  float64: Float64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array | Uint8ClampedArray;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
}

export type Type = keyof Arrays;

/** Dense and row-major. Its array is the caller's to keep. */
export interface Tensor<T extends Type = Type> {
  type: T;
  dims: number[];
  data: Arrays[T];
}

/** `dims` may be left out where the port's shape is fixed. */
export interface Input<T extends Type = Type> {
  readonly type?: T;
  readonly dims?: readonly number[];
  readonly data: Arrays[T];
}

export interface Port {
  name: string;
  type: Type;
  /** An open dimension is its name, or `"?"`. */
  dims: (number | string)[];
  /** If it is quantised, the real value is `scale * (stored - zeroPoint)`. */
  scale?: number;
  zeroPoint?: number;
}

export interface Entry {
  name: string;
  inputs: Port[];
  outputs: Port[];
}

export interface Options {
  /** The threads that share a run. By default as many as the model can use, and 1 on a page that is not isolated. */
  threads?: number;
  /** The module, in place of those beside this file: its URL, its response or its bytes. */
  source?: string | URL | Response | BufferSource;
  /** Called as the module arrives. */
  onProgress?: (progress: { loaded: number; total: number }) => void;
  /** Makes random operators repeat. */
  seed?: number | bigint;
}

export interface Model {
  /** Those of the main entry. */
  readonly inputs: Port[];
  readonly outputs: Port[];
  /** The main one, and then any further signatures. */
  readonly entries: Entry[];
  /** The threads that have started, counting the caller's. */
  readonly threads: number;
  /** Whether it runs the variant with relaxed SIMD. */
  readonly relaxedSimd: boolean;
  /** The compiler's version, the source's hash and metadata, and the memory needed. */
  readonly details: Record<string, unknown>;
  /** A wrong tensor throws an `Error` that names its port, and leaves the model usable. */
  run<E extends keyof Entries = Main>(inputs: Entries[E]["inputs"], entry?: E): Entries[E]["outputs"];
  /** Returns state and carried tensors to their first values. */
  reset(): void;
  /** Ends the workers, and lets the memory go. */
  close(): void;
}

export function load(options?: Options): Promise<Model>;

export interface Entries {
  [name: string]: { inputs: Record<string, Input | Arrays[Type]>; outputs: Record<string, Tensor> };
}

export type Main = string;
