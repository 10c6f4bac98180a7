/** The one validation of a space that a module or a host declares. It loads zod, so import it only when needed. */
import { z } from 'zod';
import { InputError } from '../core/errors.js';
import { choicesOf, fieldsOf, type BoxSpace, type MultiDiscreteSpace, type Space } from '../core/spaces.js';
import { didYouMean } from '../core/suggest.js';
import { DTYPES, sizeOf } from '../core/tensors.js';
import { validate } from '../core/validate.js';
import type { OrderedDictSpace } from '../policy/order.js';
import { show } from './show.js';

/** The most values that a space may hold, and the most options that its discrete choices may have in all. */
const MAX_SPACE_SIZE = 2 ** 24;
const MAX_DEPTH = 16;
const TYPES = ['box', 'discrete', 'multiDiscrete', 'multiBinary', 'dict', 'tuple'] as const;

/** JSON has no infinities, so hosts spell them out. */
const INFINITIES = new Map<unknown, number>([
  ['inf', Infinity],
  ['-inf', -Infinity],
]);

const count = z.int().min(1).max(MAX_SPACE_SIZE);
const shape = z.array(count).max(32);
const type = z.string();
const box = z.strictObject({
  type,
  shape: shape.optional(),
  dtype: z.enum(DTYPES).default('float32'),
  low: z.unknown().optional(),
  high: z.unknown().optional(),
});
const discrete = z.strictObject({ type, n: count, start: z.int32().optional() });
const multiDiscrete = z.strictObject({
  type,
  nvec: z.unknown(),
  start: z.unknown().optional(),
  shape: shape.optional(),
});
const multiBinary = z.strictObject({ type, n: z.union([count, shape.min(1)]) });
const dict = z.strictObject({ type, spaces: z.record(z.string(), z.unknown()), order: z.array(z.string()).optional() });
const tuple = z.strictObject({ type, spaces: z.array(z.unknown()) });

/**
 * Checks a declared space and gives it in its plain form: flat bounds, one number where they are all equal.
 *
 * @param what names the space in messages, such as "The observationSpace of maze.ts".
 * @throws InputError
 */
export function parseSpace(value: unknown, what: string): Space {
  const space = parsePart(value, what, 0);
  const fields = fieldsOf(space);
  let values = 0;
  for (const field of fields) values += field.size;
  refuseHuge(values, what, 'values');
  let options = 0;
  for (const field of fields) for (const n of choicesOf(field.space)) options += n;
  refuseHuge(options, what, 'options');
  if (new Set(fields.map((field) => field.name)).size < fields.length) {
    throw new InputError(`${what} has two parts whose keys, joined with dots, give the same name. Rename one.`);
  }
  return space;
}

function refuseHuge(size: number, what: string, unit: string): void {
  if (size > MAX_SPACE_SIZE) throw new InputError(`${what} has ${size} ${unit}, and the limit is ${MAX_SPACE_SIZE}.`);
}

function parsePart(value: unknown, what: string, depth: number): Space {
  const parts = (entries: [string, unknown][]): [string, Space][] => {
    if (entries.length === 0) throw new InputError(`${what} is empty: its spaces must hold at least one.`);
    if (depth === MAX_DEPTH) throw new InputError(`${what} is nested more than ${MAX_DEPTH} deep, which is the limit.`);
    return entries.map(([key, part]) => [key, parsePart(part, `${what}, at ${key},`.replace(',,', ','), depth + 1)]);
  };
  switch (typeOf(value, what)) {
    case 'box':
      return parseBox(validate(box, value, what), what);
    case 'discrete': {
      const { n, start } = validate(discrete, value, what);
      refuseBeyondInt32(start ?? 0, n, what);
      return { type: 'discrete', n, ...(start ? { start } : {}) };
    }
    case 'multiDiscrete':
      return parseMultiDiscrete(validate(multiDiscrete, value, what), what);
    case 'multiBinary':
      return { type: 'multiBinary', n: validate(multiBinary, value, what).n };
    case 'dict': {
      const { spaces, order } = validate(dict, value, what);
      if (order && JSON.stringify(order.toSorted()) !== JSON.stringify(Object.keys(spaces).sort())) {
        throw new InputError(`${what} must list each of its keys once in order, but has ${show(order)}.`);
      }
      const space: OrderedDictSpace = { type: 'dict', spaces: Object.fromEntries(parts(Object.entries(spaces))) };
      return order ? Object.assign(space, { order }) : space;
    }
    case 'tuple':
      return { type: 'tuple', spaces: parts(Object.entries(validate(tuple, value, what).spaces)).map(([, p]) => p) };
  }
}

function typeOf(value: unknown, what: string): (typeof TYPES)[number] {
  const given = (value as { type?: unknown } | null | undefined)?.type;
  if (typeof given !== 'string') {
    throw new InputError(`${what} must be a space, such as { type: 'discrete', n: 2 }, but is ${show(value)}.`);
  }
  const found = TYPES.find((name) => name.toLowerCase() === given.toLowerCase().replace(/[-_ ]/g, ''));
  if (found) return found;
  throw new InputError(`${what} has the type "${given}", not one of ${TYPES.join(', ')}.${didYouMean(given, TYPES)}`);
}

