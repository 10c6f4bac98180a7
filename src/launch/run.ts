/** Starts the processes of a local run first, so that they load their code while this one loads its own. */
import { resolve } from 'node:path';
import type { RunSummary } from '../analysis/summary.js';
import { expandHome, expandHomeInEnv } from '../core/home-path.js';
import { allowsCpu } from '../core/inference.js';
import type { Job } from '../core/job.js';
import type { Log } from '../core/log.js';
import { ForkServers } from '../envs/hosts/fork-servers.js';
import { forkPool } from '../workers/pool.js';
import type { RunOptions } from './local-job.js';
import { Owner } from './owner.js';
import type { PreparedJob } from './prepare.js';
import { PrivateInference } from './private-inference.js';
import { threadsFor } from './useful-threads.js';
import { warnOnStderr } from './warn.js';

/**
 * Runs a job on this machine, with no service installed: the scheduler and a worker, joined by an in-process queue, and
 * an inference process if the job needs one. Resolves when the job has ended, failed episodes or not.
 *
 * @throws InputError when the job is not valid, or its environment and policies do not fit.
 */
export function run(job: Job, options: RunOptions = {}): Promise<RunSummary> {
  return launch(job ?? {}, options, async () => (await import('./prepare.js')).prepareJob(job));
}

export function runPrepared(prepared: PreparedJob, options: RunOptions): Promise<RunSummary> {
  const { env, device, inference } = prepared.settings;
  const policy = prepared.bundles.map(({ hash }) => hash);
  return launch({ env, device, inference, policy }, options, () => Promise.resolve(prepared));
}

/** `sketch` has not been checked. A job that is not valid is refused before the processes matter. */
async function launch(
  sketch: Partial<Job>,
  options: RunOptions,
  prepare: () => Promise<PreparedJob>,
): Promise<RunSummary> {
  const { env, policy = [], device = 'auto', inference: placement } = sketch;
  const { onOutput, onWarning = warnOnStderr } = options;
  const hasModel = [policy].flat().some((name) => name !== 'random');
  const shared = placement === 'shared' || !allowsCpu(device);
  const log = quietLog(onWarning);
  const owner = new Owner();
  try {
    const inference = owner.own(new PrivateInference(log));
    const forkServers = owner.own(new ForkServers(inference.scratchDir, onOutput));
    const envRoot = resolve(expandHome(options.envs ?? '.'));
    forkServers.prepare({ env: expandHomeInEnv(String(env)), root: envRoot, confined: false });
    const poolProcess = forkPool(onOutput, {
      threads: threadsFor(sketch, 1, options.threads),
      runsPasses: hasModel && !shared,
      runsModules: /\.[cm]?[jt]s$/.test(String(env)),
    });
    owner.defer(() => poolProcess.kill());
    if (hasModel && shared) inference.start(device);
    const [prepared, { playLocally }] = await Promise.all([prepare(), import('./local-job.js')]);
    return await playLocally(prepared, options, { owner, inference, forkServers, envRoot, poolProcess, log });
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
