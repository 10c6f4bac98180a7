import type { TaskBody } from '../api/schemas.js';
import type { EpisodeBlock, EpisodeRange, Failure } from '../core/episodes.js';
import type { PolicyRef } from '../core/job.js';

/** A policy's first shard is this small. If all of it fails alike, the rest of that policy's episodes are not run. */
const CANARY_EPISODES = 8;
const MAX_SHARD_EPISODES = 65_536;
/** A shard is what an interruption loses, and a file. So shards start short, and lengthen as the job goes on. */
const SHARD_SECONDS = { least: 0.25, most: 30, shareOfElapsed: 0.02 };

export interface ShardRange extends EpisodeRange {
  policy: PolicyRef;
}

/** Says which of a job's work is to be queued next. */
export interface Planner {
  /** Episodes that are in no task. */
  readonly remaining: number;
  next(threads: number): TaskBody | undefined;
  /** The task was taken back before it was done. */
  giveBack(task: TaskBody): void;
}

/** Cuts a job's missing episodes into shards as they are needed, sized from the rate so far. */
export class ShardPlanner implements Planner {
  #gaps: ShardRange[];
  readonly #startMs = performance.now();
  readonly #initial: number;
  #finished = 0;
  /** By policy hash. */
  readonly #succeeded = new Set<string>();
  readonly #failures = new Map<string, string[]>();

  constructor(
    gaps: ShardRange[],
    private readonly smallestShard: number,
    /** One instance plays each policy's episodes, so they are not cut. */
    private readonly inOrder = false,
  ) {
    this.#gaps = gaps;
    this.#initial = this.remaining;
  }

  get remaining(): number {
    return this.#gaps.reduce((sum, { count }) => sum + count, 0);
  }

  next(threads: number): TaskBody | undefined {
    const gap = this.#gaps[0];
    if (!gap) return undefined;
    if (this.inOrder) return { ...this.#gaps.shift()!, kind: 'shard' };
    const count = Math.min(gap.count, this.#size(threads), gap.first === 0 ? CANARY_EPISODES : Infinity);
    if (count === gap.count) this.#gaps.shift();
    else this.#gaps[0] = { ...gap, first: gap.first + count, count: gap.count - count };
    return { ...gap, count, kind: 'shard' };
  }

  giveBack(task: TaskBody): void {
    if (task.kind === 'shard') this.#gaps.unshift({ policy: task.policy, first: task.first, count: task.count });
  }

  /** Notes a committed shard. Returns the failure for which its policy is given up, if there is one. */
  finish({ hash }: PolicyRef, block: EpisodeBlock): Failure | undefined {
    this.#finished += block.seeds.length;
    const failures = [...block.details.values()].flatMap(({ failure }) => failure ?? []);
    if (failures.length < block.seeds.length) this.#succeeded.add(hash);
    if (this.#succeeded.has(hash)) return undefined;

    const kinds = this.#failures.get(hash) ?? [];
    this.#failures.set(hash, kinds);
    // Only the first episodes count: among thousands in progress, the few that fail are the first to end.
    kinds.push(...failures.slice(0, Math.max(0, CANARY_EPISODES - block.first)).map(kindOf));
    if (block.first >= CANARY_EPISODES || kinds.length < CANARY_EPISODES || new Set(kinds).size > 1) return undefined;
    this.#gaps = this.#gaps.filter(({ policy }) => policy.hash !== hash);
    return failures[0];
  }

  #size(threads: number): number {
    const elapsed = (performance.now() - this.#startMs) / 1000;
    const { least, most, shareOfElapsed } = SHARD_SECONDS;
    const seconds = Math.min(most, Math.max(least, elapsed * shareOfElapsed));
    const byRate = (this.#finished / elapsed / threads) * seconds;
    // Shards shrink towards the end, so that all threads finish together.
    const byRemaining = this.remaining / threads / 2;
    // A job that fits in the threads' slots is dealt out evenly, at once. A longer one ends in small shards.
    const share = this.#initial / threads;
    const floor =
      share <= this.smallestShard ? share : Math.min(this.smallestShard, Math.max(byRemaining, byRate / 4, share / 64));
    return Math.ceil(Math.max(floor, Math.min(byRate, byRemaining, MAX_SHARD_EPISODES)));
  }
}

/** Failures are alike when they differ only in their numbers. */
function kindOf({ phase, message }: Failure): string {
  return `${phase} ${message.replace(/\d+/g, '')}`;
}
