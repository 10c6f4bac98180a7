import type { RunSummary } from '../analysis/summary.js';
import type { SchedulerClient } from '../api/client.js';
import { NotFoundError, unlessRejected, type JobApi } from '../api/contract.js';
import type { JobStatus } from '../api/schemas.js';
import type { Job } from '../core/job.js';
import { RunFolder } from '../runs/folder.js';
import { assertSameJob, differentJob } from '../runs/manifest.js';
import { newJobId } from '../scheduler/job-id.js';
import type { ConnectOptions } from './connect.js';
import { follow, resultOf, type FollowOptions } from './follow.js';
import { mirrorRun } from './mirror.js';
import { withOutDir } from './out-dir.js';
import { patiently } from './patience.js';
import { prepareJob, type PreparedJob } from './prepare.js';
import { upload } from './upload.js';

/** How long a detached submission waits to hear whether its job was accepted. */
const ACCEPTANCE_MS = 10_000;

export interface SubmitOptions extends FollowOptions, ConnectOptions {}

/**
 * Runs a job on a cluster, waits for it, and fetches its run folder. Resolves when the job has ended, failed episodes
 * or not.
 *
 * @throws InputError when the job is not valid, the scheduler cannot be reached, or the token is wrong.
 */
export async function submit(job: Job, options: SubmitOptions): Promise<RunSummary> {
  const prepared = await prepareJob(job);
  const { client, cluster } = await upload(prepared.bundles, options);
  return withOutDir(options, prepared, async (dir) => {
    const folder = await RunFolder.open(dir);
    const status = await play(client, cluster.id, prepared, folder, options).finally(() => folder.close());
    return resultOf(status, dir);
  });
}

/**
 * Submits a job and does not wait for it, beyond the moment that it takes a worker to find bad input.
 *
 * @throws InputError as `submit` does.
 */
export async function submitDetached(job: Job, options: ConnectOptions): Promise<JobStatus> {
  const prepared = await prepareJob(job);
  const { client } = await upload(prepared.bundles, options);
  const { settings, policies, rejected } = prepared;
  let status = await client.submit({ settings, policies, rejected });
  const deadlineMs = performance.now() + ACCEPTANCE_MS;
  while (status.state === 'starting' && !status.waitingFor && performance.now() < deadlineMs) {
    status = await client.status(status.id, 50);
  }
  return unlessRejected(status);
}

async function play(
  client: SchedulerClient,
  clusterId: string,
  { settings, policies, rejected }: PreparedJob,
  folder: RunFolder,
  options: SubmitOptions,
): Promise<JobStatus> {
  const { recorded } = folder;
  if (recorded) {
    assertSameJob(recorded, settings, policies);
    if (recorded.cluster !== clusterId) throw differentJob(['it was not last run on this cluster']);
    // Played again from nothing, its shards would be cut differently from those that are here.
    await client.files(recorded.id).catch((error: unknown) => {
      throw error instanceof NotFoundError ? differentJob(['the cluster no longer has it']) : error;
    });
  }
  // With its id chosen here, a submission whose answer was lost can be repeated without making a second job.
  const submission = { id: recorded?.id ?? newJobId(), settings, policies, rejected };
  const first = await patiently(() => client.submit(submission), options);
  const fetchFolder = (): Promise<void> =>
    patiently(() => mirrorRun(client, first.id, folder), options).catch((error: unknown) => {
      // A job that ends before its first episode leaves no folder.
      if (!(error instanceof NotFoundError)) throw error;
    });
  // As soon as the job runs, the folder names it, so that the same command finds it again even if this one is killed.
  let named = recorded !== undefined;
  const api: JobApi = {
    cancel: (id) => client.cancel(id),
    status: async (id, waitMs) => {
      const status = await patiently(() => client.status(id, waitMs), options);
      if (!named && status.state === 'running') await fetchFolder().then(() => (named = true));
      return status;
    },
  };
  const status = await follow(api, first, options);
  if (status.state === 'rejected') return status;
  options.onEnded?.(client.json('GET', `jobs/${first.id}/explain`));
  await fetchFolder();
  return status;
}
