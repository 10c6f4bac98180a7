/** What crosses the scheduler's HTTP API. `run` passes the same values by function call. */
import { z } from 'zod';
import { transcriptSchema, verdictSchema, type History } from '../core/checks.js';
import type { Phase } from '../core/cursor.js';
import {
  MAX_POLICIES,
  policyRefSchema,
  rejectionSchema,
  settingsSchema,
  type PolicyRef,
  type Settings,
} from '../core/job.js';
import type { Directive } from '../core/stages.js';

export const jobId = z.string().regex(/^[\w-]{1,64}$/);
const name = z.string().min(1).max(200);
const count = z.int().min(0);

const errorData = z.object({ kind: z.enum(['input', 'known', 'bug']), message: z.string() });

/** Submitting an id again resumes that job, or attaches to it while it runs. */
export const submissionSchema = z.strictObject({
  id: jobId.optional(),
  settings: settingsSchema,
  policies: z.array(policyRefSchema).min(1).max(MAX_POLICIES),
  /** Policies that the submitter could not read, for the results to name. */
  rejected: z.array(rejectionSchema).max(MAX_POLICIES).optional(),
});

export const jobStatusSchema = z.object({
  id: jobId,
  env: z.string(),
  created: z.string(),
  priority: z.int(),
  /** `starting` lasts until a worker has found that the environment and the policies fit; `rejected` if they do not. */
  state: z.enum(['starting', 'running', 'completed', 'failed', 'cancelled', 'rejected']),
  /** Over all policies, counting those in unfinished shards. */
  episodes: z.object({ done: count, total: count }),
  /** Since the job was last started. */
  steps: count,
  waitingFor: z.enum(['a worker', 'an inference server']).optional(),
  /** For whoever waits: steps are being taken, and no episode has ended for a while. */
  hint: z.string().optional(),
  notes: z.array(z.string()),
  error: errorData.optional(),
});

export const clusterSchema = z.object({
  /** Names the scheduler's data folder, and its queue in Redis. */
  id: z.string(),
  version: z.string(),
  workers: z.array(z.object({ id: name, threads: count })),
  servers: z.array(z.string()),
  jobs: z.array(jobStatusSchema),
});

export const fileListSchema = z.array(z.object({ path: z.string(), bytes: count }));

export const heartbeatSchema = z.object({
  workerId: name,
  threads: z.int().min(1).max(4096),
  tasks: z.array(z.object({ id: name, episodes: count })),
  /** The jobs that the worker holds environments for, by key, with its steps since the last heartbeat. */
  jobs: z.array(z.object({ key: name, steps: count })),
  /** Its last heartbeat: what it still holds is given to others at once. */
  leaving: z.boolean().optional(),
});

export const serverBeatSchema = z.object({
  host: name.optional(),
  port: z.int().min(1).max(65535),
  leaving: z.boolean().optional(),
});
export const claimSchema = z.object({ workerId: name });
export const refusalSchema = errorData.extend({ endsJob: z.boolean().optional() });

const timing = z.object({ name, startMs: z.number(), durationMs: z.number() });

export const probeReportSchema = z.object({
  fingerprint: z.string(),
  device: name,
  inference: z.enum(['local', 'shared']),
  /** The part of the dearest local pass's time that does not grow with its rows. */
  fixedPassMs: z.number().optional(),
  cost: z.object({ stepMs: z.number(), cpuShare: z.number() }),
  verdict: verdictSchema,
  /** An episode as a new instance plays it. */
  reference: transcriptSchema.optional(),
  /** How the environment differs from the one that the job's earlier episodes were played in. */
  change: z.string().optional(),
  /** Those of several policies that cannot play, by hash. */
  unfit: z.array(z.object({ hash: name, error: z.string() })),
  smallestShard: z.int().min(1),
  /** These two are the verdict's, with what the policies add. */
  reproducible: z.boolean(),
  notes: z.array(z.string()),
  /** `agoMs` is how long before this report the load began, since the two ends' clocks need not agree. */
  loads: z.array(z.object({ hash: name, agoMs: z.number(), durationMs: z.number(), parts: z.array(timing) })),
});

export type Submission = z.output<typeof submissionSchema> & { settings: Settings };
export type JobStatus = z.output<typeof jobStatusSchema>;
export type Cluster = z.output<typeof clusterSchema>;
export type FileList = z.output<typeof fileListSchema>;
export type Heartbeat = z.output<typeof heartbeatSchema>;
export type ServerBeat = z.output<typeof serverBeatSchema>;
export type ProbeReport = z.output<typeof probeReportSchema>;

/** What a worker learns with every answer. */
export interface ClusterNews {
  servers: string[];
  /** The highest rank among the tasks that wait, if any do. */
  waitingRank?: number;
  /** The key of their job, if they are all of one. */
  waitingJob?: string;
}

export interface HeartbeatReply extends ClusterNews {
  clusterId?: string;
  /** The keys of the worker's jobs that are over. */
  ended: string[];
  directives: { jobKey: string; directive: Directive }[];
}

/** What the queue carries. Only the scheduler says what a task runs, so access to Redis cannot name any code. */
export type Task = {
  id: string;
  jobId: string;
  /** Higher goes first. It is the job's priority, and a half more for a probe, so that bad input is told at once. */
  rank: number;
} & TaskBody;

export type TaskBody =
  { kind: 'probe' } | { kind: 'shard'; policy: PolicyRef; first: number; count: number } | LeaseTask;

/** One of the `leases` that share a training stream's environments, or a simulation's simulators. */
export interface LeaseTask {
  kind: 'lease';
  index: number;
  leases: number;
  firstEnv: number;
  envs: number;
}

/** A task that a worker has claimed, with its job. */
export interface Assignment extends ClusterNews {
  task: Task;
  job: {
    /** Differs each time that a job is started or resumed. */
    key: string;
    settings: Settings;
    timeoutsMs: Record<Phase, number>;
    policies: PolicyRef[];
    /** The one kind of device that the job runs on, or `auto` until that is settled. */
    device: string;
    trace: { traceId: string; spanId: string };
    /** The run folder, on the scheduler's machine. */
    dir?: string;
    /** Absent for the probe, which makes it. */
    probe?: ProbeReport;
    /** Absent until the job has been probed once, in this start or an earlier one. */
    history?: History;
  };
}
