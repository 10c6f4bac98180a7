import type { EpisodeBlock } from '../core/episodes.js';
import { freeMemoryBytes } from '../core/memory.js';
import { seedAt } from '../core/seeds.js';
import { Backlog, OpenShard, type Shard } from './backlog.js';
import { Group, type Dealer, type GroupOptions } from './group.js';
import type { GroupPlan } from './plan.js';

/** The number of environments stops doubling before they would take this much, or half of the free memory. */
const MAX_GROWTH_BYTES = 2 * 2 ** 30;
/** Environments that start within this time double without waiting to see how long the job is. */
const QUICK_START_MS = 20;

export interface RolloutOptions extends GroupOptions {
  seed: number;
  seeds?: readonly number[];
  plan: GroupPlan;
  /** Called after each step at which no episode waits for a slot. */
  onHungry?: () => void;
  /** Wakes the group that was parked last, so that a few episodes at a time keep to the same few groups. */
  lastParkedFirst?: boolean;
}

/**
 * One job on one thread: deals the episodes of its open shards to groups, which stay warm between shards. The number
 * of environments starts small, and doubles while that pays in time and fits in memory.
 */
export class Rollout implements Dealer {
  readonly backlog = new Backlog();
  /** Steps taken so far, those of abandoned attempts included. */
  steps = 0;
  readonly #groups: Group[] = [];
  readonly #parked = new Set<Group>();
  readonly #open = new Map<OpenShard, (error: unknown) => void>();
  readonly #baseBytes = process.memoryUsage.rss();
  #slots: number;
  #growAfterMs = 0;
  /** When environments were last started, and the longest that a group took over it since the last doubling. */
  #lastStart = { endMs: 0, tookMs: 0 };
  /** Of all the shards that it has been given. */
  #takenEpisodes = 0;
  /** Summed over the groups. */
  #steppingMs = 0;
  /** The same since the last doubling. One step says little: it may be a quick one, or of a group that is half empty. */
  #atWidth = { steps: 0, ms: 0 };
  #failure: { error: unknown } | undefined;
  #closing: Promise<unknown> | undefined;

  constructor(private readonly options: RolloutOptions) {
    this.#slots = options.plan.startSlots;
  }

  get openShards(): OpenShard[] {
    return [...this.#open.keys()];
  }

  get openLineups(): number {
    return new Set(this.openShards.map(({ shard }) => shard.lineup)).size;
  }

  /** Past its even share of the job, it leaves episodes to other threads until half of its slots are free. */
  get sated(): boolean {
    if (this.#takenEpisodes < (this.options.plan.episodes ?? Infinity)) return false;
    return this.#groups.reduce((count, { running }) => count + running.count, 0) > this.#slots / 2;
  }

  /** Plays a shard's episodes, beside those of any other open shard. */
  run(shard: Shard): Promise<EpisodeBlock> {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure.error;
      const seedOf = (episode: number): number => seedAt(this.options, episode);
      const open: OpenShard = new OpenShard(shard, seedOf, (block) => {
        this.#open.delete(open);
        resolve(block);
      });
      this.#takenEpisodes += shard.count;
      this.#open.set(open, reject);
      this.#queue(open);
      this.#wake();
    });
  }

  /** The CPU time or the memory used in hosts. */
  usage(of: 'cpuMs' | 'memoryBytes'): number {
    return this.#groups.reduce((sum, { env }) => sum + (env.usage?.()[of] ?? 0), 0);
  }

