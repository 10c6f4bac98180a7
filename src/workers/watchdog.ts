import { CLOSE_TIMEOUT_MS, CLOSING, type Cursor, type Phase, type Position } from '../core/cursor.js';
import { PASS_TIMEOUT_MS } from '../core/inference.js';
import { ticksFor } from '../core/ticks.js';

/** Between calls into an environment a thread may be collecting garbage, so no deadline is shorter than this there. */
const LEAST_OUTSIDE_MS = 2000;

type Timeouts = Record<Phase, number>;

/** Tells, from outside, when a thread is blocked for longer than the call that it is in may take. */
export class Watchdog {
  readonly #timeouts = new Map<number, Timeouts>();
  #latest: Timeouts | undefined;
  #calls = 0;
  #ticks = 0;
  #sinceMs = 0;

  constructor(
    private readonly cursor: Cursor,
    private readonly runtimeMs = PASS_TIMEOUT_MS,
  ) {}

  watch(ticket: number, timeoutsMs: Timeouts): void {
    this.#timeouts.set(ticket, (this.#latest = timeoutsMs));
  }

  forget(ticket: number): void {
    this.#timeouts.delete(ticket);
  }

  /** The thread has sent a message, so its event loop turns. */
  heard(): void {
    this.#ticks = 0;
  }

  /** How long the thread has been in its last call, short by up to a tick. */
  get callMs(): number {
    return this.cursor.read().calls === this.#calls ? performance.now() - this.#sinceMs : 0;
  }

  /** Returns the call that is overdue, if there is one. Unless that is in ONNX Runtime, the thread may then be ended. */
  tick(): { position: Position; timeoutMs: number } | undefined {
    const position = this.cursor.read();
    this.#ticks = position.calls === this.#calls ? this.#ticks + 1 : 0;
    if (position.calls !== this.#calls) this.#sinceMs = performance.now();
    this.#calls = position.calls;
    if (position.inRuntime) {
      return this.#ticks >= ticksFor(this.runtimeMs) ? { position, timeoutMs: this.runtimeMs } : undefined;
    }
    const closing = position.inside && position.ticket === CLOSING;
    const timeoutMs = closing
      ? CLOSE_TIMEOUT_MS
      : (this.#timeouts.get(position.ticket) ?? this.#latest)?.[position.phase];
    if (timeoutMs === undefined) return undefined;
    const allowedMs = position.inside ? timeoutMs : Math.max(timeoutMs, LEAST_OUTSIDE_MS);
    return this.#ticks >= ticksFor(allowedMs) && this.cursor.bar() ? { position, timeoutMs } : undefined;
  }
}
