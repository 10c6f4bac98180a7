import { availableParallelism } from 'node:os';
import type { Job } from '../core/job.js';
import { BUILT_IN_NAMES } from '../envs/builtins/open.js';
import { MAX_THREADS } from '../workers/messages.js';

/** A built-in's steps cost next to nothing, so a thread with fewer episodes than fill a pass costs more than it saves. */
const BUILT_IN_EPISODES_PER_THREAD = 256;

/** The threads that a local run has work for. It gives 1 for values that are not valid, so it can come before the checks. */
export function threadsFor(
  {
    env = '',
    seeds,
    episodes = seeds?.length ?? 1,
    numEnvs = Infinity,
  }: Pick<Partial<Job>, 'env' | 'seeds' | 'episodes' | 'numEnvs'>,
  policies: number,
  asked: number | undefined,
): number {
  const episodesEach = asked === undefined && BUILT_IN_NAMES.includes(env) ? BUILT_IN_EPISODES_PER_THREAD : 1;
  // A thread holds only a few policies at once, so each of several is worth a thread.
  const useful = Math.max(Math.ceil((episodes * policies) / episodesEach), policies);
  const threads = Math.min(asked ?? availableParallelism(), numEnvs, useful);
  return Number.isInteger(threads) && threads >= 1 && threads <= MAX_THREADS ? threads : 1;
}
