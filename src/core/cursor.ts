import { writeSync } from 'node:fs';

const PHASES = ['start', 'reset', 'step'] as const;

/** The calls into an environment, each with a deadline of its own. */
export type Phase = (typeof PHASES)[number];

/** The ticket of a call that closes an environment, and how long that may take. No episode is to blame for it. */
export const CLOSING = -2;
/** The ticket of an episode that is being replayed as a check. */
export const REPLAYING = -3;
export const CLOSE_TIMEOUT_MS = 5000;

/** The last call into an environment that a thread made. */
export interface Position {
  /** False once the call has returned. */
  inside: boolean;
  /** Counts calls, those into ONNX Runtime too, so that a reader can tell one long call from many short ones. */
  calls: number;
  phase: Phase;
  /** The loop's handle on the shard that the episode belongs to. */
  ticket: number;
  episode: number;
  step: number;
  /** Whether it is in ONNX Runtime now. */
  inRuntime: boolean;
}

const RUNTIME_CELL = 6;
const [OUTSIDE, IN_RUNTIME, BARRED] = [0, 1, 2];

/**
 * Where a thread is, in memory that the watchdog can read while the thread is blocked or after it has died.
 *
 *   int32:  inside | calls | phase | ticket | episode | step | runtime
 */
export class Cursor {
  static readonly BYTES = 28;
  readonly #cells: Int32Array;

  /** With a `journal` (a file descriptor) each move also costs a write, about 1 µs, but outlives the process. */
  constructor(
    readonly buffer: ArrayBufferLike = new SharedArrayBuffer(Cursor.BYTES),
    private readonly journal?: number,
  ) {
    this.#cells = new Int32Array(buffer);
  }

  enter(phase: Phase, ticket: number, episode: number, step: number): void {
    const cells = this.#cells;
    cells[1]!++;
    cells[2] = phase === 'step' ? 2 : PHASES.indexOf(phase);
    cells[3] = ticket;
    cells[4] = episode;
    cells[5] = step;
    this.#mark(1);
  }

  leave(): void {
    this.#mark(0);
  }

  /** A thread that has been barred is about to be ended, and waits here for that. */
  enterRuntime(): void {
    const cells = this.#cells;
    while (Atomics.compareExchange(cells, RUNTIME_CELL, OUTSIDE, IN_RUNTIME) === BARRED)
      Atomics.wait(cells, RUNTIME_CELL, BARRED);
    cells[1]!++;
    this.#mark(0);
  }

  leaveRuntime(): void {
    Atomics.store(this.#cells, RUNTIME_CELL, OUTSIDE);
    this.#cells[1]!++;
    this.#mark(0);
  }

  /** Keeps the thread out of ONNX Runtime, where ending it would abort its process. False when it is in there. */
  bar(): boolean {
    return Atomics.compareExchange(this.#cells, RUNTIME_CELL, OUTSIDE, BARRED) !== IN_RUNTIME;
  }

  read(): Position {
    const [inside, calls = 0, phase = 0, ticket = 0, episode = 0, step = 0, runtime] = this.#cells;
    const inRuntime = runtime === IN_RUNTIME;
    return { inside: inside === 1, calls, phase: PHASES[phase]!, ticket, episode, step, inRuntime };
  }

  #mark(inside: number): void {
    this.#cells[0] = inside;
    if (this.journal !== undefined) writeSync(this.journal, this.#cells, 0, Cursor.BYTES, 0);
  }
}
