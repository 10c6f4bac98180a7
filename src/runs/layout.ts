/**
 * Where things are in a run folder.
 *
 *   run.json
 *   episodes/<policy>-<first>-<last>.arrow    a committed shard: this file's presence is the commit
 *   trajectories/<policy>-<first>-<last>.<part>-of-<parts>.arrow    its steps, under `--record`
 *   traces/<policy>-<first>-<last>.jsonl      its every step, under `--trace all`
 *   traces/steps-<start>.jsonl                the kept steps of one start of the job, under `--trace slow`
 *   traces/job-<start>.jsonl                  the job's own trace
 *   traces/requested-<start>-<n>.jsonl        the steps that `stepwell trace --for` asked for
 *   checks/replays.json                       how episodes must be played, and a few to replay on resuming
 *   timings/start-<start>.json                what `explain` reads
 *   replays/<policy>-episode-<n>/             a run folder of its own, with episode.gif
 *   .staging/                                 the output of shards that are still running, and files on their way in
 */
import { readdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type { EpisodeRange } from '../core/episodes.js';
import { draftedName } from './atomic.js';

export const EPISODES = 'episodes';
export const TRACES = 'traces';
export const TIMINGS = 'timings';
export const TRAJECTORIES = 'trajectories';
export const CHECKS = 'checks';
export const CHECKS_FILE = 'replays.json';
export const RESULT_FOLDERS = [EPISODES, TRAJECTORIES, TRACES, TIMINGS, CHECKS];
export const REPLAYS = 'replays';
/** A filmed replay leaves one of these: its GIF, or why it has none. */
export const FILM = 'episode.gif';
export const NO_FILM = 'no-gif.txt';
export const STAGING = '.staging';

const RESULT_FILES = [
  /^episodes\/\w[\w-]*\.arrow$/,
  /^trajectories\/\w[\w-]*\.\d+-of-\d+\.arrow$/,
  /^traces\/\w[\w-]*\.jsonl$/,
  /^(timings|checks)\/\w[\w-]*\.json$/,
];

export interface ShardName extends EpisodeRange {
  hash: string;
}

export interface ShardFile extends ShardName {
  path: string;
}

/** The part of a policy's hash that file names carry. */
export const shortHash = (hash: string): string => hash.slice(0, 16);

export function stemOf({ hash, first, count }: ShardName): string {
  const pad = (episode: number): string => `${episode}`.padStart(10, '0');
  return `${shortHash(hash)}-${pad(first)}-${pad(first + count - 1)}`;
}

/** Parts count from 1 here. The name says how many there are, so that a missing one is noticed. */
export function partName(shard: ShardName, part: number, parts: number): string {
  return `${stemOf(shard)}.${`${part}`.padStart(`${parts}`.length, '0')}-of-${parts}.arrow`;
}

/** The paths of the trajectories of each shard that has all its parts, in order, by stem. */
export async function listParts(dir: string): Promise<Map<string, string[]>> {
  const byStem = new Map<string, string[]>();
  for (const shard of await listShards(dir, TRAJECTORIES)) {
    const stem = stemOf(shard);
    if (!byStem.get(stem)?.push(shard.path)) byStem.set(stem, [shard.path]);
  }
  return new Map([...byStem].filter(([, paths]) => paths.every((path) => path.endsWith(`-of-${paths.length}.arrow`))));
}

/** The shards that have a file in a subfolder, by policy and then by episode. Their hashes are short. */
export async function listShards(dir: string, subfolder: string): Promise<ShardFile[]> {
  return (await listFiles(dir, subfolder)).flatMap((path) => {
    const shard = shardOf(path);
    return shard ? [{ ...shard, path: join(dir, path) }] : [];
  });
}

/** The shard that a result file belongs to, if it belongs to one. */
export function shardOf(path: string): ShardName | undefined {
  const [, hash, first, last] = /\/(\w+)-(\d{10})-(\d{10})\.[\w.-]+$/.exec(path) ?? [];
  return hash ? { hash, first: Number(first), count: Number(last) - Number(first) + 1 } : undefined;
}

/** Paths from the run folder, sorted, without files that are still being written. */
export async function listFiles(dir: string, subfolder: string): Promise<string[]> {
  return (await pathsIn(dir, subfolder)).filter(isResultFile).sort();
}

/** The drafts of result files that a crash has left, by their paths from the run folder. */
export async function listDrafts(dir: string, subfolder: string): Promise<string[]> {
  return (await pathsIn(dir, subfolder)).filter((path) => isResultFile(`${subfolder}/${draftedName(basename(path))}`));
}

async function pathsIn(dir: string, subfolder: string): Promise<string[]> {
  const names = await readdir(join(dir, subfolder)).catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'ENOENT') return [];
    throw error;
  });
  return names.map((name) => `${subfolder}/${name}`);
}

export function isResultFile(path: string): boolean {
  return RESULT_FILES.some((pattern) => pattern.test(path));
}
