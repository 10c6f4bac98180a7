/** A worker or an inference server has no HTTP port to ask, so it touches a file whenever the scheduler answers. */
import { mkdir, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { StepwellError } from '../core/errors.js';
import { inHome } from './home.js';

const TOUCH_MS = 2000;
const STALE_MS = 10_000;

export type QuietRole = 'worker' | 'inference';

const fileOf = (role: QuietRole): string => inHome(`${role}.alive`);

/** The function to call on each sign of life. A home that cannot be written to only fails the health check. */
export function aliveMarker(role: QuietRole): () => void {
  let touchedMs = -Infinity;
  return () => {
    if (performance.now() - touchedMs < TOUCH_MS) return;
    touchedMs = performance.now();
    mkdir(dirname(fileOf(role)), { recursive: true, mode: 0o700 })
      .then(() => writeFile(fileOf(role), ''))
      .catch(() => undefined);
  };
}

/** @throws StepwellError when the role is not well. */
export async function checkRole(role: QuietRole): Promise<void> {
  const stats = await stat(fileOf(role)).catch(() => undefined);
  if (stats && Date.now() - stats.mtimeMs < STALE_MS) return;
  throw new StepwellError(
    `No ${role} here has reached its scheduler in the last ${STALE_MS / 1000} s (${fileOf(role)}).`,
  );
}

/** @throws StepwellError when the scheduler does not answer, or has lost its Redis. */
export async function checkScheduler(url: string): Promise<void> {
  const response = await fetch(`${url.replace(/\/+$/, '')}/health`, { signal: AbortSignal.timeout(3000) }).catch(
    () => undefined,
  );
  if (response?.ok) return;
  throw new StepwellError(
    `The scheduler at ${url} ${response?.status === 503 ? 'cannot reach Redis' : 'does not answer'}.`,
  );
}
