/** Modules whose `vector(size)` gives one object that steps many slots, over arrays indexed by slot. */
import { SlotList } from '../../core/columns.js';
import type { Phase } from '../../core/cursor.js';
import type { VectorEnv } from '../contract.js';
import type { Fault, GroupState } from '../group-state.js';
import { show } from '../show.js';
import { Breach } from './faults.js';
import type { Instance, Maker } from './maker.js';
import {
  addMetric,
  endingOf,
  hasLength,
  infoOf,
  isLastStep,
  maskIn,
  MaskWriter,
  noteParts,
  requireEnding,
  resultOf,
  rewardOf,
} from './results.js';
import { Seat, type Protocol } from './seat.js';
import { isList, readerOf, writerOf } from './values.js';

/** An instance holds the `size` slots from `first`: the whole group, or one slot where episodes must be kept apart. */
export class Vectorised implements Protocol {
  /** The slots of the call in progress, counted from `first`. */
  readonly chosen: SlotList;
  /** 1 where the present instance has been reset for the slot's episode. */
  readonly begun: Uint8Array;
  readonly #readActions;
  readonly #writeObservations;
  readonly #masks;

  constructor(
    private readonly state: GroupState,
    private readonly maker: Maker,
    readonly size: number,
  ) {
    const agent = state.agents[0]!;
    const chosen = (this.chosen = new SlotList(size));
    if (size === 1) chosen.push(0);
    this.begun = new Uint8Array(size);
    this.#masks = new MaskWriter(agent);
    this.#readActions = readerOf(agent.spec.actionSpace, agent.action, ({ data, field }) => {
      return (first) => data.slice(first * field.size, (first + size) * field.size);
    });
    this.#writeObservations = writerOf(agent.spec.observationSpace, agent.observation, 'observations', (cells) => {
      const width = cells.column.field.size;
      return (value, first) => {
        const list = this.#list(value, cells.name, width);
        const run = chosen.consecutive ? chosen.count : 1;
        for (let i = 0; i < chosen.count; i += run) {
          const from = chosen.slots[i]! * width;
          cells.copy(list, from, run * width, first * width + from);
        }
      };
    });
  }

  enter(phase: Phase, first: number): void {
    const slot = first + this.chosen.slots[0]!;
    const { ticket, episode, step } = this.state;
    this.maker.cursor.enter(phase, ticket[slot]!, episode[slot]!, phase === 'step' ? step[slot]! : 0);
    // The watchdog charges a hang to the episode that the cursor is inside. With none, it has each run again alone.
    if (this.chosen.count > 1) this.maker.cursor.leave();
  }

  reset(instance: Instance, first: number): unknown {
    const seeds = this.state.seed.slice(first, first + this.size);
    return instance.reset({ slots: this.#slots(), seeds, options: this.maker.resetOptions() });
  }

  step(instance: Instance, first: number): unknown {
    return instance.step({ slots: this.#slots(), actions: this.#readActions(first) });
  }

  acceptReset(given: unknown, first: number): void {
    this.#observe(resultOf(given, 'reset', 'observations', 'observations, infos'), first);
    for (let i = 0; i < this.chosen.count; i++) this.begun[this.chosen.slots[i]!] = 1;
  }

  acceptStep(given: unknown, first: number): void {
    const { state, chosen } = this;
    const result = resultOf(given, 'step', 'observations', 'observations, rewards, terminated, truncated, infos');
    requireEnding(result, 'terminated', 'truncated');
    const infos = this.#observe(result, first);
    const rewards = this.#list(result.rewards, 'rewards');
    const terminated = result.terminated === undefined ? undefined : this.#list(result.terminated, 'terminated');
    const truncated = result.truncated === undefined ? undefined : this.#list(result.truncated, 'truncated');
    const { reward } = state.agents[0]!;
    for (let i = 0; i < chosen.count; i++) {
      const own = chosen.slots[i]!;
      const slot = first + own;
      reward[slot] = rewardOf(rewards[own], 'each of rewards');
      state.ended[slot] = endingOf(terminated?.[own], truncated?.[own]);
      noteParts(state, slot, i === 0 ? infos : undefined);
      if (!infos || !isLastStep(state, slot)) continue;
      for (const [name, values] of Object.entries(infos)) {
        if (hasLength(values, this.size)) addMetric(state, slot, name, values[own]);
      }
    }
  }

  /** There is no telling which of several slots was at fault, so each is a suspect, to be tried again alone. */
  fail(first: number, fault: Fault): void {
    const { slots, count } = this.chosen;
    const shared: Fault = count > 1 && fault.kind === 'error' ? { ...fault, kind: 'fatal' } : fault;
    for (let i = 0; i < count; i++) this.state.fail(first + slots[i]!, shared);
    this.begun.fill(0);
  }

  #slots(): Int32Array {
    return this.chosen.slots.slice(0, this.chosen.count);
  }

  #observe(result: Record<string, unknown>, first: number): Record<string, unknown> | undefined {
    const masks = this.#masks;
    const { width } = masks;
    this.#writeObservations(result.observations, first);
    const infos = infoOf(result.infos);
    const given = maskIn(infos);
    if (given === undefined && !this.state.agents[0]!.mask) return infos;
    const list = given === undefined ? undefined : this.#list(given, 'action_mask', width);
    for (let i = 0; i < this.chosen.count; i++) {
      const own = this.chosen.slots[i]!;
      if (list) masks.copy(list, own * width, width, (first + own) * width);
      else masks.write(undefined, first + own);
    }
    return infos;
  }

  #list(value: unknown, name: string, width = 1): ArrayLike<unknown> {
    if (hasLength(value, this.size * width)) return value;
    const came = isList(value) ? `has length ${value.length}` : `is ${show(value)}`;
    throw new Breach(`${name} must be a flat array with ${width} for each of the ${this.size} slots, but ${came}`);
  }
}

/** A group whose slots are all in one instance. */
export class VectorGroup implements VectorEnv {
  readonly #protocol;
  readonly #seat;
  #finish: (() => void) | undefined;

  constructor(
    private readonly state: GroupState,
    private readonly maker: Maker,
  ) {
    this.#protocol = new Vectorised(state, maker, state.slots);
    this.#seat = new Seat(maker, this.#protocol, 0, () => this.#finish?.());
  }

  reset({ slots, count }: SlotList): void | Promise<void> {
    const { chosen } = this.#protocol;
    chosen.slots.set(slots.subarray(0, (chosen.count = count)));
    if (count > 0) this.#seat.reset(false);
    return this.#outcome();
  }

  step({ slots, count }: SlotList): void | Promise<void> {
    const { chosen, begun } = this.#protocol;
    chosen.count = 0;
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      if (begun[slot]) chosen.push(slot);
      else this.state.fail(slot, { kind: 'bystander', phase: 'step', message: 'another slot of its vector failed' });
    }
    if (chosen.count > 0) this.#seat.step();
    return this.#outcome();
  }

  close(): Promise<void> {
    return this.#seat.close();
  }

  #outcome(): void | Promise<void> {
    this.maker.cursor.leave();
    return this.#seat.waiting ? new Promise((resolve) => (this.#finish = resolve)) : undefined;
  }
}
