/** The values that a field of a space may take. */
import { boundsOf, choicesOf, type BoxSpace, type LeafSpace } from '../core/spaces.js';
import type { DType } from '../core/tensors.js';

/** Small integers are bounded by their dtype, and would wrap round outside it. */
const DTYPE_BOUNDS: Partial<Record<DType, [number, number]>> = {
  bool: [0, 1],
  uint8: [0, 0xff],
  int8: [-0x80, 0x7f],
  uint16: [0, 0xffff],
  int16: [-0x8000, 0x7fff],
  uint32: [0, 0xffffffff],
  int32: [-0x80000000, 0x7fffffff],
  uint64: [0, Infinity],
};

/** A box's bounds, within what its dtype holds. */
export function limitsOf(space: BoxSpace): Record<'low' | 'high', Float64Array> {
  const [least, most] = DTYPE_BOUNDS[space.dtype] ?? [-Infinity, Infinity];
  const { low, high } = boundsOf(space);
  return { low: low.map((bound) => Math.max(bound, least)), high: high.map((bound) => Math.min(bound, most)) };
}

/** The first value of each choice of a discrete field. */
export function startsOf(space: LeafSpace): readonly number[] {
  const given = 'start' in space ? [space.start].flat() : [];
  return choicesOf(space).map((_, at) => given[at] ?? 0);
}
