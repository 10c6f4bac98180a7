import { sizeOf, type DType } from './tensors.js';

/** `low` and `high` are one bound for all values, or one for each in row-major order. Left out means unbounded. */
export interface BoxSpace {
  type: 'box';
  shape: readonly number[];
  dtype: DType;
  low?: number | readonly number[];
  high?: number | readonly number[];
}

/** The integers from `start` (0 if left out) to `start + n - 1`. */
export interface DiscreteSpace {
  type: 'discrete';
  n: number;
  start?: number;
}

/** One discrete choice for each entry of `nvec`. `shape` is given only when the choices are not a flat list. */
export interface MultiDiscreteSpace {
  type: 'multiDiscrete';
  nvec: readonly number[];
  start?: readonly number[];
  shape?: readonly number[];
}

export interface MultiBinarySpace {
  type: 'multiBinary';
  n: number | readonly number[];
}

export interface DictSpace {
  type: 'dict';
  spaces: Readonly<Record<string, Space>>;
}

export interface TupleSpace {
  type: 'tuple';
  spaces: readonly Space[];
}

export type LeafSpace = BoxSpace | DiscreteSpace | MultiDiscreteSpace | MultiBinarySpace;
export type Space = LeafSpace | DictSpace | TupleSpace;

/** One leaf of a space: the unit that is stored as a column and sent as a tensor. */
export interface Field {
  /** The path joined with dots; empty when the space itself is a leaf. */
  name: string;
  path: readonly string[];
  space: LeafSpace;
  shape: readonly number[];
  size: number;
  /** The dtype that Gymnasium gives these values. */
  dtype: DType;
}

/**
 * The leaves of a space, depth first. Dict keys are in code-point order, as Python's `sorted` gives them: JavaScript
 * moves integer keys to the front of an object, so the order in which they were written cannot be kept.
 */
export function fieldsOf(space: Space, path: readonly string[] = []): Field[] {
  if (space.type === 'tuple') return space.spaces.flatMap((part, index) => fieldsOf(part, [...path, `${index}`]));
  if (space.type === 'dict') {
    return Object.entries(space.spaces)
      .sort(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)))
      .flatMap(([key, part]) => fieldsOf(part, [...path, key]));
  }
  const { shape, dtype } = layoutOf(space);
  return [{ name: path.join('.'), path, space, shape, size: sizeOf(shape), dtype }];
}

function layoutOf(space: LeafSpace): { shape: readonly number[]; dtype: DType } {
  switch (space.type) {
    case 'box':
      return space;
    case 'discrete':
      return { shape: [], dtype: 'int64' };
    case 'multiDiscrete':
      return { shape: space.shape ?? [space.nvec.length], dtype: 'int64' };
    case 'multiBinary':
      return { shape: [space.n].flat(), dtype: 'int8' };
  }
}

/** How many options each discrete choice of a leaf has, in order. A box has no choices. */
export function choicesOf(space: LeafSpace): readonly number[] {
  if (space.type === 'box') return [];
  if (space.type === 'discrete') return [space.n];
  return space.type === 'multiDiscrete' ? space.nvec : Array<number>(sizeOf([space.n].flat())).fill(2);
}

/** A box's bounds, one for each value. */
export function boundsOf({ shape, low = -Infinity, high = Infinity }: BoxSpace): Record<'low' | 'high', Float64Array> {
  const spread = (bound: number | readonly number[]): Float64Array =>
    typeof bound === 'number' ? new Float64Array(sizeOf(shape)).fill(bound) : Float64Array.from(bound);
  return { low: spread(low), high: spread(high) };
}

/** A space as messages name it, such as `box[4] float32`. */
export function describeSpace(space: Space): string {
  switch (space.type) {
    case 'box':
      return `box[${space.shape.join(', ')}] ${space.dtype}`;
    case 'discrete':
      return `discrete(${space.n}${space.start ? `, start ${space.start}` : ''})`;
    case 'multiDiscrete':
      return `multiDiscrete[${space.nvec.join(', ')}]`;
    case 'multiBinary':
      return `multiBinary[${[space.n].flat().join(', ')}]`;
    case 'tuple':
      return `tuple(${space.spaces.map(describeSpace).join(', ')})`;
    case 'dict': {
      const parts = Object.entries(space.spaces).map(([key, part]) => `${key}: ${describeSpace(part)}`);
      return `dict{${parts.join(', ')}}`;
    }
  }
}