interface Numbers {
  values: number[];
  /** Empty for one bare number. */
  shape: number[];
}

/** Flattens a number, or plain or typed arrays of them nested to any depth. */
function numbersOf(given: unknown, key: string, what: string): Numbers {
  const isList = (value: unknown): value is ArrayLike<unknown> => Array.isArray(value) || ArrayBuffer.isView(value);
  const shape: number[] = [];
  for (let first = given; isList(first) && shape.length < 32; first = first[0]) shape.push(first.length);
  refuseHuge(sizeOf(shape), what, `values in ${key}`);
  const values: number[] = [];
  const visit = (value: unknown, axis: number): void => {
    if (axis < shape.length) {
      if (!isList(value) || value.length !== shape[axis] || value.length === 0) {
        throw new InputError(`${what} has a ${key} whose rows are empty or differ in length.`);
      }
      for (let i = 0; i < value.length; i++) visit(value[i], axis + 1);
      return;
    }
    const number = ['number', 'bigint', 'boolean'].includes(typeof value) ? Number(value) : INFINITIES.get(value);
    if (number === undefined || Number.isNaN(number)) {
      const hint = value === null ? ' JSON turns an infinity into null: write "inf" or "-inf".' : '';
      throw new InputError(`${what} must have numbers in ${key}, but has ${show(value)}.${hint}`);
    }
    values.push(number);
  };
  visit(given, 0);
  return { values, shape };
}

/** Values may be given as one for all, as a flat list, or nested in the full shape. */
function refuseMisfit({ values, shape: given }: Numbers, key: string, shape: readonly number[], what: string): void {
  if (given.length === 0 || (given.length === 1 ? values.length === sizeOf(shape) : given.join() === shape.join()))
    return;
  throw new InputError(
    `${what} has the shape [${shape.join(', ')}], but its ${key} has [${given.join(', ')}]. ` +
      `Give one number for all values, or one for each.`,
  );
}

function parseBox(given: z.output<typeof box>, what: string): BoxSpace {
  const { dtype } = given;
  const low = numbersOf(given.low === undefined ? -Infinity : given.low, 'low', what);
  const high = numbersOf(given.high === undefined ? Infinity : given.high, 'high', what);
  const shape = given.shape ?? [low.shape, high.shape].find((axes) => axes.length > 0);
  if (!shape) throw new InputError(`${what} is a box with no shape. Add one, such as shape: [4].`);
  refuseMisfit(low, 'low', shape, what);
  refuseMisfit(high, 'high', shape, what);
  for (let i = 0; i < Math.max(low.values.length, high.values.length); i++) {
    const [from, to] = [low.values[i] ?? low.values[0]!, high.values[i] ?? high.values[0]!];
    if (from > to || from === Infinity || to === -Infinity) {
      throw new InputError(`${what} allows no value at index ${i}, where low is ${from} and high is ${to}.`);
    }
  }
  // Rounded as Gymnasium rounds them, or a float32 value that sits on a bound such as 0.1 would be outside it.
  const plain = ({ values }: Numbers): number | number[] => {
    const rounded = dtype === 'float32' ? values.map(Math.fround) : values;
    return rounded.every((value) => value === rounded[0]) ? rounded[0]! : rounded;
  };
  const space: BoxSpace = { type: 'box', shape, dtype, low: plain(low), high: plain(high) };
  if (space.low === -Infinity) delete space.low;
  if (space.high === Infinity) delete space.high;
  return space;
}

function parseMultiDiscrete(given: z.output<typeof multiDiscrete>, what: string): MultiDiscreteSpace {
  const nvec = numbersOf(given.nvec, 'nvec', what);
  if (nvec.shape.length === 0) throw new InputError(`${what} must have a list as its nvec, such as [3, 2].`);
  const shape = given.shape ?? nvec.shape;
  const start = numbersOf(given.start ?? 0, 'start', what);
  refuseMisfit(nvec, 'nvec', shape, what);
  refuseMisfit(start, 'start', shape, what);
  const starts = nvec.values.map((_, i) => start.values[i] ?? start.values[0]!);
  validate(z.object({ nvec: z.array(count), start: z.array(z.int32()) }), { nvec: nvec.values, start: starts }, what);
  nvec.values.forEach((n, i) => refuseBeyondInt32(starts[i]!, n, what));
  return {
    type: 'multiDiscrete',
    nvec: nvec.values,
    ...(starts.some((first) => first !== 0) ? { start: starts } : {}),
    ...(shape.length === 1 ? {} : { shape }),
  };
}

function refuseBeyondInt32(start: number, n: number, what: string): void {
  if (start + n > 2 ** 31)
    throw new InputError(`${what} goes up to ${start + n - 1}, and the limit is ${2 ** 31 - 1}.`);
}
