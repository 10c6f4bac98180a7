/** The scheduler and the worker of a local run. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { RunSummary } from '../analysis/summary.js';
import type { JobApi } from '../api/contract.js';
import { distinctPolicies } from '../core/lineups.js';
import type { Log } from '../core/log.js';
import type { ForkServers } from '../envs/hosts/fork-servers.js';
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
import { threadsFor } from './useful-threads.js';

export interface RunOptions extends FollowOptions {
  /** Threads that step environments. By default one for each core, if the job has work for so many. */
  threads?: number;
  /** The folder that the environment's path starts from. The current one by default. */
  envs?: string;
}

interface LocalContext {
  owner: Owner;
  inference: PrivateInference;
  forkServers: ForkServers;
  envRoot: string;
  poolProcess: Child;
  log: Log;
}

export async function playLocally(
  prepared: PreparedJob,
  options: RunOptions,
  { owner, inference, forkServers, envRoot, poolProcess, log }: LocalContext,
): Promise<RunSummary> {
  const { settings, policies, rejected, bundles } = prepared;
  const asked = options.threads === undefined ? undefined : threadCount(options.threads);
  const threads = threadsFor(
    { ...settings, episodes: settings.replay ? 1 : settings.episodes },
    distinctPolicies(policies).length,
    asked,
  );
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
  if (bundles.some(({ files }) => totalBytes(files) > MAX_LOCAL_BYTES) && settings.inference !== 'local') startServer();
  await inference.put(bundles);
  owner.defer(inference.announceTo(scheduler));
  const { token, scratchDir, store } = inference;
  const { onOutput } = options;
  const place = { envRoot, forkServers, confined: false, local: true, scratchDir, store, threads, poolProcess };
  const worker = owner.own(
    new Worker({ ...place, api: scheduler, tasks: queue, token, log, startServer, onBroken, onOutput }),
  );
  const api: JobApi = {
    status: (id, waitMs) => scheduler.status(id, waitMs),
    // The steps since the last heartbeat count too.
    cancel: (id) => worker.beat().then(() => scheduler.cancel(id)),
  };

  return withOutDir(options, prepared, async (dir) => {
    const first = await scheduler.submit({ settings, policies, rejected }, dir);
    if (broken) scheduler.failJobs(broken);
    const summary = await resultOf(await follow(api, first, options), dir);
    // By the next turn of the event loop, the job's processes have been told to end.
    options.onEnded?.(nextTurn().then(async () => (await import('../analysis/explain/explain.js')).explainEnded(dir)));
    return summary;
  });
}
