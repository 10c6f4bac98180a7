import type { Explanation } from '../analysis/explain/types.js';
import { summarize, type RunSummary } from '../analysis/summary.js';
import { isOver, type JobApi } from '../api/contract.js';
import type { JobStatus } from '../api/schemas.js';
import { errorFromData } from '../core/errors.js';
import { findManifest } from '../runs/manifest.js';
import { warnOnStderr } from './warn.js';

const POLL_MS = 200;

export interface FollowOptions {
  /** The run folder. By default a new one under `runs/`, or the unfinished one of the same job. */
  out?: string;
  /** Without `out`, adds to the last run of these settings and this folder of policies, even a finished one. */
  extend?: boolean;
  /** Aborting stops the job and keeps its finished shards. The call then resolves, with status `cancelled`. */
  signal?: AbortSignal;
  /** Gets what `explain` says of the ended job, which is worked out while the job is cleared away or fetched. */
  onEnded?: (explanation: Promise<Explanation>) => void;
  onProgress?: (status: JobStatus) => void;
  /** Gets what a user should know but that does not stop the job. By default it goes to standard error. */
  onWarning?: (message: string) => void;
  /** Gets what the environments of a local run print. By default it goes to standard error. */
  onOutput?: (text: string) => void;
}

/** Waits for a job's end, and cancels it when the signal says so. */
export async function follow(api: JobApi, first: JobStatus, options: FollowOptions): Promise<JobStatus> {
  const { signal, onProgress, onWarning = warnOnStderr } = options;
  let status = first;
  let told: string | undefined;
  while (!isOver(status)) {
    if (status.hint && status.hint !== told) onWarning((told = status.hint));
    onProgress?.(status);
    status = await (signal?.aborted ? api.cancel(status.id) : api.status(status.id, POLL_MS));
  }
  onProgress?.(status);
  return status;
}

/** @throws when the job was refused or failed before it began, and so has no results. */
export async function resultOf({ id, state, error }: JobStatus, dir: string): Promise<RunSummary> {
  if (state === 'rejected' || !(await findManifest(dir))?.fingerprint) {
    if (error) throw errorFromData(error);
    const nothing = { steps: 0, seconds: 0, stepsPerSecond: 0, notes: [], policies: [], rejected: [] };
    return { id, dir, status: 'cancelled', device: 'none', inference: 'local', reproducible: false, ...nothing };
  }
  const summary = await summarize(dir);
  return state === 'failed' || state === 'cancelled' ? { ...summary, status: state, error: error?.message } : summary;
}
