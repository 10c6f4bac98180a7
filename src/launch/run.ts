import { resolve } from 'node:path';
import type { RunSummary } from '../analysis/summary.js';
import { HEARTBEAT_MS } from '../api/contract.js';
import type { Job } from '../core/job.js';
import type { Log } from '../core/log.js';
import { MemoryQueue } from '../scheduler/memory-queue.js';
import { Scheduler } from '../scheduler/scheduler.js';
import { Worker } from '../workers/worker.js';
import { follow, resultOf, warnOnStderr, type FollowOptions } from './follow.js';
import { withOutDir } from './out-dir.js';
import { Owner } from './owner.js';
import { prepareJob, type PreparedJob } from './prepare.js';
import { startPrivateInference } from './private-inference.js';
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
  return runPrepared(await prepareJob(job), options);
}

export async function runPrepared(prepared: PreparedJob, options: RunOptions): Promise<RunSummary> {
  const { settings, policies, rejected, bundles } = prepared;
  const threads = Math.min(
    threadCount(options.threads),
    settings.numEnvs ?? Infinity,
    settings.episodes * policies.length,
  );
  const log = quietLog(options.onWarning ?? warnOnStderr);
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
    const { token, servers, scratchDir, stored } = startPrivateInference(
      owner,
      { bundles, device: settings.device, log },
      onBroken,
    );
    const announce = (): void => servers.forEach((path) => scheduler.announceServer(path));
    const timer = setInterval(announce, HEARTBEAT_MS);
    owner.defer(() => clearInterval(timer));
    announce();
    const place = { envRoot: resolve(options.envs ?? '.'), confined: false, local: true, scratchDir };
    owner.own(
      new Worker({ ...place, api: scheduler, tasks: queue, threads, token, log, onBroken, onOutput: options.onOutput }),
    );
    await stored;

    return await withOutDir(options, prepared, async (dir) => {
      const first = await scheduler.submit({ settings, policies, rejected }, dir);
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
