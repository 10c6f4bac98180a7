import type { EnvFiles, FilesReport } from '../core/env-files.js';
import type { ReplayReport } from '../core/checks.js';
import type { OutputKind } from '../core/episodes.js';
import { errorFromData, InputError, StepwellError, type ErrorData } from '../core/errors.js';
import type { Assignment, Heartbeat, HeartbeatReply, JobStatus, ProbeReport, Task } from './schemas.js';
import type { TelemetryReport } from './telemetry.js';

/** Raised with every change that an older client or worker could misread. It prefixes every path. */
export const API_VERSION = 1;
/** Carries the API version on every response, a refusal included. */
export const VERSION_HEADER = 'stepwell-api';
export const TOKEN_REFUSAL = "The token is missing or wrong. Set STEPWELL_TOKEN to the scheduler's token.";
export const HEARTBEAT_MS = 500;

/** The scheduler has no such job, file or policy: HTTP 404. */
export class NotFoundError extends InputError {}

/** The scheduler is at one of its limits: HTTP 429. */
export class BusyError extends StepwellError {}

/**
 * What a worker asks of the scheduler. A task that the scheduler has given to someone else meanwhile is no error:
 * what is sent for it is ignored.
 */
export interface WorkerApi {
  heartbeat(beat: Heartbeat): Promise<HeartbeatReply>;
  /** Null when the task is stale, or is not for this worker. */
  claim(taskId: string, workerId: string): Promise<Assignment | null>;
  reportProbe(taskId: string, report: ProbeReport): Promise<void>;
  /** Comes before the shard's commit, or in its place if a replay went differently. */
  reportReplay(taskId: string, report: ReplayReport): Promise<void>;
  reportTelemetry(jobKey: string, report: TelemetryReport): Promise<void>;
  /** The environment's files that the job has been played with. */
  recordedFiles(jobKey: string): Promise<EnvFiles>;
  /** Gives the names of those that differ from the job's. */
  reportFiles(jobKey: string, report: FilesReport): Promise<string[]>;
  /** Adds to what will be committed with the shard. */
  stage(taskId: string, kind: OutputKind, bytes: Uint8Array): Promise<void>;
  /** `episodes` is the shard's episodes file. */
  commit(taskId: string, episodes: Uint8Array): Promise<void>;
  /** This worker cannot run the task's job. */
  refuse(taskId: string, error: ErrorData): Promise<void>;
}

/** What someone who waits for a job asks of the scheduler. */
export interface JobApi {
  /** Waits up to `waitMs` for the job to end. */
  status(jobId: string, waitMs?: number): Promise<JobStatus>;
  cancel(jobId: string): Promise<JobStatus>;
}

/** The scheduler's end of the queue. It only delivers: the scheduler's own leases decide who holds a task. */
export interface TaskSink {
  /** Does nothing if the task is still queued, so it is how a lost task is put back. */
  add(task: Task): Promise<void>;
  remove(taskId: string): Promise<void>;
}

/** A worker's end of the queue. */
export interface TaskSource {
  /** Waits for a task. Gives nothing when `signal` is aborted, and may give nothing sooner. */
  take(signal: AbortSignal): Promise<Task | undefined>;
}

export function isOver({ state }: JobStatus): boolean {
  return state !== 'starting' && state !== 'running';
}

/** @throws the reason, if no worker would run the job. */
export function unlessRejected(status: JobStatus): JobStatus {
  if (status.state === 'rejected' && status.error) throw errorFromData(status.error);
  return status;
}

/** Whether a worker gave up for want of an inference server. By its message, which is all that an error keeps over HTTP. */
export function lacksServer({ kind, message }: ErrorData): boolean {
  return kind === 'known' && /^(No|An) inference server /.test(message);
}
