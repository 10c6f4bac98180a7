import { performance } from 'node:perf_hooks';
import type { SlotList } from '../../core/columns.js';
import type { Phase } from '../../core/cursor.js';
import type { Frame, VectorEnv } from '../contract.js';
import type { Fault, GroupState } from '../group-state.js';
import type { Instance, Maker } from './maker.js';
import { Seat, type Protocol } from './seat.js';
import { mark, STALL_MS, stalls } from './stalls.js';

/** What the protocols that give each slot an instance of its own have in common. */
export abstract class SlotProtocol implements Protocol {
  readonly size = 1;

  constructor(
    protected readonly state: GroupState,
    protected readonly maker: Maker,
  ) {}

  abstract step(instance: Instance, slot: number): unknown;
  abstract acceptReset(result: unknown, slot: number): void;
  abstract acceptStep(result: unknown, slot: number): void;

  enter(phase: Phase, slot: number): void {
    const { ticket, episode, step } = this.state;
    this.maker.cursor.enter(phase, ticket[slot]!, episode[slot]!, phase === 'step' ? step[slot]! : 0);
  }

  reset(instance: Instance, slot: number): unknown {
    return instance.reset({ seed: this.state.seed[slot], options: this.maker.resetOptions() });
  }

  fail(slot: number, fault: Fault): void {
    this.state.fail(slot, fault);
  }
}

/** A group with an instance in each slot. Synchronous ones run in turn, and asynchronous ones side by side. */
export class SlotGroup implements VectorEnv {
  readonly #seats: Seat[];
  readonly #clock;
  /** By slot: the thread's stalls when it began to wait. */
  readonly #stallsBeforeMs: Float64Array;
  #unsettled = 0;
  #finish: (() => void) | undefined;
  /** True until the promises that were already settled when their calls returned have been dealt with. */
  #launching = false;

  constructor(
    state: GroupState,
    private readonly maker: Maker,
    protocol: Protocol,
    private readonly freshInstance: boolean,
  ) {
    const onSettled = (slot: number): void => this.#onSettled(slot);
    this.#seats = Array.from({ length: state.slots }, (_, slot) => new Seat(maker, protocol, slot, onSettled));
    this.#stallsBeforeMs = new Float64Array(state.slots);
    this.#clock = state.clock = { startMs: new Float64Array(state.slots), endMs: new Float64Array(state.slots) };
  }

  reset(slots: SlotList): void | Promise<void> {
    return this.#run(slots, true);
  }

  step(slots: SlotList): void | Promise<void> {
    return this.#run(slots, false);
  }

  render(slot: number): Promise<Frame | undefined> {
    return this.#seats[slot]!.render() as Promise<Frame | undefined>;
  }

  async close(): Promise<void> {
    await Promise.all(this.#seats.map((seat) => seat.close()));
  }

  #run({ slots, count }: SlotList, resetting: boolean): void | Promise<void> {
    const { startMs, endMs } = this.#clock;
    // One slot's end is the next one's start, which halves the clock reads.
    let nowMs = performance.now();
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      const seat = this.#seats[slot]!;
      startMs[slot] = nowMs;
      if (resetting) seat.reset(this.freshInstance);
      else seat.step();
      endMs[slot] = nowMs = performance.now();
      if (nowMs - startMs[slot] > STALL_MS) stalls.totalMs += nowMs - startMs[slot];
      if (!seat.waiting) continue;
      this.#unsettled++;
      this.#stallsBeforeMs[slot] = stalls.totalMs;
    }
    mark(nowMs);
    this.maker.cursor.leave();
    if (this.#unsettled === 0) return undefined;
    this.#launching = true;
    queueMicrotask(() => (this.#launching = false));
    return new Promise((resolve) => (this.#finish = resolve));
  }

  #onSettled(slot: number): void {
    // An `async` method that never waited is not charged for the slots that were called after it.
    if (!this.#launching) {
      const nowMs = performance.now();
      this.#clock.endMs[slot] = nowMs - (stalls.totalMs - this.#stallsBeforeMs[slot]!);
      const busyMs = mark(nowMs);
      if (busyMs > STALL_MS) stalls.totalMs += busyMs;
    }
    if (--this.#unsettled === 0) this.#finish?.();
  }
}
