import { emptyBlock, type EpisodeBlock, type EpisodeRange, type Failure } from '../core/episodes.js';
import { MAX_SETBACKS, tooManySetbacks } from '../core/setbacks.js';
import type { Lineup } from './cast.js';

/** An attempt that took down its thread, and so is known only from outside the loop. */
export interface Strike extends Failure {
  episode: number;
}

export interface Shard extends EpisodeRange {
  /** The caller's handle on the shard, which the cursor and kept steps carry. */
  ticket: number;
  lineup: Lineup;
  /** How often the shard was begun before, and the attempts that were charged then. */
  reruns?: number;
  strikes?: readonly Strike[];
}

/** A shard that the loop is working on. */
export class OpenShard {
  readonly shard: Shard;
  readonly block: EpisodeBlock;
  /** The episodes that have ended for good. */
  settled = 0;
  /** By episode: its failed attempts, and its attempts of any kind in this run of the shard before the current one. */
  readonly #charges = new Map<number, number>();
  readonly #restarts = new Map<number, number>();
  readonly #setbacks = new Map<number, number>();

  constructor(
    { ticket, lineup, first, count, reruns, strikes }: Shard,
    seedOf: (episode: number) => number,
    private readonly done: (block: EpisodeBlock) => void,
  ) {
    // Given objects come in many hidden classes, and each new one would have the loop compiled again.
    this.shard = { ticket, lineup, first, count, reruns, strikes };
    this.block = emptyBlock(this.shard);
    for (let index = 0; index < count; index++) this.block.seeds[index] = seedOf(first + index);
  }

  /** Counts a failed attempt, and returns how many the episode has had. */
  charge(episode: number): number {
    const charges = (this.#charges.get(episode) ?? 0) + 1;
    this.#charges.set(episode, charges);
    return charges;
  }

  /** @throws StepwellError when the episode has met too many. */
  noteSetback(episode: number, fault: Omit<Failure, 'step'>): void {
    const count = (this.#setbacks.get(episode) ?? 0) + 1;
    this.#setbacks.set(episode, count);
    const seed = this.block.seeds[episode - this.shard.first];
    if (count >= MAX_SETBACKS) throw tooManySetbacks(`The episode with seed ${seed}`, fault);
  }

  restart(episode: number): void {
    this.#restarts.set(episode, (this.#restarts.get(episode) ?? 0) + 1);
  }

  /** The number of an episode's current attempt, from 0. */
  attemptOf(episode: number): number {
    return (this.shard.reruns ?? 0) + (this.#restarts.get(episode) ?? 0);
  }

  fail(episode: number, { phase, step, message, detail }: Failure): void {
    const index = episode - this.shard.first;
    this.block.lengths[index] = step;
    this.block.details.set(index, { failure: { phase, step, message, detail } });
    this.settle();
  }

  settle(): void {
    if (++this.settled === this.shard.count) this.done(this.block);
  }
}

/** Episodes that wait for a slot, as runs of consecutive ones. */
export class Backlog {
  readonly #runs: { open: OpenShard; next: number; end: number }[] = [];

  get empty(): boolean {
    return this.#runs.length === 0;
  }

  get size(): number {
    return this.#runs.reduce((size, { next, end }) => size + end - next, 0);
  }

  /** The shard of the episode that `take` will give. */
  get nextShard(): OpenShard | undefined {
    return this.#runs[0]?.open;
  }

  push(open: OpenShard, next: number, end: number): void {
    if (next < end) this.#runs.push({ open, next, end });
  }

  /** Puts an episode first in line, so that its shard can finish. */
  retry(open: OpenShard, episode: number): void {
    this.#runs.unshift({ open, next: episode, end: episode + 1 });
  }

  take(): number {
    const run = this.#runs[0]!;
    if (run.next + 1 === run.end) this.#runs.shift();
    return run.next++;
  }
}
