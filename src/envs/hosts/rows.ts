/** Copies between a group's columns, which are indexed by slot, and a message's tensors, which have a row for each. */
import type { AgentColumns, Column, SlotList } from '../../core/columns.js';
import { choicesOf } from '../../core/spaces.js';
import type { DType, NumberArray, Tensor, TensorArray, TensorSpec } from '../../core/tensors.js';
import { WireError } from '../../wire/message.js';
import { TERMINATED, TRUNCATED, type GroupState } from '../group-state.js';
import type { Call } from './bare.js';

/** A tensor's name and the layout of one of its rows. */
interface RowSpec extends TensorSpec {
  size: number;
}

/** A tensor, and the column that it is copied to or from. */
interface Link extends RowSpec {
  data: NumberArray;
}

interface Seat {
  agent: AgentColumns;
  observations: Link[];
  reward: Link;
  /** Only agents of a multi-agent environment have these. */
  acting: Link[];
  endings: Link[];
  /** `offset` is the field's place among a slot's `options`. */
  masks: (RowSpec & { offset: number })[];
  options: number;
}

const scalar = (name: string, dtype: DType): RowSpec => ({ name, dtype, shape: [], size: 1 });
const named = (base: string, { field }: Column): string => [base, ...field.path].join('.');

const EPISODE_TERMINATED = scalar('terminated', 'bool');
const EPISODE_TRUNCATED = scalar('truncated', 'bool');
const NEW_LIFE = scalar('newLife', 'bool');
const SECONDS = scalar('seconds', 'float64');
/** Below this many values a loop beats `set`, whose source view must be allocated. */
const SHORT_ROW = 32;

function linkOf(base: string, column: Column): Link {
  const { field, dtype, data } = column;
  return { name: named(base, column), dtype, shape: field.shape, size: field.size, data };
}

function seatOf(agent: AgentColumns, prefix: string): Seat {
  const flag = (name: 'acting' | 'terminated' | 'truncated'): Link[] =>
    prefix ? [{ ...scalar(prefix + name, 'bool'), data: agent[name] }] : [];
  let options = 0;
  const masks = agent.action.flatMap((column) => {
    const size = choicesOf(column.field.space).reduce((sum, n) => sum + n, 0);
    const offset = (options += size) - size;
    return size > 0
      ? [{ name: named(`${prefix}mask`, column), dtype: 'bool' as const, shape: [size], size, offset }]
      : [];
  });
  return {
    agent,
    observations: agent.observation.map((column) => linkOf(`${prefix}observation`, column)),
    reward: { ...scalar(`${prefix}reward`, 'float64'), data: agent.reward },
    acting: flag('acting'),
    endings: [...flag('terminated'), ...flag('truncated')],
    masks,
    options,
  };
}

/** The tensors of a result, checked and paired with the columns that they go to. */
export interface Result {
  copies: { from: NumberArray; to: Link }[];
  /** `from` is undefined where every option is legal. */
  masks: { from: NumberArray | undefined; seat: Seat; mask: Seat['masks'][number] }[];
  terminated: NumberArray | undefined;
  truncated: NumberArray | undefined;
  newLife: NumberArray | undefined;
  seconds: NumberArray | undefined;
  cpuSeconds: TensorArray | undefined;
}

export class Rows {
  readonly #seats: Seat[];
  readonly #inputs: Record<Call, Link[]>;
  /** The columns that a step sets and a reset clears. */
  readonly #outcomes: Link[];

  constructor(
    private readonly state: GroupState,
    multiAgent: boolean,
  ) {
    const prefixOf = (agent: AgentColumns): string => (multiAgent ? `${agent.spec.name}/` : '');
    const slot = { ...scalar('slot', 'int32'), data: Int32Array.from({ length: state.slots }, (_, index) => index) };
    const actions = state.agents.flatMap((agent) =>
      agent.action.map((column) => linkOf(`${prefixOf(agent)}action`, column)),
    );
    this.#seats = state.agents.map((agent) => seatOf(agent, prefixOf(agent)));
    this.#inputs = { reset: [slot, { ...scalar('seed', 'int32'), data: state.seed }], step: [slot, ...actions] };
    this.#outcomes = this.#seats.flatMap(({ reward, endings }) => [reward, ...endings]);
  }

  get slots(): number {
    return this.state.slots;
  }

