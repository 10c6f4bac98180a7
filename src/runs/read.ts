/** Reads a run folder, finished or not, a shard at a time. */
import { readFile } from 'node:fs/promises';
import { describeFailure, type AgentResult, type EpisodeBlock, type Failure } from '../core/episodes.js';
import { InputError, messageOf } from '../core/errors.js';
import { expandHome } from '../core/home-path.js';
import type { PolicyRef } from '../core/job.js';
import { isSuccessMetric } from '../core/metrics.js';
import { decodeEpisodes } from './episode-file.js';
import { EPISODES, listShards, shortHash, type ShardFile } from './layout.js';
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

type Blocks = AsyncGenerator<[PolicyRef, EpisodeBlock]>;

/** The committed shards, by policy and then by episode. */
export async function* readBlocks(dir: string, policies: readonly PolicyRef[]): Blocks {
  yield* blocksOf(await listShards(dir, EPISODES), policies);
}

/** The same, for those who show single episodes: each has a 0 for any success that it lacks and another reports. */
export async function* readFilledBlocks(dir: string, policies: readonly PolicyRef[]): Blocks {
  const shards = await listShards(dir, EPISODES);
  const names = await successNamesIn(shards);
  const none = Object.fromEntries(names.map((name) => [name, 0]));
  for await (const [policy, block] of blocksOf(shards, policies)) {
    for (let index = 0; names.length > 0 && index < block.seeds.length; index++) {
      const details = block.details.get(index);
      if (!details?.failure) block.details.set(index, { ...details, metrics: { ...none, ...details?.metrics } });
    }
    yield [policy, block];
  }
}

async function* blocksOf(shards: ShardFile[], policies: readonly PolicyRef[]): Blocks {
  for (const policy of policies) {
    for (const shard of shards) if (shard.hash === shortHash(policy.hash)) yield [policy, await readShard(shard)];
  }
}

async function successNamesIn(shards: ShardFile[]): Promise<string[]> {
  const names = new Set<string>();
  for (const shard of shards) {
    // Details are JSON, so a search of the bytes spares most runs from being decoded twice.
    const bytes = await readFile(shard.path).catch(() => undefined);
    if (bytes && !bytes.includes('success":')) continue;
    for (const { metrics } of (await readShard(shard)).details.values()) {
      for (const name in metrics) if (isSuccessMetric(name)) names.add(name);
    }
  }
  return [...names];
}

async function readShard({ path, first, count }: ShardFile): Promise<EpisodeBlock> {
  try {
    const block = decodeEpisodes(await readFile(path));
    if (block.first !== first || block.seeds.length !== count) throw new Error('it holds other episodes');
    return block;
  } catch (error) {
    throw new InputError(`${path} is damaged (${messageOf(error)}). Delete it, and run the job again to redo it.`);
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
export async function* readEpisodes(given: string): AsyncGenerator<Episode> {
  const dir = expandHome(given);
  const { policies } = await readManifest(dir);
  for await (const [policy, block] of readFilledBlocks(dir, policies)) {
    for (const slice of episodesOf(policy, block)) for (const episode of slice) yield episode;
  }
}
