/** Reads a run folder, finished or not, a shard at a time. */
import { readFile } from 'node:fs/promises';
import { describeFailure, type AgentResult, type EpisodeBlock, type Failure } from '../core/episodes.js';
import { InputError, messageOf } from '../core/errors.js';
import type { PolicyRef } from '../core/job.js';
import { decodeEpisodes } from './episode-file.js';
import { EPISODES, listShards, shortHash } from './layout.js';
import { readManifest } from './manifest.js';

const EPISODES_AT_ONCE = 512;

export interface Episode {
  policy: string;
  episode: number;
  seed: number;
  status: 'ok' | 'failed';
  /** Null for a failed episode. With several agents, the sum of their returns. */
  return: number | null;
  length: number;
  terminated: boolean;
  truncated: boolean;
  error: string | null;
  /** Where a failed episode failed. */
  phase?: Failure['phase'];
  step?: number;
  metrics?: Record<string, number>;
  agents?: Record<string, AgentResult>;
}

/** The committed shards, by policy and then by episode. */
export async function* readBlocks(
  dir: string,
  policies: readonly PolicyRef[],
): AsyncGenerator<[PolicyRef, EpisodeBlock]> {
  const shards = await listShards(dir, EPISODES);
  for (const policy of policies) {
    for (const { path, first, count } of shards.filter(({ hash }) => hash === shortHash(policy.hash))) {
      let block: EpisodeBlock;
      try {
        block = decodeEpisodes(await readFile(path));
        if (block.first !== first || block.seeds.length !== count) throw new Error('it holds other episodes');
      } catch (error) {
        throw new InputError(`${path} is damaged (${messageOf(error)}). Delete it, and run the job again to redo it.`);
      }
      yield [policy, block];
    }
  }
}

/** A few at a time. A whole shard's objects would outlive the young heap, which doubles both time and memory. */
export function* episodesOf(policy: PolicyRef, block: EpisodeBlock, atOnce = EPISODES_AT_ONCE): Generator<Episode[]> {
  for (let first = 0; first < block.seeds.length; first += atOnce) {
    const slice = [];
    const end = Math.min(first + atOnce, block.seeds.length);
    for (let index = first; index < end; index++) slice.push(episodeAt(policy, block, index));
    yield slice;
  }
}

export function* jsonLinesOf(policy: PolicyRef, block: EpisodeBlock): Generator<string> {
  for (const slice of episodesOf(policy, block)) yield `${slice.map((one) => JSON.stringify(one)).join('\n')}\n`;
}

export function episodeAt(policy: PolicyRef, block: EpisodeBlock, index: number): Episode {
  const seed = block.seeds[index]!;
  const details = block.details.get(index);
  const failure = details?.failure;
  const episode: Episode = {
    policy: policy.name,
    episode: block.first + index,
    seed,
    status: failure ? 'failed' : 'ok',
    return: failure ? null : block.returns[index]!,
    length: block.lengths[index]!,
    terminated: block.terminated[index] === 1,
    truncated: block.truncated[index] === 1,
    error: failure ? describeFailure(failure, seed) : null,
  };
  return Object.assign(episode, failure ? { phase: failure.phase, step: failure.step } : details);
}

/** Every episode in a run folder, by policy and then by episode. */
export async function* readEpisodes(dir: string): AsyncGenerator<Episode> {
  const { policies } = await readManifest(dir);
  for await (const [policy, block] of readBlocks(dir, policies)) {
    for (const slice of episodesOf(policy, block)) for (const episode of slice) yield episode;
  }
}
