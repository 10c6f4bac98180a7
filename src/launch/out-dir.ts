import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { InputError } from '../core/errors.js';
import { expandHome } from '../core/home-path.js';
import { identityOf } from '../core/job.js';
import { modelsOf } from '../core/lineups.js';
import { LockedError } from '../runs/lock.js';
import { findManifest, isDifferentJob } from '../runs/manifest.js';
import type { FollowOptions } from './follow.js';
import { warnOnStderr } from './warn.js';
import type { PreparedJob } from './prepare.js';

/**
 * Calls `start` with the run folder. Without `out` that is under `runs/`, named after the job, so that the same
 * command finds an unfinished run again. A finished run is left alone, as is one whose environment has been edited.
 * With `extend` it is named after the policies' folder instead of their contents, and a finished run is added to.
 */
export async function withOutDir<T>(
  { out, extend, onWarning = warnOnStderr }: FollowOptions,
  { settings, policies }: PreparedJob,
  start: (dir: string) => Promise<T>,
): Promise<T> {
  if (out === '') throw new InputError('--out is empty. Name a folder, or leave it out.');
  if (out !== undefined) return start(resolve(expandHome(out)));
  const played = extend
    ? [dirname(modelsOf({ settings, policies })[0]?.path ?? ''), policies[0]!.pair !== undefined]
    : policies.map(({ hash }) => hash);
  const identity = JSON.stringify([identityOf(settings), played]);
  const label = basename(settings.env)
    .replace(/[^\p{L}\p{N}]+/gu, '-')
    .replace(/^-|-$/g, '')
    .slice(0, 40);
  const stem = `${label}-${createHash('sha256').update(identity).digest('hex').slice(0, 6)}`;
  const dirOf = (number: number): string => resolve('runs', number === 1 ? stem : `${stem}-${number}`);

  let next = 1;
  while (existsSync(dirOf(next))) next++;
  const last = await findManifest(dirOf(next - 1));
  for (let number = last && (extend || last.status !== 'completed') ? next - 1 : next; ; number++) {
    try {
      const result = await start(dirOf(number));
      if (extend && number < next) onWarning('Episodes that the run folder already had were not played again.');
      return result;
    } catch (error) {
      if (!isDifferentJob(error) && !(error instanceof LockedError)) throw error;
    }
  }
}
