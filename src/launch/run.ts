import { join, resolve } from 'node:path';
import type { RunSummary } from '../analysis/summary.js';
import { HEARTBEAT_MS } from '../api/contract.js';
import type { Job } from '../core/job.js';
import type { Log } from '../core/log.js';
import { newToken } from '../core/token.js';
import { packBundle } from '../policy/bundle.js';
import { PolicyStore } from '../policy/store.js';
import { createScratch } from '../processes/reaper.js';
import { MemoryQueue } from '../scheduler/memory-queue.js';
import { Scheduler } from '../scheduler/scheduler.js';
import { Worker } from '../workers/worker.js';
import { follow, resultOf, warnOnStderr, type FollowOptions } from './follow.js';
import { InferenceChild } from './inference-child.js';
import { withOutDir } from './out-dir.js';
import { Owner } from './owner.js';
import { prepareJob } from './prepare.js';
import { threadCount } from './threads.js';

export interface RunOptions extends FollowOptions {
  /** Threads that step environments. One for each core by default. */
  threads?: number;
  /** The folder that the environment's path starts from. The current one by default. */
  envs?: string;
}

/**
 * Runs a job on this machine, with no service installed: the scheduler, a worker and an inference process, joined by
 * an in-process queue and a private socket. Resolves when the job has ended, failed episodes or not.
 *
 * @throws InputError when the job is not valid, or its environment and policies do not fit.
 */
export async function run(job: Job, options: RunOptions = {}): Promise<RunSummary> {
  const prepared = await prepareJob(job);
  const { settings, policies, bundles } = prepared;
  const threads = Math.min(
    threadCount(options.threads),
    settings.numEnvs ?? Infinity,
    settings.episodes * policies.length,
  );
  const log = quietLog(options.onWarning ?? warnOnStderr);
  const token = newToken();
  const owner = new Owner();
  let broken: Error | undefined;
  const onBroken = (error: Error): void => {
    broken ??= error;
    scheduler.failJobs(error);
  };
  const queue = new MemoryQueue();
  const scheduler = new Scheduler(queue, log);
  try {
    owner.own(scheduler);
    const scratch = owner.own(createScratch());
    if (bundles.length > 0) {
      const path = join(scratch.dir, 'inference');
      owner.own(
        new InferenceChild({ listen: { path }, token, device: settings.device, dir: scratch.dir }, log, onBroken),
      );
      scheduler.announceServer(path);
      const timer = setInterval(() => scheduler.announceServer(path), HEARTBEAT_MS);
      owner.defer(() => clearInterval(timer));
    }
    const place = { envRoot: resolve(options.envs ?? '.'), confined: false, local: true, scratchDir: scratch.dir };
    owner.own(new Worker({ ...place, api: scheduler, tasks: queue, threads, token, log, onBroken }));
    const store = new PolicyStore(join(scratch.dir, 'policies'));
    for (const bundle of bundles) await store.put(bundle.hash, packBundle(bundle));

    return await withOutDir(options.out, prepared, async (dir) => {
      const first = await scheduler.submit({ settings, policies }, dir);
      if (broken) scheduler.failJobs(broken);
      return resultOf(await follow(scheduler, first, options), dir);
    });
  } finally {
    await owner.close();
  }
}

/** Says each warning once, and keeps the roles' chatter to itself. */
function quietLog(onWarning: (message: string) => void): Log {
  const said = new Set<string>();
  const warn = (_fields: object, message: string): void => {
    if (!said.has(message)) onWarning(message);
    said.add(message);
  };
  return { info: () => undefined, warn, error: warn };
}
