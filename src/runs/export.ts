/** Writes a run's episodes or trajectories as one file. */
import { createWriteStream } from 'node:fs';
import { mkdir, readFile, rename, rm } from 'node:fs/promises';
import { dirname, extname, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { InputError, messageOf, StepwellError } from '../core/errors.js';
import { expandHome } from '../core/home-path.js';
import type { PolicyRef } from '../core/job.js';
import { distinctPolicies, totalEpisodesOf } from '../core/lineups.js';
import { draftPath } from './atomic.js';
import { EPISODES, listParts, listShards, shortHash, stemOf } from './layout.js';
import { readManifest } from './manifest.js';
import type { ArrowFile } from './parquet.js';

export interface ExportOptions {
  /** A `.csv` or `.parquet` file for a row per episode. */
  episodes?: string;
  /** A `.parquet` file for a row per agent step. The run must have been recorded. */
  trajectories?: string;
  signal?: AbortSignal;
}

/** Fewer episodes than `total` are exported from a run that is incomplete. A simulation's total is 0. */
export interface Exported {
  episodes: number;
  total: number;
}

/**
 * Each file appears whole or not at all, and replaces any of its name.
 *
 * @throws InputError when a file's format is not known, or the run lacks what is asked for.
 */
export async function exportRun(given: string, { signal, ...files }: ExportOptions): Promise<Exported> {
  const dir = expandHome(given);
  const [episodes, trajectories] = [files.episodes, files.trajectories].map(expandHome);
  if (episodes === undefined && trajectories === undefined) {
    throw new InputError('Say what to export: --episodes FILE.csv, --trajectories FILE.parquet, or both.');
  }
  const csv = episodes !== undefined && formatOf(episodes, 'Episodes', ['.csv', '.parquet']) === '.csv';
  if (trajectories !== undefined) formatOf(trajectories, 'Trajectories', ['.parquet']);
  if (episodes && trajectories && resolve(episodes) === resolve(trajectories)) {
    throw new InputError(`Episodes and trajectories cannot both go to ${episodes}. Give each a file of its own.`);
  }
  const { settings, policies } = await readManifest(dir);
  const shards = await listShards(dir, EPISODES);
  if (shards.length === 0) throw new InputError(`${dir} has no finished episodes to export. Run its job again.`);
  if (trajectories !== undefined && !settings.record) {
    throw new InputError(`${dir} has no trajectories. Run the job with --record, and another --out.`);
  }

  if (trajectories !== undefined) {
    const { toParquet } = await import('./parquet.js');
    await save(trajectories, toParquet(readFiles(await trajectoryPaths(dir, distinctPolicies(policies)))), signal);
  }
  if (episodes !== undefined) {
    const table = await (await import('./episode-table.js')).EpisodeTable.open(dir, policies);
    await save(episodes, csv ? table.csv() : (await import('./parquet.js')).toParquet(table.arrow()), signal);
  }
  return {
    episodes: shards.reduce((sum, { count }) => sum + count, 0),
    total: totalEpisodesOf({ settings, policies }),
  };
}

function formatOf(file: string, what: string, formats: string[]): string {
  const format = extname(file).toLowerCase();
  if (formats.includes(format)) return format;
  throw new InputError(`${what} are exported to a file whose name ends in ${formats.join(' or ')}, not to "${file}".`);
}

/** Of committed shards only, by policy and then by episode. */
async function trajectoryPaths(dir: string, policies: readonly PolicyRef[]): Promise<string[]> {
  const shards = await listShards(dir, EPISODES);
  const parts = await listParts(dir);
  return policies
    .flatMap((policy) => shards.filter(({ hash }) => hash === shortHash(policy.hash)))
    .flatMap((shard) => {
      const paths = parts.get(stemOf(shard));
      if (paths) return paths;
      throw new InputError(`${dir} lacks trajectories of ${stemOf(shard)}. Run the job again to redo them.`);
    });
}

async function* readFiles(paths: string[]): AsyncGenerator<ArrowFile> {
  for (const name of paths) yield { name, bytes: await readFile(name) };
}

async function save(file: string, chunks: AsyncIterable<string | Uint8Array>, signal?: AbortSignal): Promise<void> {
  const partial = draftPath(file);
  try {
    await mkdir(dirname(file), { recursive: true });
    await pipeline(chunks, createWriteStream(partial), { signal });
    await rename(partial, file);
  } catch (error) {
    await rm(partial, { force: true }).catch(() => undefined);
    if (signal?.aborted) throw new StepwellError(`The export was stopped, and ${file} was not written.`);
    if (!(error as NodeJS.ErrnoException).syscall) throw error;
    throw new InputError(`${file} could not be written (${messageOf(error)}).`);
  }
}
