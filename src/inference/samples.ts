/** Seeded inputs to try a model on, and ways to compare what comes out. */
import { tensorOf, type NumberArray, type Tensor, type TensorSpec } from '../core/tensors.js';
import type { Rows } from './rows.js';

/** Tried in this order, as a model may take a logarithm of its input or use it as an index. */
export const SAMPLE_KINDS = ['wide', 'positive', 'binary'] as const;
/** Rows differ in scale, which shows up a graph that scales by its batch's range, and gets past saturated outputs. */
const ROW_SCALES = [1, 0.1, 3, 0.5, 30, 0.01, 1];
/** Near a tie or a threshold, rounding alone can change a whole row. */
const ROWS_THAT_MAY_DIFFER = 0.06;

/** `inputs` leave the row axis out. */
export function sampleRows(inputs: readonly TensorSpec[], count: number, kind: (typeof SAMPLE_KINDS)[number]): Rows {
  let state = 1;
  const uniform = (): number => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
  const tensors = inputs.map((spec) => {
    const tensor = tensorOf({ ...spec, shape: [count, ...spec.shape] });
    const { data, dtype } = tensor;
    const width = data.length / count;
    const real = dtype.startsWith('float');
    for (let row = 0; row < count; row++) {
      const scale = 2 * ROW_SCALES[row % ROW_SCALES.length]!;
      for (let i = row * width; i < (row + 1) * width; i++) {
        const draw = uniform();
        // Integers are mostly indexes, of which only 0 and 1 are safe; bytes are mostly pixels.
        let value = Math.round(draw);
        if (real && kind !== 'binary') value = kind === 'wide' ? (2 * draw - 1) * scale : draw;
        else if (dtype === 'uint8' && kind === 'wide') value = Math.floor(draw * 256);
        data[i] = value;
      }
    }
    return tensor;
  });
  return { count, tensors };
}

const numbersOf = ({ data }: Tensor): Float64Array => new Float64Array(data as NumberArray);

/** False when every value would fit a float16, as indexes and the outputs of a half-precision network do. */
export function hasFullPrecision({ tensors }: Rows): boolean {
  const LOW_BITS = 0x1fff;
  return tensors
    .filter(({ dtype }) => dtype.startsWith('float'))
    .some((tensor) => new Uint32Array(new Float32Array(numbersOf(tensor)).buffer).some((bits) => bits & LOW_BITS));
}

export function hasNaN({ tensors }: Rows): boolean {
  return tensors.some((tensor) => numbersOf(tensor).includes(NaN));
}

export function areIdentical(a: Rows, b: Rows): boolean {
  const bytesOf = ({ data }: Tensor): Buffer => Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  return a.tensors.every((tensor, index) => bytesOf(tensor).equals(bytesOf(b.tensors[index]!)));
}

/** Names the first output that differs by more than `tolerance`, as a share of its size, in more than a few rows. */
export function differingOutput(actual: Rows, expected: Rows, tolerance: number): string | undefined {
  return expected.tensors.find((tensor, index) => {
    if (tensor.shape.join() !== actual.tensors[index]!.shape.join()) return true;
    const [wanted, got] = [numbersOf(tensor), numbersOf(actual.tensors[index]!)];
    const sizes = wanted.map(Math.abs).filter(Number.isFinite).sort();
    const typical = Math.max(sizes[sizes.length >> 1] ?? 0, 0.01);
    const share = tensor.dtype.startsWith('float') ? tolerance : 0;
    const rows = new Set<number>();
    wanted.forEach((value, i) => {
      const close = Object.is(value, got[i]) || Math.abs(value - got[i]!) <= share * (Math.abs(value) + typical);
      if (!close) rows.add(Math.floor((i * expected.count) / wanted.length));
    });
    return rows.size > expected.count * ROWS_THAT_MAY_DIFFER;
  })?.name;
}