  /** Closes the environments. Open shards are rejected with `reason`. */
  async close(reason: unknown = new Error('The rollout was closed.')): Promise<void> {
    this.#failure ??= { error: reason };
    for (const reject of this.#open.values()) reject(reason);
    this.#open.clear();
    await (this.#closing ??= Promise.allSettled(this.#groups.map((group) => group.close())));
  }

  slotLimit(group: Group): number {
    const share = this.#share;
    return Math.min(share, this.#slots - share * this.#groups.indexOf(group));
  }

  started(ms: number): void {
    this.#lastStart = { endMs: performance.now(), tookMs: Math.max(this.#lastStart.tookMs, ms) };
  }

  stepped(count: number, ms: number): void {
    this.steps += count;
    this.#steppingMs += ms;
    this.#atWidth.steps += count;
    this.#atWidth.ms += ms;
    if (this.backlog.empty) return this.options.onHungry?.();
    if (this.#slots < this.options.plan.maxSlots && this.#gainsFromMore()) {
      this.#atWidth = { steps: 0, ms: 0 };
      this.#slots = Math.min(2 * this.#slots, this.options.plan.maxSlots);
      this.#lastStart.tookMs = 0;
    }
    this.#wake();
  }

  /** The slots of a group that is filled. */
  get #share(): number {
    const { slotsPerGroup, leastGroups } = this.options.plan;
    if (this.options.source.fixedSlots) return slotsPerGroup;
    return Math.min(slotsPerGroup, Math.ceil(this.#slots / leastGroups));
  }

  #gainsFromMore(): boolean {
    const groupStepMs = (this.#atWidth.ms / this.#atWidth.steps) * this.#share;
    const { plan } = this.options;
    const widening = this.#share < plan.slotsPerGroup;
    if (widening && groupStepMs > plan.groupStepMs) return false;
    // Doubling a group starts twice as many as last time, and saves every other step's overhead.
    const paybackMs = this.#lastStart.tookMs * (widening && this.#share > 1 ? (4 * groupStepMs) / plan.overheadMs : 1);
    const pays = this.#lastStart.tookMs < QUICK_START_MS || this.#expectedMs() >= paybackMs;
    if (!pays || performance.now() < this.#growAfterMs) return false;
    if (this.#groups.reduce((warm, group) => warm + group.warm, 0) < this.#slots) return false;
    const usedBytes = process.memoryUsage.rss() - this.#baseBytes + this.usage('memoryBytes');
    if (2 * usedBytes < Math.min(MAX_GROWTH_BYTES, freeMemoryBytes() / 2)) return true;
    this.#growAfterMs = performance.now() + 1000;
    return false;
  }

  /** How much longer the job will last: as long as it has since the last start, or as its episodes so far suggest. */
  #expectedMs(): number {
    const taken = this.#takenEpisodes;
    const begun = taken - this.backlog.size;
    const left = Math.max(taken, this.options.plan.episodes ?? 0) - begun;
    return Math.max(performance.now() - this.#lastStart.endMs, (this.#steppingMs / this.#groups.length / begun) * left);
  }

  #queue(open: OpenShard): void {
    const { first, count, strikes = [] } = open.shard;
    const spent: number[] = [];
    for (const strike of strikes) {
      if (open.charge(strike.episode) !== this.options.attempts) continue;
      spent.push(strike.episode);
      open.fail(strike.episode, strike);
    }
    let next = first;
    for (const episode of [...spent.sort((a, b) => a - b), first + count]) {
      this.backlog.push(open, next, episode);
      next = episode + 1;
    }
  }

  /** Sets parked and new groups to work while episodes wait. Each takes its first ones before this goes on. */
  #wake(): void {
    const parked = [...this.#parked];
    if (this.options.lastParkedFirst) parked.reverse();
    for (const group of parked) if (!this.backlog.empty) this.#start(group);
    while (!this.backlog.empty && !this.#failure && this.#groups.length * this.#share < this.#slots) {
      const group = new Group(this.options.plan.slotsPerGroup, this, this.options);
      this.#groups.push(group);
      this.#start(group);
    }
  }

  #start(group: Group): void {
    this.#parked.delete(group);
    group.run().then(
      () => {
        if (this.#failure) return;
        this.#parked.add(group);
        this.#wake();
      },
      (error: unknown) => this.close(error),
    );
  }
}
