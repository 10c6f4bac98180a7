/** The array behind each dtype that can cross the wire. Node 20 has no Float16Array, so float16 is its bits. */
export const TENSOR_ARRAYS = {
  bool: Uint8Array,
  uint8: Uint8Array,
  int8: Int8Array,
  uint16: Uint16Array,
  int16: Int16Array,
  uint32: Uint32Array,
  int32: Int32Array,
  uint64: BigUint64Array,
  int64: BigInt64Array,
  float16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
} as const;

export type DType = keyof typeof TENSOR_ARRAYS;
export const DTYPES = Object.keys(TENSOR_ARRAYS) as DType[];

export type NumberArray =
  Uint8Array | Int8Array | Uint16Array | Int16Array | Uint32Array | Int32Array | Float32Array | Float64Array;
export type TensorArray = NumberArray | BigInt64Array | BigUint64Array;

export interface TensorSpec {
  name: string;
  dtype: DType;
  shape: readonly number[];
}

/** Row-major values. */
export interface Tensor extends TensorSpec {
  data: TensorArray;
}

export function sizeOf(shape: readonly number[]): number {
  return shape.reduce((size, length) => size * length, 1);
}

export function byteLengthOf({ dtype, shape }: TensorSpec): number {
  return sizeOf(shape) * TENSOR_ARRAYS[dtype].BYTES_PER_ELEMENT;
}

/** A tensor that views `buffer` from `byteOffset`, or a new one of zeros. */
export function tensorOf(spec: TensorSpec, buffer = new ArrayBuffer(byteLengthOf(spec)), byteOffset = 0): Tensor {
  const { name, dtype, shape } = spec;
  return { name, dtype, shape, data: new TENSOR_ARRAYS[dtype](buffer, byteOffset, sizeOf(shape)) };
}