  /** The dtype in which each observation tensor is expected. */
  get dtypes(): Record<string, DType> {
    return Object.fromEntries(this.#seats.flatMap((seat) => seat.observations.map(({ name, dtype }) => [name, dtype])));
  }

  specs(call: Call, rows: number): TensorSpec[] {
    return this.#inputs[call].map(({ name, dtype, shape }) => ({ name, dtype, shape: [rows, ...shape] }));
  }

  /** Fills the tensors of a request that was laid out from `specs`. */
  pack(call: Call, { slots, count }: SlotList, tensors: readonly Tensor[]): void {
    const inputs = this.#inputs[call];
    for (let index = 0; index < inputs.length; index++) {
      const { data, size } = inputs[index]!;
      const rows = tensors[index]!.data as NumberArray;
      if (count === this.state.slots) rows.set(data);
      else copyRuns(slots, count, size, data, rows, true);
    }
  }

  /** @throws WireError when a tensor is missing, or has another dtype or shape. */
  find(call: Call, count: number, tensors: readonly Tensor[]): Result {
    const byName = new Map(tensors.map((tensor) => [tensor.name, tensor]));
    const optional = (spec: RowSpec): NumberArray | undefined => rowsOf(byName.get(spec.name), spec, count);
    const required = (spec: RowSpec): NumberArray => {
      const rows = optional(spec);
      if (!rows) throw new WireError(`its result has no tensor named ${spec.name}`);
      return rows;
    };
    const stepped = call === 'step';
    const links = this.#seats.flatMap(({ observations, acting }) => [...observations, ...acting]);
    return {
      copies: (stepped ? [...links, ...this.#outcomes] : links).map((to) => ({ from: required(to), to })),
      masks: this.#seats.flatMap((seat) => seat.masks.map((mask) => ({ from: optional(mask), seat, mask }))),
      terminated: stepped ? required(EPISODE_TERMINATED) : undefined,
      truncated: stepped ? required(EPISODE_TRUNCATED) : undefined,
      newLife: stepped ? optional(NEW_LIFE) : undefined,
      seconds: optional(SECONDS),
      cpuSeconds: byName.get('cpuSeconds')?.data,
    };
  }

  /** Stores a result, with its timings laid out from `sentMs`. */
  store(result: Result, list: SlotList, sentMs: number): void {
    const { state } = this;
    const { slots, count, consecutive } = list;
    const { terminated, truncated, newLife } = result;
    for (const { from, to } of result.copies) {
      if (consecutive) to.data.set(from, slots[0]! * to.size);
      else copyRuns(slots, count, to.size, to.data, from, false);
    }
    for (const mask of result.masks) if (mask.from || mask.seat.agent.mask) storeMask(mask, list);
    if (terminated && truncated) {
      const { ended } = state;
      for (let row = 0; row < count; row++) {
        ended[slots[row]!] = (terminated[row] ? TERMINATED : 0) | (truncated[row] ? TRUNCATED : 0);
      }
    } else {
      for (const { data } of this.#outcomes) for (let row = 0; row < count; row++) data[slots[row]!] = 0;
    }
    if (newLife) state.newLife ??= new Uint8Array(state.slots);
    if (state.newLife) for (let row = 0; row < count; row++) state.newLife[slots[row]!] = newLife?.[row] ? 1 : 0;

    const seconds = result.seconds ?? (state.slots === 1 && Float64Array.of((performance.now() - sentMs) / 1000));
    if (!seconds) return;
    state.clock ??= { startMs: new Float64Array(state.slots), endMs: new Float64Array(state.slots) };
    const { startMs, endMs } = state.clock;
    for (let row = 0, nowMs = sentMs; row < count; row++) {
      startMs[slots[row]!] = nowMs;
      endMs[slots[row]!] = nowMs += seconds[row]! * 1000;
    }
  }
}

function storeMask(
  { from, seat: { agent, options }, mask }: Result['masks'][number],
  { slots, count }: SlotList,
): void {
  agent.mask ??= new Uint8Array(agent.slots * options).fill(1);
  for (let row = 0; row < count; row++) {
    const start = slots[row]! * options + mask.offset;
    if (from) copy(from, row * mask.size, agent.mask, start, mask.size);
    else agent.mask.fill(1, start, start + mask.size);
  }
}

function rowsOf(
  tensor: Tensor | undefined,
  { name, dtype, shape, size }: RowSpec,
  count: number,
): NumberArray | undefined {
  if (!tensor) return undefined;
  const [rows, ...axes] = tensor.shape;
  const asDeclared = axes.length === shape.length && axes.every((length, i) => length === shape[i]);
  const fits = rows === count && (asDeclared || (axes.length === 0 && size === 1));
  if (tensor.dtype === dtype && fits) return tensor.data as NumberArray;
  throw new WireError(
    `${name} must be ${dtype} [${[count, ...shape].join(', ')}], but is ${tensor.dtype} [${tensor.shape.join(', ')}]`,
  );
}

/** Copies between a column and the rows of some of its slots, each run of consecutive slots in one piece. */
function copyRuns(
  slots: Int32Array,
  count: number,
  size: number,
  column: NumberArray,
  rows: NumberArray,
  toRows: boolean,
): void {
  for (let first = 0, end = 1; first < count; first = end++) {
    while (end < count && slots[end] === slots[end - 1]! + 1) end++;
    if (toRows) copy(column, slots[first]! * size, rows, first * size, (end - first) * size);
    else copy(rows, first * size, column, slots[first]! * size, (end - first) * size);
  }
}

function copy(from: NumberArray, fromStart: number, to: NumberArray, toStart: number, size: number): void {
  if (size > SHORT_ROW) to.set(from.subarray(fromStart, fromStart + size), toStart);
  else for (let i = 0; i < size; i++) to[toStart + i] = from[fromStart + i]!;
}
