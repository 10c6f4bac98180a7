/** `run.json`: what a run is, and how it stands. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { envFilesSchema } from '../core/env-files.js';
import { InputError, messageOf } from '../core/errors.js';
import {
  identityOf,
  policyRefSchema,
  recordedSettingsSchema,
  rejectionSchema,
  type PolicyRef,
  type Settings,
} from '../core/job.js';
import { modelsOf } from '../core/lineups.js';
import type { Placement } from '../core/inference.js';
import { validate } from '../core/validate.js';
import { writeAtomically } from './atomic.js';

export const FORMAT = 1;
export const MANIFEST_FILE = 'run.json';
const DIFFERENT_JOB = 'The run folder holds a different job';

const manifestSchema = z.object({
  format: z.literal(FORMAT),
  id: z.string(),
  /** The version of Stepwell that last wrote the folder, and the cluster that did, if it was one. */
  stepwell: z.string(),
  cluster: z.string().optional(),
  created: z.string(),
  settings: recordedSettingsSchema,
  policies: z.array(policyRefSchema),
  rejected: z.array(rejectionSchema).default([]),
  /** These four are known once a worker has probed the job. */
  fingerprint: z.string().optional(),
  device: z.string().optional(),
  inference: z.enum(['local', 'shared']).optional(),
  reproducible: z.boolean().optional(),
  /** How the episodes were played. A folder that does not say is from before there was a choice. */
  instances: z.enum(['reused', 'new', 'kept']).optional(),
  /** Rises whenever committed episodes may have been discarded, as after a replay that went differently. */
  discards: z.int().optional(),
  notes: z.array(z.string()),
  status: z.enum(['running', 'completed', 'failed', 'cancelled']),
  /** Why the job stopped before its last episode. */
  error: z.string().optional(),
  /** Spent on episodes, over all the times that the job was started. */
  seconds: z.number(),
  /** What the last start spent on shards that it did not finish, if it stopped early. */
  unfinished: z.object({ steps: z.number(), seconds: z.number() }).optional(),
  starts: z.int(),
  /** Whether any committed episode failed. */
  flawed: z.boolean().optional(),
  /** The files that the environment read for the committed episodes. */
  files: envFilesSchema.optional(),
});

export type Manifest = z.output<typeof manifestSchema>;

/** Undefined where there is no run. */
export async function findManifest(dir: string): Promise<Manifest | undefined> {
  const path = join(dir, MANIFEST_FILE);
  let data: { format?: unknown } | null;
  try {
    data = JSON.parse(await readFile(path, 'utf8')) as typeof data;
  } catch (error) {
    if (['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw new InputError(`${path} cannot be read: ${messageOf(error)}`);
  }
  if (typeof data?.format !== 'number') throw new InputError(`${path} is not Stepwell's. Choose another folder.`);
  if (data.format > FORMAT) {
    throw new InputError(
      `${dir} is a run folder of format ${data.format}, and this Stepwell reads format ${FORMAT}. Upgrade Stepwell.`,
    );
  }
  return validate(manifestSchema, data, path);
}

export async function readManifest(dir: string): Promise<Manifest> {
  const manifest = await findManifest(dir);
  if (manifest) return manifest;
  throw new InputError(`${dir} is not a run folder: it has no ${MANIFEST_FILE}. Give the folder that --out named.`);
}

/** `completed` in the file means that nothing is left to play. To a user it also means that nothing went wrong. */
export function outcomeOf<S extends string>(
  status: S,
  { flawed, rejected }: Pick<Manifest, 'flawed' | 'rejected'>,
): S | 'failed' {
  return status === 'completed' && (flawed || rejected.length > 0) ? 'failed' : status;
}

/** A folder that does not say is from before there was a choice. */
export function placementOf({ inference = 'shared' }: Pick<Manifest, 'inference'>): Placement {
  return inference;
}

export function assertHasEpisodes(dir: string, { settings }: Manifest): void {
  if (settings.stream) throw new InputError(`${dir} is a training stream, which keeps no episodes.`);
  if (!settings.simulation) return;
  throw new InputError(
    `${dir} is a simulation. Its simulators drove its episodes, so they cannot be played again or compared seed by seed. ` +
      '"stepwell episodes" lists them.',
  );
}

export function writeManifest(dir: string, manifest: Manifest): Promise<void> {
  return writeAtomically(join(dir, MANIFEST_FILE), `${JSON.stringify(manifest, null, 2)}\n`);
}

/** Refuses a job that would not continue the recorded one. Policies may be added, but not replaced. */
export function assertSameJob(recorded: Manifest, settings: Settings, policies: readonly PolicyRef[]): void {
  const show = (value: unknown): string => JSON.stringify(value) ?? 'not set';
  const [before, now] = [identityOf(recorded.settings), identityOf(settings)];
  if (!recorded.instances && now.instances === 'new') before.instances = 'new';
  const differences = Object.keys(now)
    .filter((key) => !isDeepStrictEqual(before[key], now[key]))
    .map((key) =>
      Array.isArray(before[key] ?? now[key])
        ? `the ${key} differ`
        : `${key} was ${show(before[key])} and is now ${show(now[key])}`,
    );
  for (const { name, hash } of recorded.policies) {
    if (policies.some((policy) => policy.hash === hash)) continue;
    const changed = policies.some((policy) => policy.name === name);
    differences.push(`policy ${name} ${changed ? 'has different contents now' : 'is no longer among the policies'}`);
  }
  const ranOn = recorded.device;
  if (ranOn && settings.device !== 'auto' && settings.device !== ranOn && modelsOf(recorded).length > 0) {
    differences.push(`it ran on ${ranOn}, and device is now ${settings.device}`);
  }
  if (differences.length > 0) throw differentJob(differences);
}

export function differentJob(differences: string[]): InputError {
  return new InputError(
    `${DIFFERENT_JOB}: ${differences.join('; ')}. Repeat the earlier job to resume it, or choose another --out.`,
  );
}

/** By its message, which is all that an error keeps over HTTP. */
export function isDifferentJob(error: unknown): boolean {
  return error instanceof InputError && error.message.startsWith(DIFFERENT_JOB);
}
