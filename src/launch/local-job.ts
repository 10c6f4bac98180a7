/** The scheduler and the worker of a local run. */
import { resolve } from 'node:path';
import type { RunSummary } from '../analysis/summary.js';
import { distinctPolicies, totalEpisodesOf } from '../core/lineups.js';
import type { Log } from '../core/log.js';

import { BUILT_IN_NAMES } from '../envs/builtins/open.js';
import { totalBytes } from '../policy/manifest.js';
import type { Child } from '../processes/child.js';
import { MemoryQueue } from '../scheduler/memory-queue.js';
import { Scheduler } from '../scheduler/scheduler.js';
import { MAX_LOCAL_BYTES } from '../workers/placement.js';
import { Worker } from '../workers/worker.js';
import { follow, resultOf, type FollowOptions } from './follow.js';
import { withOutDir } from './out-dir.js';
import type { Owner } from './owner.js';
import type { PreparedJob } from './prepare.js';
import type { PrivateInference } from './private-inference.js';
import { threadCount } from './threads.js';

/** A built-in's steps cost next to nothing, so a thread with fewer episodes than fill a pass costs more than it saves. */
const BUILT_IN_EPISODES_PER_THREAD = 256;

export interface RunOptions extends FollowOptions {
  /** Threads that step environments. By default one for each core, if the job has work for so many. */
  threads?: number;
  /** The folder that the environment's path starts from. The current one by default. */
  envs?: string;
}

interface LocalContext {
  owner: Owner;
  inference: PrivateInference;
  poolProcess: Child;
  log: Log;
}

export async function playLocally(
  prepared: PreparedJob,
  options: RunOptions,
  { owner, inference, poolProcess, log }: LocalContext,
): Promise<RunSummary> {
  const { settings, policies, rejected, bundles } = prepared;
  const threads = threadsFor(prepared, options.threads);
  const queue = new MemoryQueue();
  const scheduler = owner.own(new Scheduler(queue, log));
  let broken: Error | undefined;
  const onBroken = (error: Error): void => {
    broken ??= error;
    scheduler.failJobs(error);
  };
  inference.broken.catch(onBroken);
  const startServer = (): void => inference.start(settings.device);
  // The server starts while a large policy is copied.
  if (bundles.some(({ files }) => totalBytes(files) > MAX_LOCAL_BYTES) && settings.inference === 'auto') startServer();
  await inference.put(bundles);
  owner.defer(inference.announceTo(scheduler));
  const { token, scratchDir, store } = inference;
  const { envs = '.', onOutput } = options;
  const place = { envRoot: resolve(envs), confined: false, local: true, scratchDir, store, threads, poolProcess };
  owner.own(new Worker({ ...place, api: scheduler, tasks: queue, token, log, startServer, onBroken, onOutput }));

  return withOutDir(options, prepared, async (dir) => {
    const first = await scheduler.submit({ settings, policies, rejected }, dir);
    if (broken) scheduler.failJobs(broken);
    return resultOf(await follow(scheduler, first, options), dir);
  });
}

export function threadsFor(job: PreparedJob, asked: number | undefined): number {
  const { env, numEnvs = Infinity } = job.settings;
  const episodesEach = asked === undefined && BUILT_IN_NAMES.includes(env) ? BUILT_IN_EPISODES_PER_THREAD : 1;
  // A thread holds only a few policies at once, so each of several is worth a thread.
  const useful = Math.max(Math.ceil(totalEpisodesOf(job) / episodesEach), distinctPolicies(job.policies).length);
  return Math.min(threadCount(asked), numEnvs, useful);
}
