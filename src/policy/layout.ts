/** How an observation's values are arranged into a network's input. */
import { choicesOf, type Field } from '../core/spaces.js';
import { sizeOf } from '../core/tensors.js';
import { sum } from './masks.js';
import type { InputSettings } from './sidecar.js';

export interface Layout {
  fields: readonly Field[];
  /** Whether discrete fields are one-hot. */
  oneHot: boolean;
  /** Of one observation: its fields, flattened and side by side when there are several. */
  frameShape: readonly number[];
  depth: number;
  stackAxis: 'first' | 'last' | 'new';
  /** Of the stacked frames, before `transpose`. */
  stackShape: readonly number[];
  transpose: readonly number[] | undefined;
  /** The input's shape, with nothing left unknown. */
  shape: readonly number[];
}

/** Channels last to channels first, and back. */
const IMAGE_TRANSPOSES = [
  [2, 0, 1],
  [1, 2, 0],
];

export function isCategorical({ space }: Field): boolean {
  return space.type === 'discrete' || space.type === 'multiDiscrete';
}

/** The layout in which `fields` fill an input of `shape`, if there is one. */
export function fitLayout(
  fields: readonly Field[],
  shape: readonly number[],
  settings: InputSettings,
): Layout | undefined {
  const { depth = 1, axis: stackAxis = 'first' } = settings.stack ?? {};
  for (const oneHot of fields.some(isCategorical) ? [false, true] : [false]) {
    const sizes = fields.map((field) => (oneHot && isCategorical(field) ? sum(choicesOf(field.space)) : field.size));
    const keepsShape = fields.length === 1 && !oneHot && fields[0]!.shape.length > 0;
    const frameShape = keepsShape ? fields[0]!.shape : [sum(sizes)];
    const along = stackAxis === 'last' ? frameShape.length - 1 : 0;
    const stackShape =
      stackAxis === 'new' ? [depth, ...frameShape] : frameShape.with(along, frameShape[along]! * depth);
    for (const transpose of settings.transpose ? [settings.transpose] : [undefined, ...IMAGE_TRANSPOSES]) {
      if (transpose && transpose.toSorted((a, b) => a - b).join() !== [...stackShape.keys()].join()) continue;
      const fitted = fitShape(transpose?.map((axis) => stackShape[axis]!) ?? stackShape, shape);
      if (fitted) return { fields, oneHot, frameShape, depth, stackAxis, stackShape, transpose, shape: fitted };
    }
  }
  return undefined;
}

/** `wanted` with its unknown lengths filled in, if values of shape `given` can be read that way in only one order. */
function fitShape(given: readonly number[], wanted: readonly number[]): readonly number[] | undefined {
  const unknowns = wanted.filter((length) => length < 0).length;
  const fill = (axis: number): number =>
    unknowns === 1 ? sizeOf(given) / -sizeOf(wanted) : (given.at(axis - wanted.length) ?? 1);
  const filled = wanted.map((length, axis) => (length < 0 ? fill(axis) : length));
  if (!filled.every(Number.isInteger) || sizeOf(filled) !== sizeOf(given)) return undefined;
  const [from, to] = [given, filled].map((shape) => shape.filter((length) => length > 1)) as [number[], number[]];
  return from.length <= 1 || to.length <= 1 || from.join() === to.join() ? filled : undefined;
}

/** For each value of the input, its place in the stacked frames: the order in which SB3 keeps their statistics. */
export function stackPlaces({ stackShape, transpose }: Layout): Int32Array {
  let places = Int32Array.of(0);
  for (const axis of transpose ?? stackShape.keys()) {
    const length = stackShape[axis]!;
    const stride = sizeOf(stackShape.slice(axis + 1));
    const outer = places;
    places = new Int32Array(outer.length * length).map(
      (_, at) => outer[Math.floor(at / length)]! + (at % length) * stride,
    );
  }
  return places;
}

/** For each value of the input, its place in a history of whole frames, oldest first. */
export function historyPlaces(layout: Layout): Int32Array {
  const { frameShape, depth, stackAxis } = layout;
  if (stackAxis !== 'last') return stackPlaces(layout);
  const run = frameShape.at(-1)!;
  const frameSize = sizeOf(frameShape);
  return stackPlaces(layout).map((place) => {
    const runs = Math.floor(place / run);
    return (runs % depth) * frameSize + Math.floor(runs / depth) * run + (place % run);
  });
}
