/** Moves values between a module's own shapes and the group's columns. */
import type { Column } from '../../core/columns.js';
import { choicesOf, describeSpace, type Space } from '../../core/spaces.js';
import { sizeOf } from '../../core/tensors.js';
import { startsOf } from '../../policy/limits.js';
import { show } from '../show.js';
import { Breach } from './faults.js';

export type Writer = (value: unknown, slot: number) => void;
export type Reader = (slot: number) => unknown;

export function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView));
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !isList(value) && !(value instanceof Map);
}

/** Below this many values, a loop beats the call to `set`. */
const BULK_COPY = 16;

const FLOAT_LIMITS: Partial<Record<string, number>> = {
  float16: 65504,
  float32: 3.4028235677973362e38,
  float64: Infinity,
};

/** Stores one column's values, refusing any that would come back changed by more than rounding. */
class Cells {
  readonly #data;
  readonly #size;
  /** The largest finite value of a float column; 0 for the others. */
  readonly #floatLimit;
  /** The range of each of a slot's values, where it is narrower than the array's. */
  readonly #range: Record<'low' | 'high', readonly number[]> | undefined;

  constructor(
    readonly column: Column,
    readonly name: string,
  ) {
    const { space, dtype, size } = column.field;
    this.#data = column.data;
    this.#size = size;
    this.#floatLimit = FLOAT_LIMITS[dtype] ?? 0;
    const all = (value: number): number[] => Array<number>(size).fill(value);
    if (space.type !== 'box') {
      const low = startsOf(space);
      this.#range = { low, high: choicesOf(space).map((n, i) => low[i]! + n - 1) };
    } else if (dtype === 'bool') {
      this.#range = { low: all(0), high: all(1) };
    } else if (dtype === 'int64' || dtype === 'uint64') {
      this.#range = { low: all(dtype === 'int64' ? Number.MIN_SAFE_INTEGER : 0), high: all(Number.MAX_SAFE_INTEGER) };
    }
  }

