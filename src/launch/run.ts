/** Starts the processes of a local run first, so that they load their code while this one loads its own. */
import type { RunSummary } from '../analysis/summary.js';
import type { Job } from '../core/job.js';
import type { Log } from '../core/log.js';
import { forkPool } from '../workers/pool.js';
import type { RunOptions } from './local-job.js';
import { Owner } from './owner.js';
import type { PreparedJob } from './prepare.js';
import { PrivateInference } from './private-inference.js';
import { warnOnStderr } from './warn.js';

/**
 * Runs a job on this machine, with no service installed: the scheduler and a worker, joined by an in-process queue, and
 * an inference process if the job needs one. Resolves when the job has ended, failed episodes or not.
 *
 * @throws InputError when the job is not valid, or its environment and policies do not fit.
 */
export function run(job: Job, options: RunOptions = {}): Promise<RunSummary> {
  return launch(options, async (inference) => {
    // The job has not been checked yet, and one that is not valid is refused before the process matters.
    const { policy = [], device = 'auto', inference: placement } = job ?? {};
    const shared = placement === 'shared' || !['auto', 'cpu'].includes(device);
    if (shared && [policy].flat().some((name) => name !== 'random')) inference.start(device);
    return (await import('./prepare.js')).prepareJob(job);
  });
}

export function runPrepared(prepared: PreparedJob, options: RunOptions): Promise<RunSummary> {
  return launch(options, () => Promise.resolve(prepared));
}

async function launch(
  options: RunOptions,
  prepare: (inference: PrivateInference) => Promise<PreparedJob>,
): Promise<RunSummary> {
  const log = quietLog(options.onWarning ?? warnOnStderr);
  const owner = new Owner();
  try {
    const inference = owner.own(new PrivateInference(log));
    const preparing = prepare(inference);
    const poolProcess = forkPool(options.onOutput);
    owner.defer(() => poolProcess.kill());
    const [prepared, { playLocally }] = await Promise.all([preparing, import('./local-job.js')]);
    return await playLocally(prepared, options, { owner, inference, poolProcess, log });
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
