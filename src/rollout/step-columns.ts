/** The column builder behind recordings and training fragments: one agent's steps, as rows of typed arrays. */
import { storageOf, type AgentColumns, type AgentSpec, type SlotList, type StorageDType } from '../core/columns.js';
import { fieldsOf, type Field } from '../core/spaces.js';
import { sizeOf, TENSOR_ARRAYS, type DType, type NumberArray } from '../core/tensors.js';
import { Masks, optionsOf } from '../policy/masks.js';
import type { Member } from './cast.js';

export const ROLES = ['observation', 'action', 'sampled_action', 'log_probability', 'value', 'mask'] as const;
export type Role = (typeof ROLES)[number];

export interface StepColumnSpec {
  /** The role and the path, joined with dots. */
  name: string;
  role: Role;
  /** The leaf of a dict or tuple space that the column holds. */
  path: readonly string[];
  /** What Gymnasium gives, and a reader should get. `storage` is what the array holds; see `storageOf`. */
  dtype: DType;
  storage: StorageDType;
  /** Of one row. */
  shape: readonly number[];
  size: number;
}

export interface StepColumn extends StepColumnSpec {
  data: NumberArray;
}

/** An agent's columns, in the order of `roles`. An action with no discrete choice has no mask. */
export function stepLayout(agent: AgentSpec, roles: readonly Role[] = ROLES): StepColumnSpec[] {
  const actions = fieldsOf(agent.actionSpace);
  const options = optionsOf(actions);
  const plain = (dtype: StorageDType, shape: number[] = []) => ({ path: [], dtype, storage: dtype, shape });
  const leaf = (field: Field) => ({ ...field, storage: storageOf(field) });
  const parts = {
    observation: fieldsOf(agent.observationSpace).map(leaf),
    action: actions.map(leaf),
    sampled_action: actions.map((field) => leaf(field.space.type === 'box' ? { ...field, dtype: 'float32' } : field)),
    log_probability: [plain('float32')],
    value: [plain('float32')],
    mask: options > 0 ? [plain('bool', [options])] : [],
  };
  return roles.flatMap((role) =>
    parts[role].map(({ path, dtype, storage, shape }) => {
      return { name: [role, ...path].join('.'), role, path, dtype, storage, shape, size: sizeOf(shape) };
    }),
  );
}

/** What a column holds where there is nothing to record. */
const BLANKS = new Map([
  ['mask', 1],
  ['value', NaN],
]);

/** Does nothing to a column that is never blank. */
export function fillBlank(role: string, data: NumberArray): void {
  if (BLANKS.has(role)) data.fill(BLANKS.get(role)!);
}

/** Copies some slots of one array. `rows` is the row of each slot, or the first of consecutive rows for consecutive slots. */
type Copy = (list: SlotList, rows: Int32Array | number) => void;

/**
 * Where a policy gives no decisions, the sampled action is the applied one, and log-probability and value are NaN. Where
 * an environment gives no mask, every option is legal.
 */
export class StepColumns {
  readonly columns: readonly StepColumn[];
  /** The columns that still hold only what `presumeBlank` filled them with. */
  #blank = new Set<string>();
  readonly #copies = new WeakMap<Member, { copies: Copy[]; rows: Int32Array }>();

  /** `arrays`, one for each column of `layout` and of its `storage`, stand in for new ones. */
  constructor(layout: readonly StepColumnSpec[], rows: number, arrays?: readonly NumberArray[]) {
    this.columns = layout.map((spec, at) => ({
      ...spec,
      data: arrays?.[at] ?? new TENSOR_ARRAYS[spec.storage](rows * spec.size),
    }));
  }

  /**
   * Saves copying masks and values until an environment or a policy gives one. Call it first, and only if nothing else
   * writes to the arrays. Columns that pass their rows on to a `target` stop being blank together with its.
   */
  presumeBlank(target?: StepColumns): void {
    for (const { role, data } of this.columns) fillBlank(role, data);
    this.#blank = target ? target.#blank : new Set(BLANKS.keys());
  }

  isBlank(role: string): boolean {
    return this.#blank.has(role);
  }

  /** Copies the member's acting slots to `firstRow` and the rows that follow it. */
  append(member: Member, firstRow: number): void {
    const { slots, count, consecutive } = member.acting;
    if (consecutive) return this.put(member, firstRow);
    const { rows } = this.#prepare(member);
    for (let index = 0; index < count; index++) rows[slots[index]!] = firstRow + index;
    this.put(member, rows);
  }

  /** Copies each acting slot to row `base + slot`. */
  putBySlot(member: Member, base: number): void {
    const { slots, count, consecutive } = member.acting;
    if (consecutive) return this.put(member, base + slots[0]!);
    const { rows } = this.#prepare(member);
    for (let index = 0; index < count; index++) rows[slots[index]!] = base + slots[index]!;
    this.put(member, rows);
  }

