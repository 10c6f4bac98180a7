import { setTimeout as sleep } from 'node:timers/promises';
import type { RunSummary } from '../analysis/summary.js';
import { SchedulerClient, UnreachableError } from '../api/client.js';
import { NotFoundError, type JobApi } from '../api/contract.js';
import type { JobStatus } from '../api/schemas.js';
import { InputError, StepwellError } from '../core/errors.js';
import type { Job } from '../core/job.js';
import { packBundle } from '../policy/bundle.js';
import { RunFolder } from '../runs/folder.js';
import { assertSameJob, differentJob } from '../runs/manifest.js';
import { follow, resultOf, warnOnStderr, type FollowOptions } from './follow.js';
import { mirrorRun } from './mirror.js';
import { withOutDir } from './out-dir.js';
import { prepareJob, type PreparedJob } from './prepare.js';
import { clientToken } from './token.js';

const RETRY_MS = 500;
/** How many retries a scheduler that has gone away is given to come back: five minutes' worth. */
const MAX_RETRIES = 600;

export interface SubmitOptions extends FollowOptions {
  /** The scheduler's URL. */
  scheduler: string;
  /** By default STEPWELL_TOKEN or, for a scheduler on this machine, the one that it generated. */
  token?: string;
}

/**
 * Runs a job on a cluster, waits for it, and fetches its run folder. Resolves when the job has ended, failed episodes
 * or not.
 *
 * @throws InputError when the job is not valid, the scheduler cannot be reached, or the token is wrong.
 */
export async function submit(job: Job, options: SubmitOptions): Promise<RunSummary> {
  const prepared = await prepareJob(job);
  const client = new SchedulerClient(options.scheduler, options.token ?? clientToken(options.scheduler));
  const cluster = await client.cluster().catch((error: unknown) => {
    throw error instanceof UnreachableError ? new InputError(error.message) : error;
  });
  for (const bundle of prepared.bundles) {
    if (!(await client.hasPolicy(bundle.hash))) await client.putPolicy(bundle.hash, packBundle(bundle));
  }
  return withOutDir(options.out, prepared, async (dir) => {
    const folder = await RunFolder.open(dir);
    const status = await play(client, cluster.id, prepared, folder, options).finally(() => folder.close());
    return resultOf(status, dir);
  });
}

async function play(
  client: SchedulerClient,
  clusterId: string,
  { settings, policies }: PreparedJob,
  { dir, recorded }: RunFolder,
  options: SubmitOptions,
): Promise<JobStatus> {
  const patiently = retrier(options);
  if (recorded) {
    assertSameJob(recorded, settings, policies);
    if (recorded.cluster !== clusterId) throw differentJob(['it was not last run on this cluster']);
    // Played again from nothing, its shards would be cut differently from those that are here.
    await client.files(recorded.id).catch((error: unknown) => {
      throw error instanceof NotFoundError ? differentJob(['the cluster no longer has it']) : error;
    });
  }
  const first = await client.submit({ id: recorded?.id, settings, policies });
  const fetchFolder = (): Promise<void> =>
    patiently(() => mirrorRun(client, first.id, dir)).catch((error: unknown) => {
      // A job that ends before its first episode leaves no folder.
      if (!(error instanceof NotFoundError)) throw error;
    });
  // As soon as the job runs, the folder names it, so that the same command finds it again even if this one is killed.
  let named = recorded !== undefined;
  const api: JobApi = {
    cancel: (id) => client.cancel(id),
    status: async (id, waitMs) => {
      const status = await patiently(() => client.status(id, waitMs));
      if (!named && status.state === 'running') await fetchFolder().then(() => (named = true));
      return status;
    },
  };
  const status = await follow(api, first, options);
  if (status.state !== 'rejected') await fetchFolder();
  return status;
}

/** A scheduler resumes its jobs when it restarts, so its absence is waited out. */
function retrier({ signal, onWarning = warnOnStderr }: FollowOptions): <T>(call: () => Promise<T>) => Promise<T> {
  return async (call) => {
    for (let retries = 0; ; retries++) {
      try {
        return await call();
      } catch (error) {
        if (!(error instanceof UnreachableError)) throw error;
        if (retries >= MAX_RETRIES || signal?.aborted) {
          throw new StepwellError(`${error.message} The job goes on when it is back, and the same command fetches it.`);
        }
        if (retries === 0) onWarning('Lost the scheduler; waiting for it to come back.');
        await sleep(RETRY_MS);
      }
    }
  };
}
