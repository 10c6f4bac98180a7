import { AgentColumns, type AgentSpec } from '../core/columns.js';
import type { Phase } from '../core/cursor.js';

/** The bits of `GroupState.ended`. An episode may be both terminated and truncated. */
export const TERMINATED = 1;
export const TRUNCATED = 2;
export const FAILED = 4;

export interface Fault {
  /**
   * `error`: the environment threw, or gave a bad value. `fatal`: it hung or took its process down, so it is tried
   * again alone. `bystander`: it was lost with another's process, and runs again uncharged. `setback`: the fault is
   * Stepwell's or the machine's, so the episode is never listed as failed.
   */
  kind: 'error' | 'fatal' | 'bystander' | 'setback';
  phase: Phase | 'policy';
  /** The cause, on one line. The loop adds the seed and the step. */
  message: string;
  /** A traceback, or the last lines that the process printed. */
  detail?: string;
}

/** The arrays that the loop and a group's environments share, indexed by slot. */
export class GroupState {
  // The loop writes these.
  readonly ticket: Int32Array;
  readonly episode: Int32Array;
  readonly seed: Int32Array;
  /** The number of the step about to be taken. */
  readonly step: Int32Array;

  // The environment writes these. Before a reset the loop clears `ended`, `faults`, `metrics` and `score`.
  readonly agents: readonly AgentColumns[];
  readonly ended: Uint8Array;
  readonly faults: (Fault | undefined)[];
  /** Numeric `info` values, set at an episode's last step: when it ends, or is about to reach `maxSteps`. */
  readonly metrics: (Record<string, number> | undefined)[];
  /** The game's own score, where wrappers change rewards. It replaces the sum of rewards unless it is NaN. */
  readonly score: Float64Array;
  /**
   * 1 where the last step began a new life within the same episode, so the policy starts with no memory. Allocated by
   * an environment that has lives, which also sets it back to 0.
   */
  newLife: Uint8Array | undefined;
  /**
   * When each slot's last reset or step began and ended, by `performance.now()`. Allocated by an environment that
   * steps its slots one by one, and what lets a slow step be traced to its episode.
   */
  clock: { startMs: Float64Array; endMs: Float64Array } | undefined;
  /** The milliseconds that the parts of each slot's last step took. Slots that move as one have them in the first. */
  parts: (Readonly<Record<string, number>> | undefined)[] | undefined;
  /** `ended` as Buffers, whose searches and comparisons are many times faster than a typed array's. */
  readonly #endings: Buffer;
  readonly #noEndings: Buffer;

  /** The loop truncates an episode after `maxSteps` steps. */
  constructor(
    agents: readonly AgentSpec[],
    readonly slots: number,
    readonly maxSteps = Infinity,
  ) {
    this.ticket = new Int32Array(slots);
    this.episode = new Int32Array(slots);
    this.seed = new Int32Array(slots);
    this.step = new Int32Array(slots);
    this.agents = agents.map((agent) => new AgentColumns(agent, slots));
    this.ended = new Uint8Array(slots);
    this.#endings = Buffer.from(this.ended.buffer);
    this.#noEndings = Buffer.alloc(slots);
    this.faults = Array<Fault | undefined>(slots).fill(undefined);
    this.metrics = Array<Record<string, number> | undefined>(slots).fill(undefined);
    this.score = new Float64Array(slots).fill(NaN);
  }

  get anyEnded(): boolean {
    return !this.#endings.equals(this.#noEndings);
  }

  /** The first slot from `start` on whose episode has failed, or -1. */
  findFailed(start = 0): number {
    return this.#endings.indexOf(FAILED, start);
  }

  timeParts(slot: number, ms: Readonly<Record<string, number>>): void {
    (this.parts ??= Array<undefined>(this.slots).fill(undefined))[slot] = ms;
  }

  /** Ends the slot's episode as failed. The first fault stands. */
  fail(slot: number, fault: Fault): void {
    this.ended[slot] = FAILED;
    this.faults[slot] ??= fault;
  }
}
