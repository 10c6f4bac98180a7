/**
 * Takes a simulation's episodes to the run folder. They end in any order and a file holds consecutive ones, so each waits a while for
 * its neighbours, and longer while an earlier one is still being played.
 */
import { tmpdir } from 'node:os';
import { emptyBlock, type EpisodeBlock } from '../core/episodes.js';
import type { PolicyRef } from '../core/job.js';
import { episodeSeed } from '../core/seeds.js';
import type { OpenShard } from './backlog.js';
import { GroupRecording } from './group-recording.js';
import type { GroupView, Output } from './group.js';
import { Recording, type RecordingOptions } from './recording.js';
import { SpillFile } from './spill.js';
import type { Trail } from './trails.js';
import { encodeEpisodes } from '../runs/episode-file.js';

const CHECK_MS = 500;
/** What a lost worker takes with it, so it starts short and lengthens as the job goes on. */
const WAIT_MS = { least: 2000, most: 30_000, shareOfElapsed: 0.1 };
/** An episode holds some of the recording's memory until it is written, so this many do not wait. */
const ENOUGH_EPISODES = 4096;

export interface LedgerOptions {
  policy: PolicyRef;
  /** Given if steps are recorded. */
  recording?: Omit<RecordingOptions, 'deliver' | 'dir'>;
  /** Resolves when the scheduler has written the bytes. */
  send(type: 'trajectories' | 'episodes', first: number, bytes: Uint8Array): Promise<unknown>;
  onError(error: unknown): void;
}

interface Entry {
  spill: SpillFile;
  trails?: (Trail | undefined)[];
  /** Of this one episode, once it is over. */
  block?: EpisodeBlock;
  endedMs: number;
}

/** The result of an episode that the loop did not end: one with no steps or, given a message, one that failed. */
export function unplayed(jobSeed: number, episode: number, message?: string, step = 0): EpisodeBlock {
  const block = emptyBlock({ first: episode, count: 1 });
  block.seeds[0] = episodeSeed(jobSeed, episode);
  block.lengths[0] = step;
  if (message === undefined) block.returns[0] = 0;
  else block.details.set(0, { failure: { phase: 'step', step, message } });
  return block;
}

export class Ledger {
  readonly #entries = new Map<number, Entry>();
  readonly #recording: Recording | undefined;
  readonly #startMs = performance.now();
  readonly #timer = setInterval(() => void (this.#writing ?? this.#write(false)), CHECK_MS);
  /** Episodes share a file for rows that do not fit in memory, but only for a while, as a file never shrinks. */
  readonly #spills = new Set<SpillFile>();
  #spill: SpillFile | undefined;
  #writing: Promise<void> | undefined;

  constructor(private readonly options: LedgerOptions) {
    const deliver: RecordingOptions['deliver'] = async ({ ticket, bytes }) =>
      void (await options.send('trajectories', ticket, bytes));
    this.#recording = options.recording && new Recording({ ...options.recording, deliver });
  }

  /** Records a group's steps, if the job does. */
  outputFor(group: GroupView): Output | undefined {
    const recording = this.#recording;
    if (!recording) return undefined;
    return new GroupRecording(group, {
      pools: recording.pools,
      multiAgent: recording.multiAgent,
      ready: () => recording.ready(),
      spillOf: ({ shard }) => this.#entries.get(shard.first)!.spill,
      keep: (_open, episode, trails) => (this.#entries.get(episode)!.trails = trails),
    });
  }

  open(episode: number): void {
    this.#spills.add((this.#spill ??= new SpillFile(tmpdir())));
    this.#entries.set(episode, { spill: this.#spill, endedMs: Infinity });
  }

  /** `block` holds one episode. */
  end(block: EpisodeBlock): void {
    Object.assign(this.#entries.get(block.first)!, { block, endedMs: performance.now() });
  }

  /** Writes all that have ended. */
  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.#writing;
    await this.#write(true);
  }

  #write(all: boolean): Promise<void> {
    const write = async (): Promise<void> => {
      const runs = this.#runs().filter((run) => all || this.#isDue(run));
      for (const run of runs) await this.#commit(run);
      if (runs.length > 0) this.#closeSpills();
    };
    return (this.#writing = write()
      .catch((error: unknown) => this.options.onError(error))
      .finally(() => (this.#writing = undefined)));
  }

  /** The episodes that have ended, in runs of consecutive ones. */
  #runs(): Entry[][] {
    const runs: Entry[][] = [];
    const ended = [...this.#entries.values()].filter(({ block }) => block);
    let next = -1;
    for (const entry of ended.sort((a, b) => a.block!.first - b.block!.first)) {
      if (entry.block!.first !== next) runs.push([]);
      runs.at(-1)!.push(entry);
      next = entry.block!.first + 1;
    }
    return runs;
  }

  #isDue(run: Entry[]): boolean {
    const { least, most, shareOfElapsed } = WAIT_MS;
    const nowMs = performance.now();
    const behindAnother = this.#entries.has(run[0]!.block!.first - 1);
    const waitMs = behindAnother ? most : Math.min(most, Math.max(least, (nowMs - this.#startMs) * shareOfElapsed));
    return run.length >= ENOUGH_EPISODES || run.some(({ endedMs }) => nowMs - endedMs >= waitMs);
  }

  async #commit(run: Entry[]): Promise<void> {
    const range = { first: run[0]!.block!.first, count: run.length };
    const block = emptyBlock(range);
    for (const [index, entry] of run.entries()) {
      const one = entry.block!;
      for (const column of ['seeds', 'returns', 'lengths', 'terminated', 'truncated'] as const) {
        block[column][index] = one[column][0]!;
      }
      if (one.details.has(0)) block.details.set(index, one.details.get(0)!);
    }
    const shard = { ...range, id: '', ticket: range.first, reruns: 0, policy: this.options.policy };
    await this.#recording?.record(shard, () => {
      const open = { shard, block } as unknown as OpenShard;
      for (const [index, { trails = [] }] of run.entries()) {
        if (!block.details.get(index)?.failure) this.#recording!.keep(open, range.first + index, trails);
      }
      return Promise.resolve(block);
    });
    await this.options.send('episodes', range.first, encodeEpisodes(block));
    for (const entry of run) this.#entries.delete(entry.block!.first);
  }

  #closeSpills(): void {
    const used = new Set([...this.#entries.values()].map(({ spill }) => spill));
    for (const spill of this.#spills) if (!used.has(spill) && this.#spills.delete(spill)) spill.close();
    this.#spill = undefined;
  }
}
