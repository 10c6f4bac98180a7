/** Plays one episode of a run again, as a job of its own on this machine. */
import { existsSync } from 'node:fs';
import { copyFile, readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { pickEpisode, type EpisodeChoice } from '../analysis/pick-episode.js';
import { InputError, StepwellError } from '../core/errors.js';
import { expandHome } from '../core/home-path.js';
import { settingsSchema, type ModelRef, type Settings } from '../core/job.js';
import { modelsOf } from '../core/lineups.js';
import { validate } from '../core/validate.js';
import { BUILT_IN_NAMES } from '../envs/builtins/open.js';
import { readBundle, type Bundle } from '../policy/bundle.js';
import { createScratch } from '../processes/reaper.js';
import { FILM, NO_FILM, REPLAYS, shortHash } from '../runs/layout.js';
import { assertHasEpisodes, findManifest, readManifest } from '../runs/manifest.js';
import { readEpisodes, type Episode } from '../runs/read.js';
import type { RunOptions } from './local-job.js';
import { expandPolicy } from './policy-files.js';
import type { PreparedJob } from './prepare.js';
import { runPrepared } from './run.js';

/** A longer episode has a frame every few steps. */
const MAX_FRAMES = 1000;

export interface ReplayOptions extends EpisodeChoice, Omit<RunOptions, 'threads' | 'extend'> {
  /** Files, folders or globs in which to look for policies that are no longer where the run had them. */
  checkpoints?: string[];
  /** True by default. */
  gif?: boolean;
  /** The run's own by default. */
  device?: string;
  otlp?: string;
}

export interface Replay {
  /** A run folder, with this one episode and a trace of its every step. */
  dir: string;
  matched: boolean;
  differences: Difference[];
  /** Whether the environment's code and version are those that the run had. */
  sameEnvironment: boolean;
  original: Episode;
  replayed: Episode;
  gif: string | null;
  notes: string[];
}

interface Difference {
  field: string;
  original: unknown;
  replayed: unknown;
}

/** @throws InputError when the run has no such episode, or a policy's file is gone or has other contents now. */
export async function replay(given: string, options: ReplayOptions): Promise<Replay> {
  const runDir = expandHome(given);
  const manifest = await readManifest(runDir);
  assertHasEpisodes(runDir, manifest);
  const { policy, result: original } = await pickEpisode(runDir, manifest, options);
  const { episode } = original;
  const { device = manifest.device ?? 'auto', otlp } = options;
  const settings: Settings = {
    ...manifest.settings,
    // A folder may be someone else's, so its collector gets nothing.
    ...validate(settingsSchema.pick({ device: true, otlp: true }), { device, otlp }, 'The replay'),
    ...{ otlp, trace: 'all', record: false, numEnvs: 1, inference: undefined, replay: { episode } },
    ...(manifest.instances === 'kept' && { instances: 'kept' }),
  };
  const policies = [policy];
  const bundles = await findBundles(modelsOf({ settings, policies }), options.checkpoints?.map(expandHome) ?? []);
  const job: PreparedJob = { settings, policies, rejected: [], bundles };
  const dir = await newFolder(
    expandHome(options.out),
    join(runDir, REPLAYS, `${shortHash(policy.hash).slice(0, 8)}-episode-${episode}`),
  );
  const replayed = await play(job, { ...options, out: dir });

  const now = await readManifest(dir);
  const sameFiles = Object.entries(now.files ?? {}).every(([name, hash]) => (manifest.files?.[name] ?? hash) === hash);
  const sameEnvironment = now.fingerprint === manifest.fingerprint && sameFiles;
  const differences = differencesOf(original, replayed);
  const notes = sameEnvironment ? [] : [`The code or version of ${settings.env} has changed since the run.`];
  if (differences.length > 0) {
    if (now.device !== manifest.device) notes.push(`The run was on ${manifest.device}, and this on ${now.device}.`);
  }
  if (!manifest.reproducible) {
    notes.push(
      'The run was not reproducible, so even with the same outcome these may be other steps.',
      ...manifest.notes,
    );
  }
  const filmed = options.gif === false ? { gif: null, notes: [] } : await film(job, replayed, dir, options);
  notes.push(...filmed.notes);
  return {
    dir,
    matched: differences.length === 0,
    differences,
    sameEnvironment,
    original,
    replayed,
    gif: filmed.gif,
    notes,
  };
}

async function play(job: PreparedJob, options: RunOptions): Promise<Episode> {
  const { dir, error } = await runPrepared(job, options);
  for await (const episode of readEpisodes(dir)) return episode;
  throw new StepwellError(error ?? 'Stopped before the episode ended.');
}

/** Rendering takes time and may draw random numbers, so it has a pass of its own, apart from the one that is judged. */
async function film(
  job: PreparedJob,
  traced: Episode,
  dir: string,
  options: RunOptions,
): Promise<Pick<Replay, 'gif' | 'notes'>> {
  const { env } = job.settings;
  const none = (why: string): Pick<Replay, 'gif' | 'notes'> => ({ gif: null, notes: [`No GIF: ${why}`] });
  if (BUILT_IN_NAMES.includes(env)) return none(`the built-ins do not render, though gym:${env} does.`);
  if (env.startsWith('exec:')) return none('the host protocol does not ask a program to render.');
  const stepsPerFrame = Math.ceil(Math.max(1, traced.step ?? traced.length) / MAX_FRAMES);
  const settings: Settings = { ...job.settings, trace: 'off', replay: { episode: traced.episode, stepsPerFrame } };
  const scratch = createScratch();
  const out = join(scratch.dir, 'film');
  try {
    const filmed = await play({ ...job, settings }, { ...options, out });
    if (!existsSync(join(out, FILM))) {
      return none(await readFile(join(out, NO_FILM), 'utf8').catch(() => filmed.error ?? 'the episode was not filmed'));
    }
    const gif = join(dir, FILM);
    await copyFile(join(out, FILM), gif);
    const same = differencesOf(traced, filmed).length === 0;
    return { gif, notes: same ? [] : ['The episode went differently when it was rendered, and the GIF shows that.'] };
  } catch (error) {
    if (error instanceof StepwellError) return none(error.message);
    throw error;
  } finally {
    await scratch.close();
  }
}

/** A folder that already held the episode would be resumed, and nothing would be played. */
async function newFolder(out: string | undefined, stem: string): Promise<string> {
  if (out === undefined) {
    let dir = stem;
    for (let number = 2; existsSync(dir); number++) dir = `${stem}-${number}`;
    return resolve(dir);
  }
  if (out === '' || (await findManifest(out)))
    throw new InputError(`A replay needs a new folder for --out, and "${out}" is not.`);
  return resolve(out);
}

/** Files are taken by their contents alone, whatever their names. */
async function findBundles(models: ModelRef[], places: string[]): Promise<Bundle[]> {
  const elsewhere = (await Promise.all(places.map(expandPolicy))).flat();
  const found = new Map<string, Bundle>();
  for (const { name, hash, path } of models) {
    for (const candidate of path === undefined ? elsewhere : [path, ...elsewhere]) {
      if (found.has(hash)) break;
      const bundle = await readBundle(candidate).catch((error: unknown) => {
        if (!(error instanceof InputError)) throw error;
      });
      if (bundle?.hash === hash) found.set(hash, bundle);
    }
    if (found.has(hash)) continue;
    const fate = path !== undefined && existsSync(path) ? 'has other contents now' : 'is gone';
    throw new InputError(
      `Policy ${name} was ${path ?? 'a file'}, which ${fate}. Name a file or folder that holds the one with hash ` +
        `${shortHash(hash)} with --checkpoints.`,
    );
  }
  return [...found.values()];
}

/** An error counts by its first line, without the paths and numbers that differ between machines. */
function differencesOf(original: Episode, replayed: Episode): Difference[] {
  const fieldsOf = (episode: Episode): Map<string, unknown> =>
    new Map<string, unknown>([
      ...(['status', 'phase', 'step', 'return', 'length', 'terminated', 'truncated'] as const).map(
        (key) => [key, episode[key]] as const,
      ),
      [
        'error',
        episode.error
          ?.split('\n')[0]!
          .replace(/^.*?: /, '')
          .replace(/\S*\/\S*|\d+/g, '…'),
      ],
      ...Object.entries(episode.metrics ?? {}).map(([name, value]) => [`metrics.${name}`, value] as const),
      ...Object.entries(episode.agents ?? {}).flatMap(([name, agent]) =>
        (['return', 'length'] as const).map((key) => [`agents.${name}.${key}`, agent[key]] as const),
      ),
    ]);
  const [before, after] = [fieldsOf(original), fieldsOf(replayed)];
  return [...new Set([...before.keys(), ...after.keys()])]
    .map((field) => ({ field, original: before.get(field) ?? null, replayed: after.get(field) ?? null }))
    .filter((difference) => difference.original !== difference.replayed);
}