  /** Copies each acting slot to row `rows[slot]`. A number is the first row, for slots that are consecutive. */
  put(member: Member, rows: Int32Array | number): void {
    for (const copy of this.#prepare(member).copies) copy(member.acting, rows);
  }

  /** Copies one slot's observation alone. The layout must begin with the observation. */
  putObservation({ observation }: AgentColumns, slot: number, row: number): void {
    for (let at = 0; at < observation.length; at++) {
      const { data, size } = this.columns[at]!;
      data.set(observation[at]!.data.subarray(slot * size, (slot + 1) * size), row * size);
    }
  }

  #prepare(member: Member): { copies: Copy[]; rows: Int32Array } {
    let prepared = this.#copies.get(member);
    if (!prepared) {
      const copies = this.columns.map((column, at) => {
        return copyOf(column, at - this.columns.findIndex(({ role }) => role === column.role), member, this.#blank);
      });
      this.#copies.set(member, (prepared = { copies, rows: new Int32Array(member.agent.slots) }));
    }
    return prepared;
  }
}

function copyOf(column: StepColumn, field: number, { agent, actor: { decisions } }: Member, blank: Set<string>): Copy {
  const unknown = (): Float32Array => new Float32Array(agent.slots).fill(NaN);
  switch (column.role) {
    case 'observation':
    case 'action':
      return copier(agent[column.role][field]!.data, column);
    case 'sampled_action':
      return copier((decisions?.sampled ?? agent.action)[field]!.data, column);
    case 'log_probability':
      return copier(decisions?.logProbability ?? unknown(), column);
    case 'value':
      return valueCopier(decisions?.value ?? unknown(), column, blank);
    case 'mask':
      return maskCopier(agent, column, blank);
  }
}

function valueCopier(values: NumberArray, column: StepColumn, blank: Set<string>): Copy {
  const copy = copier(values, column);
  return (list, rows) => {
    if (blank.has('value') && areAllNaN(values, list)) return;
    blank.delete('value');
    copy(list, rows);
  };
}

function areAllNaN(values: NumberArray, { slots, count }: SlotList): boolean {
  for (let index = 0; index < count; index++) if (!Number.isNaN(values[slots[index]!])) return false;
  return true;
}

function maskCopier(agent: AgentColumns, column: StepColumn, blank: Set<string>): Copy {
  const { size } = column;
  const masks = new Masks(agent);
  const legal = new Uint8Array(agent.slots * size).fill(1);
  const copy = copier(legal, column);
  return (list, rows) => {
    const mask = masks.of(list);
    if (blank.has('mask') && !mask) return;
    blank.delete('mask');
    for (let index = 0; mask && index < list.count; index++) {
      const start = list.slots[index]! * size;
      for (let at = start; at < start + size; at++) legal[at] = mask[at] === 0 ? 0 : 1;
    }
    copy(list, rows);
  };
}

/** From this many bytes a row, `set` repays the view that it needs. */
const MEMCPY_BYTES = 256;

function copier(from: NumberArray, { data: to, size }: StepColumn): Copy {
  const scatter = scatterer(from, to, size);
  return (list, rows) => {
    if (typeof rows !== 'number') return scatter(list, rows);
    const first = list.slots[0]!;
    to.set(from.subarray(first * size, (first + list.count) * size), rows * size);
  };
}

function scatterer(from: NumberArray, to: NumberArray, size: number): (list: SlotList, rows: Int32Array) => void {
  const rowBytes = size * to.BYTES_PER_ELEMENT;
  if (rowBytes >= MEMCPY_BYTES) {
    return ({ slots, count }, rows) => {
      for (let index = 0; index < count; index++) {
        const slot = slots[index]!;
        to.set(from.subarray(slot * size, (slot + 1) * size), rows[slot]! * size);
      }
    };
  }
  if (from instanceof Float64Array && to instanceof Float32Array && size === 1) {
    return ({ slots, count }, rows) => {
      for (let index = 0; index < count; index++) to[rows[slots[index]!]!] = from[slots[index]!]!;
    };
  }
  if (from.constructor !== to.constructor || to.byteOffset % 4 !== 0)
    return (list, rows) => scatterValues(from, to, size, list, rows);
  const [source, target] = [wordsOf(from, size), wordsOf(to, size)];
  return (list, rows) => scatterValues(source, target, rowBytes / target.BYTES_PER_ELEMENT, list, rows);
}

/**
 * The same memory as words, or as bytes if a row of `size` values is no whole number of them. A loop that has seen more
 * than four kinds of array is several times slower.
 */
export function wordsOf(array: NumberArray, size: number): Int32Array | Uint8Array {
  const { buffer, byteOffset, byteLength } = array;
  const whole = (size * array.BYTES_PER_ELEMENT) % 4 === 0;
  return whole ? new Int32Array(buffer, byteOffset, byteLength / 4) : new Uint8Array(buffer, byteOffset, byteLength);
}

function scatterValues(from: NumberArray, to: NumberArray, size: number, list: SlotList, rows: Int32Array): void {
  const { slots, count } = list;
  for (let index = 0; index < count; index++) {
    const slot = slots[index]!;
    const source = slot * size;
    const target = rows[slot]! * size;
    for (let at = 0; at < size; at++) to[target + at] = from[source + at]!;
  }
}
