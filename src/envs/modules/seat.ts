/**
 * The life of the instance behind a slot, or behind all the slots of a vectorised module.
 *
 *   empty ──reset──▶ starting ──▶ resetting ──▶ ready ◀──▶ stepping
 *     ▲                 └─────────────┴── throws, breaks the contract or is late ──┘
 *     └──────────────── closing ◀─────────────────────┘
 *
 * It is written with callbacks, not `await`, so that a synchronous module never meets a promise.
 */
import type { Phase } from '../../core/cursor.js';
import type { Fault } from '../group-state.js';
import { clearDeadline, isThenable, setDeadline, withDeadline, type Deadline } from './deadline.js';
import { causeOf, lateMessage } from './faults.js';
import { instanceOf, type Instance, type Maker } from './maker.js';

/** How one kind of module is called, and its results stored. Everything but `enter` and `fail` may throw. */
export interface Protocol {
  /** How many slots an instance holds. */
  readonly size: number;
  /** Moves the cursor to the episode that `slot` stands for. */
  enter(phase: Phase, slot: number): void;
  reset(instance: Instance, slot: number): unknown;
  step(instance: Instance, slot: number): unknown;
  acceptReset(result: unknown, slot: number): void;
  acceptStep(result: unknown, slot: number): void;
  fail(slot: number, fault: Fault): void;
}

/** An instance that has faulted may well hang in `close` too, and the slot's next episode is waiting. */
const CLOSE_AFTER_FAULT_MS = 1000;

export class Seat {
  #instance: Instance | undefined;
  #closing: Promise<void> | undefined;
  #waiting: { phase: Phase; deadline: Deadline } | undefined;

  /** `onSettled` is called when a reset or step that left the seat `waiting` is over. */
  constructor(
    private readonly maker: Maker,
    private readonly protocol: Protocol,
    private readonly slot: number,
    private readonly onSettled: (slot: number) => void,
  ) {}

  get waiting(): boolean {
    return this.#waiting !== undefined;
  }

  /** Like `step`, it leaves the cursor entered, which saves a write for each slot of a group. */
  reset(freshInstance: boolean): void {
    if (freshInstance) this.#retire();
    if (this.#instance) this.#reset(this.#instance);
    // The old instance may hold something that the new one needs, such as a port.
    else if (this.#closing) this.#wait('start', this.#closing, () => this.#start(), Infinity);
    else this.#start();
  }

  step(): void {
    const { protocol, slot } = this;
    protocol.enter('step', slot);
    try {
      const { spaces } = this.maker;
      if (spaces?.eachStep) spaces.check(this.#instance!);
      const result = protocol.step(this.#instance!, slot);
      if (isThenable(result)) this.#wait('step', result, (value) => protocol.acceptStep(value, slot));
      else protocol.acceptStep(result, slot);
    } catch (error) {
      this.#fail({ kind: 'error', phase: 'step', ...causeOf(error) });
    }
  }

  render(): Promise<unknown> {
    const timeoutMs = this.maker.request.timeoutsMs.step;
    return withDeadline(
      Promise.resolve(this.#instance?.render?.()),
      timeoutMs,
      () => new Error(lateMessage(timeoutMs)),
    );
  }

  async close(): Promise<void> {
    if (this.#waiting) this.#abandon('bystander', 'its group was closed');
    this.#retire();
    await this.#closing;
  }

  #start(): void {
    this.#closing = undefined;
    const adopt = (made: unknown): void => this.#reset((this.#instance = instanceOf(made)));
    this.#call('start', () => this.maker.make(this.protocol.size), adopt);
  }

  #reset(instance: Instance): void {
    const { protocol, slot } = this;
    this.#call(
      'reset',
      () => protocol.reset(instance, slot),
      (result) => {
        this.maker.spaces?.check(instance);
        protocol.acceptReset(result, slot);
      },
    );
  }

  #call(phase: Phase, call: () => unknown, next: (value: unknown) => void): void {
    this.protocol.enter(phase, this.slot);
    try {
      const result = call();
      if (isThenable(result)) this.#wait(phase, result, next);
      else next(result);
    } catch (error) {
      this.#fail({ kind: 'error', phase, ...causeOf(error) });
    }
  }

  #wait(
    phase: Phase,
    promise: PromiseLike<unknown>,
    next: (value: unknown) => void,
    timeoutMs = this.maker.request.timeoutsMs[phase],
  ): void {
    const deadline = setDeadline(timeoutMs, () => this.#abandon('fatal', lateMessage(timeoutMs)));
    this.#waiting = { phase, deadline };
    const resume = (value: unknown, rejected: boolean): void => {
      if (!clearDeadline(deadline)) {
        // The slot has moved on. All that is left to do is to close an instance that came too late.
        if (phase === 'start' && !rejected) void this.maker.close(value);
        return;
      }
      this.#waiting = undefined;
      try {
        if (rejected) throw value;
        next(value);
      } catch (error) {
        this.#fail({ kind: 'error', phase, ...causeOf(error) });
      }
      this.maker.cursor.leave();
      if (!this.waiting) this.onSettled(this.slot);
    };
    Promise.resolve(promise).then(
      (value) => resume(value, false),
      (error) => resume(error, true),
    );
  }

  #abandon(kind: Fault['kind'], message: string): void {
    const { phase, deadline } = this.#waiting!;
    clearDeadline(deadline);
    this.#waiting = undefined;
    this.#fail({ kind, phase, message });
    this.onSettled(this.slot);
  }

  #fail(fault: Fault): void {
    this.protocol.fail(this.slot, fault);
    this.#retire(CLOSE_AFTER_FAULT_MS);
  }

  #retire(timeoutMs?: number): void {
    const instance = this.#instance;
    this.#instance = undefined;
    if (instance) this.#closing = this.maker.close(instance, timeoutMs);
  }
}
