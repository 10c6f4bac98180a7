/** Looks after a cluster's jobs by id, for those who submitted them and did not wait. */
import { resolve } from 'node:path';
import { summarize, type RunSummary } from '../analysis/summary.js';
import { unlessRejected } from '../api/contract.js';
import type { JobStatus } from '../api/schemas.js';
import { InputError, StepwellError } from '../core/errors.js';
import { expandHome } from '../core/home-path.js';
import { RunFolder } from '../runs/folder.js';
import { connect, type ConnectOptions } from './connect.js';
import { follow, type FollowOptions } from './follow.js';
import { mirrorRun } from './mirror.js';
import { patiently } from './patience.js';

/** Waits for a job's end, and gives its results. Aborting the signal ends the wait, not the job. */
export async function watchJob(id: string, options: ConnectOptions & Omit<FollowOptions, 'out'>): Promise<RunSummary> {
  const { client } = await connect(options);
  const status = (_: string, waitMs?: number): Promise<JobStatus> =>
    patiently(() => client.status(id, waitMs), options);
  const cancel = (): never => {
    throw new StepwellError(`Stopped watching. The job goes on; "stepwell cancel ${id}" stops it.`);
  };
  unlessRejected(await follow({ status, cancel }, await client.status(id), options));
  return client.json<RunSummary>('GET', `jobs/${id}/summary`);
}

/** Copies what a job has so far into `out`, which may hold an earlier copy. */
export async function fetchJob(id: string, options: ConnectOptions & { out?: string }): Promise<RunSummary> {
  const { client, cluster } = await connect(options);
  unlessRejected(await client.status(id));
  const folder = await RunFolder.open(resolve(expandHome(options.out) ?? `runs/${id}`));
  try {
    const { recorded, dir } = folder;
    if (recorded && (recorded.id !== id || recorded.cluster !== cluster.id)) {
      throw new InputError(`${dir} holds another run, or one that has gone on elsewhere since. Choose another --out.`);
    }
    await mirrorRun(client, id, folder);
    return await summarize(dir);
  } finally {
    await folder.close();
  }
}