  /** Whether the list's type guarantees that its values fit. */
  trusts(list: ArrayLike<unknown>): list is ArrayLike<number> & Pick<Float64Array, 'subarray'> {
    const { field, dtype } = this.column;
    if (this.#range || field.dtype !== dtype) return false;
    return list instanceof this.#data.constructor || (dtype === 'uint8' && list instanceof Uint8ClampedArray);
  }

  /** Copies `count` values, from `list[from]` on, to the column from `at`. */
  copy(list: ArrayLike<unknown>, from: number, count: number, at: number): void {
    if (count >= BULK_COPY && this.trusts(list)) {
      this.#data.set(count === list.length ? list : list.subarray(from, from + count), at);
      return;
    }
    const data = this.#data;
    const limit = this.#floatLimit;
    for (let i = 0; i < count; i++) {
      const value = list[from + i];
      if (limit > 0 && typeof value === 'number' && Math.abs(value) <= limit) data[at + i] = value;
      else this.put(value, at + i);
    }
  }

  /** NaN passes into a float column, where the loop finds it. */
  put(given: unknown, at: number): void {
    if (typeof given !== 'number' && typeof given !== 'boolean' && typeof given !== 'bigint') {
      throw this.#refuse(given, at, 'a number');
    }
    const value = Number(given);
    const { dtype } = this.column.field;
    this.#data[at] = value;
    if (this.#floatLimit > 0) {
      if (Number.isFinite(value) && Math.abs(value) > this.#floatLimit) throw this.#refuse(given, at, `a ${dtype}`);
    } else if (this.#range) {
      const low = this.#range.low[at % this.#size]!;
      const high = this.#range.high[at % this.#size]!;
      if (!Number.isInteger(value) || value < low || value > high) {
        throw this.#refuse(given, at, `a whole number from ${low} to ${high}`);
      }
    } else if (this.#data[at] !== value) {
      throw this.#refuse(given, at, `a whole number that ${dtype} can hold`);
    }
  }

  #refuse(value: unknown, at: number, expected: string): Breach {
    const { shape, space } = this.column.field;
    const place = shape.length === 0 ? this.name : `${this.name}[${at % this.#size}]`;
    return new Breach(`${place} is ${show(value)}, but its space, ${describeSpace(space)}, needs ${expected}`);
  }
}

/** Takes one slot's value: a flat list, lists nested as the shape is, or a bare number where there is only one. */
function slotWriter(cells: Cells): Writer {
  const { shape, size, space } = cells.column.field;
  const sizes = shape.map((_, axis) => sizeOf(shape.slice(axis)));
  const write = (value: unknown, axis: number, at: number): void => {
    const wanted = sizes[axis] ?? 1;
    if (isList(value)) {
      const nested = axis + 1 < shape.length && isList(value[0]);
      if (value.length === (nested ? shape[axis] : wanted)) {
        if (!nested) return cells.copy(value, 0, wanted, at);
        for (let i = 0; i < value.length; i++) write(value[i], axis + 1, at + i * sizes[axis + 1]!);
        return;
      }
    } else if (size === 1) {
      return cells.put(value, at);
    }
    const came = isList(value) ? `has length ${value.length}` : `is ${show(value)}`;
    const needed = `an array of ${wanted}${axis + 1 < shape.length ? `, flat or nested as [${shape.slice(axis).join(', ')}]` : ''}`;
    throw new Breach(
      `${axis > 0 ? 'a row of ' : ''}${cells.name} ${came}, but its space, ${describeSpace(space)}, needs ${needed}`,
    );
  };
  const { data } = cells.column;
  const Exact = size >= BULK_COPY && cells.trusts(data) ? data.constructor : undefined;
  return (value, slot) => {
    // The usual observation is an array of the column's own type, which needs none of the questions above.
    if (Exact && value instanceof Exact && (value as typeof data).length === size)
      data.set(value as typeof data, slot * size);
    else write(value, 0, slot * size);
  };
}

function columnAt(columns: readonly Column[], path: readonly string[]): Column {
  return columns.find(({ field }) => field.name === path.join('.'))!;
}

/** Takes a value apart as `space` is built, and hands each leaf to the writer that `leaf` makes for it. */
export function writerOf(
  space: Space,
  columns: readonly Column[],
  name: string,
  leaf: (cells: Cells) => Writer = slotWriter,
  path: readonly string[] = [],
): Writer {
  const label = [name, ...path].join('.');
  if (space.type !== 'dict' && space.type !== 'tuple') return leaf(new Cells(columnAt(columns, path), label));
  const keys = Object.keys(space.spaces);
  const parts = Object.entries<Space>(space.spaces).map(([key, part]) =>
    writerOf(part, columns, name, leaf, [...path, key]),
  );
  const tuple = space.type === 'tuple';
  return (value, slot) => {
    const fits = tuple
      ? isList(value) && value.length === keys.length
      : isRecord(value) && Object.keys(value).length === keys.length;
    if (!fits) {
      const needed = tuple ? `an array of ${keys.length}` : `an object with just the keys ${keys.join(', ')}`;
      throw new Breach(`${label} is ${show(value)}, but its space needs ${needed}`);
    }
    for (let i = 0; i < keys.length; i++) parts[i]!((value as Record<string, unknown>)[keys[i]!], slot);
  };
}

/** A number, or a new flat array, which the environment is free to keep. */
function slotReader({ data, field: { shape, size } }: Column): Reader {
  if (shape.length === 0) return (slot) => data[slot];
  return (slot) => {
    const values = new Array<number>(size);
    for (let i = 0; i < size; i++) values[i] = data[slot * size + i]!;
    return values;
  };
}

/** Builds a value as `space` is built, from the leaves that the readers made by `leaf` give. */
export function readerOf(
  space: Space,
  columns: readonly Column[],
  leaf: (column: Column) => Reader = slotReader,
  path: readonly string[] = [],
): Reader {
  if (space.type !== 'dict' && space.type !== 'tuple') return leaf(columnAt(columns, path));
  const keys = Object.keys(space.spaces);
  const parts = Object.entries<Space>(space.spaces).map(([key, part]) => readerOf(part, columns, leaf, [...path, key]));
  if (space.type === 'tuple') return (slot) => parts.map((part) => part(slot));
  return (slot) => {
    const value: Record<string, unknown> = {};
    for (let i = 0; i < keys.length; i++) value[keys[i]!] = parts[i]!(slot);
    return value;
  };
}
