/**
 * A noisy neighbour: keeps every core busy twice over for some seconds.
 *
 *   node examples/situations/neighbour.js 10
 */
import { spawn } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';

/** Each has a session of its own, since Linux may share the cores out by session. Gives what stops them sooner. */
export function startNeighbours(seconds) {
  const loop = `while ((SECONDS < ${Math.ceil(seconds)})); do :; done`;
  const children = Array.from({ length: 2 * availableParallelism() }, () =>
    spawn('bash', ['-c', loop], { detached: true, stdio: 'ignore' }),
  );
  return () => children.forEach((child) => child.kill('SIGKILL'));
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  process.once('SIGINT', startNeighbours(Number(process.argv[2] ?? 10)));
