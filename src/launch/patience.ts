import { setTimeout as sleep } from 'node:timers/promises';
import { UnreachableError } from '../api/client.js';
import { StepwellError } from '../core/errors.js';
import type { FollowOptions } from './follow.js';
import { warnOnStderr } from './warn.js';

const RETRY_MS = 500;
/** How many retries a scheduler that has gone away is given to come back: five minutes' worth. */
const MAX_RETRIES = 600;

/** A scheduler resumes its jobs when it restarts, so its absence is waited out. */
export async function patiently<T>(
  call: () => Promise<T>,
  { signal, onWarning = warnOnStderr }: FollowOptions,
): Promise<T> {
  for (let retries = 0; ; retries++) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof UnreachableError)) throw error;
      if (retries >= MAX_RETRIES || signal?.aborted) {
        throw new StepwellError(`${error.message} The job goes on when it is back, and the same command finds it.`);
      }
      if (retries === 0) onWarning('Lost the scheduler; waiting for it to come back.');
      await sleep(RETRY_MS);
    }
  }
}
