/** Copies between a group's columns, which are indexed by slot, and a message's tensors, which have a row for each. */
import type { AgentColumns, Column, SlotList } from '../../core/columns.js';
import { choicesOf } from '../../core/spaces.js';
import type { DType, NumberArray, Tensor, TensorSpec } from '../../core/tensors.js';
import { WireError, type Message } from '../../wire/message.js';
import { TERMINATED, TRUNCATED, type GroupState } from '../group-state.js';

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

export class Rows {
  readonly #seats: Seat[];
  readonly #inputs: Record<'reset' | 'step', Link[]>;
  #tensors = new Map<string, Tensor>();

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
  }

  /** The dtype in which each observation tensor is expected. */
  get dtypes(): Record<string, DType> {
    return Object.fromEntries(this.#seats.flatMap((seat) => seat.observations.map(({ name, dtype }) => [name, dtype])));
  }

  specs(phase: 'reset' | 'step', rows: number): TensorSpec[] {
    return this.#inputs[phase].map(({ name, dtype, shape }) => ({ name, dtype, shape: [rows, ...shape] }));
  }

  /** Fills a request that was laid out from `specs`. */
  pack(phase: 'reset' | 'step', list: SlotList, { tensors }: Message): void {
    const { slots, count } = list;
    this.#inputs[phase].forEach(({ data, size }, index) => {
      const rows = tensors[index]!.data as NumberArray;
      if (list.consecutive) rows.set(data.subarray(slots[0]! * size, (slots[0]! + count) * size));
      else for (let row = 0; row < count; row++) copy(data, slots[row]! * size, rows, row * size, size);
    });
  }

  /**
   * Stores a result, with its timings laid out from `sentMs`.
   *
   * @throws WireError when a tensor is missing, or has another dtype or shape.
   */
  unpack(phase: 'reset' | 'step', list: SlotList, { tensors }: Message, sentMs: number): void {
    const { state } = this;
    const { slots, count } = list;
    this.#tensors = new Map(tensors.map((tensor) => [tensor.name, tensor]));
    for (const seat of this.#seats) {
      for (const link of seat.observations) this.#store(link, list);
      for (const link of seat.acting) this.#store(link, list);
      for (const link of [seat.reward, ...seat.endings]) {
        if (phase === 'step') this.#store(link, list);
        else for (let row = 0; row < count; row++) link.data[slots[row]!] = 0;
      }
      this.#storeMasks(seat, list);
    }

    if (phase === 'step') {
      const terminated = this.#require(EPISODE_TERMINATED, count);
      const truncated = this.#require(EPISODE_TRUNCATED, count);
      for (let row = 0; row < count; row++) {
        state.ended[slots[row]!] = (terminated[row] ? TERMINATED : 0) | (truncated[row] ? TRUNCATED : 0);
      }
    }
    const newLife = phase === 'step' ? this.#find(NEW_LIFE, count) : undefined;
    if (newLife) state.newLife ??= new Uint8Array(state.slots);
    if (state.newLife) for (let row = 0; row < count; row++) state.newLife[slots[row]!] = newLife?.[row] ? 1 : 0;

    const seconds = this.#find(SECONDS, count) ?? (state.slots === 1 && [(performance.now() - sentMs) / 1000]);
    if (!seconds) return;
    state.clock ??= { startMs: new Float64Array(state.slots), endMs: new Float64Array(state.slots) };
    for (let row = 0, nowMs = sentMs; row < count; row++) {
      state.clock.startMs[slots[row]!] = nowMs;
      state.clock.endMs[slots[row]!] = nowMs += seconds[row]! * 1000;
    }
  }

  /** The CPU time that the last result reported, if it did. */
  get cpuMs(): number | undefined {
    const seconds = this.#tensors.get('cpuSeconds')?.data[0];
    return seconds === undefined ? undefined : Number(seconds) * 1000;
  }

  #store(link: Link, list: SlotList): void {
    const { slots, count } = list;
    const { data, size } = link;
    const rows = this.#require(link, count);
    if (list.consecutive) data.set(rows, slots[0]! * size);
    else for (let row = 0; row < count; row++) copy(rows, row * size, data, slots[row]! * size, size);
  }

  #storeMasks({ agent, masks, options }: Seat, { slots, count }: SlotList): void {
    for (const mask of masks) {
      const rows = this.#find(mask, count);
      if (rows) agent.mask ??= new Uint8Array(agent.slots * options).fill(1);
      if (!agent.mask) continue;
      for (let row = 0; row < count; row++) {
        const start = slots[row]! * options + mask.offset;
        if (rows) copy(rows, row * mask.size, agent.mask, start, mask.size);
        else agent.mask.fill(1, start, start + mask.size);
      }
    }
  }

  #require(spec: RowSpec, count: number): NumberArray {
    const rows = this.#find(spec, count);
    if (!rows) throw new WireError(`its result has no tensor named ${spec.name}`);
    return rows;
  }

  #find({ name, dtype, shape }: RowSpec, count: number): NumberArray | undefined {
    const tensor = this.#tensors.get(name);
    if (!tensor) return undefined;
    const [rows, ...axes] = tensor.shape;
    const fits = rows === count && axes.length === shape.length && axes.every((length, i) => length === shape[i]);
    if (tensor.dtype === dtype && fits) return tensor.data as NumberArray;
    throw new WireError(
      `${name} must be ${dtype} [${[count, ...shape].join(', ')}], but is ${tensor.dtype} [${tensor.shape.join(', ')}]`,
    );
  }
}

function copy(from: NumberArray, fromStart: number, to: NumberArray, toStart: number, size: number): void {
  if (size > SHORT_ROW) to.set(from.subarray(fromStart, fromStart + size), toStart);
  else for (let i = 0; i < size; i++) to[toStart + i] = from[fromStart + i]!;
}
