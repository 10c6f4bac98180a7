import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { lock } from 'proper-lockfile';
import { InputError, messageOf } from '../core/errors.js';

/** A lock that its holder has not touched for this long was left by a process that was killed. */
const STALE_MS = 3000;

export class LockedError extends InputError {}

/**
 * Creates a folder if need be, and makes this process its only writer. Resolves to the function that lets go.
 * `onLost` is called if another process took over while this one was frozen.
 */
export async function lockFolder(dir: string, onLost: (error: Error) => void): Promise<() => Promise<void>> {
  try {
    await mkdir(dir, { recursive: true });
    const release = await lock(dir, {
      lockfilePath: join(dir, '.lock'),
      stale: STALE_MS,
      retries: { retries: 18, factor: 1, minTimeout: STALE_MS / 12 },
      onCompromised: () => onLost(new InputError(`${dir} was removed, or taken over by another Stepwell process.`)),
    });
    return () => release().catch(() => undefined);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ELOCKED') {
      throw new LockedError(
        `${dir} is in use by another Stepwell process. Wait for it to end, or choose another folder.`,
      );
    }
    throw new InputError(`${dir} cannot be written to (${messageOf(error)}). Choose another folder.`);
  }
}
