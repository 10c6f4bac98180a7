import type { Duplex } from 'node:stream';
import { BusyError, HEARTBEAT_MS, NotFoundError, type JobApi, type TaskSink, type WorkerApi } from '../api/contract.js';
import type * as schemas from '../api/schemas.js';
import type { TelemetryReport } from '../api/telemetry.js';
import type { EnvFiles, FilesReport } from '../core/env-files.js';
import type { ReplayReport } from '../core/checks.js';
import type { OutputKind } from '../core/episodes.js';
import type { ErrorData } from '../core/errors.js';
import type { Log } from '../core/log.js';
import { Pending } from '../core/promises.js';
import { RunFolder } from '../runs/folder.js';
import { assertSameJob } from '../runs/manifest.js';
import { Dispatch, jobKeyOf, type DispatchContext } from './dispatch.js';
import { newJobId } from './job-id.js';
import { Job, type Endless } from './job.js';
import { Registry, threadsOf } from './registry.js';

/** How many ended jobs are remembered for those who ask. Older ones are known by their folders. */
const REMEMBERED_JOBS = 200;
const MAX_ACTIVE_JOBS = 500;

/** Holds the running jobs, and answers workers and submitters, whether they call it directly or over HTTP. */
export class Scheduler implements WorkerApi, JobApi {
  readonly workers = new Registry<number>();
  readonly servers = new Registry<undefined>();
  readonly totals = { steps: 0, episodes: 0, failedEpisodes: 0, revokedTasks: 0, endedJobs: 0, failedJobs: 0 };
  readonly #context: DispatchContext;
  readonly #byId = new Map<string, Dispatch>();
  readonly #ended = new Map<string, schemas.JobStatus>();
  readonly #exports = new Pending();
  readonly #sweeper = setInterval(() => this.#sweep(), HEARTBEAT_MS);

  constructor(
    queue: TaskSink,
    private readonly log: Log,
    /** Absent for a scheduler that serves one local run. */
    private readonly clusterId?: string,
  ) {
    this.#context = { queue, workers: this.workers, servers: this.servers, totals: this.totals, log };
  }

  /** Starts or resumes the job in `dir`. One that is running already goes on, if it is the same. */
  async submit(submission: schemas.Submission, dir: string): Promise<schemas.JobStatus> {
    const active = this.#byId.get(submission.id ?? '');
    if (active?.job.covers(submission) && !active.over) return active.status;
    await active?.end('cancelled');
    return (await this.start(submission, dir)).status;
  }

  /** Starts a job that is not running. */
  async start(submission: schemas.Submission, dir: string, stream?: Endless): Promise<Dispatch> {
    if (this.#byId.size >= MAX_ACTIVE_JOBS) {
      throw new BusyError(
        `The scheduler has ${MAX_ACTIVE_JOBS} unfinished jobs, which is its limit. Wait, or cancel some.`,
      );
    }
    const folder = await RunFolder.open(dir);
    const id = folder.recorded?.id ?? submission.id ?? newJobId();
    const job = new Job({ ...submission, id }, folder, this.clusterId, this.log, stream);
    try {
      if (folder.recorded) assertSameJob(folder.recorded, submission.settings, submission.policies);
      await job.open();
    } catch (error) {
      await folder.close();
      throw error;
    }
    const dispatch = new Dispatch(job, this.#context);
    this.#byId.set(id, dispatch);
    this.log.info({ job: id, env: job.settings.env, episodes: job.settings.episodes }, 'Job submitted');
    void dispatch.ended.then(() => this.#retire(dispatch));
    dispatch.fill();
    return dispatch;
  }

  /** Whether the job is running, or ended lately. */
  knows(jobId: string): boolean {
    return this.#byId.has(jobId) || this.#ended.has(jobId);
  }

  async status(jobId: string, waitMs = 0): Promise<schemas.JobStatus> {
    const dispatch = this.#byId.get(jobId);
    if (dispatch && waitMs > 0) await dispatch.waitForEnd(waitMs);
    const status = dispatch?.status ?? this.#ended.get(jobId);
    if (!status) throw new NotFoundError(`The scheduler has no job ${jobId}.`);
    return status;
  }

  async cancel(jobId: string): Promise<schemas.JobStatus> {
    await this.#byId.get(jobId)?.end('cancelled');
    return this.status(jobId);
  }

  get activeJobs(): Job[] {
    return [...this.#byId.values()].map(({ job }) => job);
  }

  get activeStatuses(): schemas.JobStatus[] {
    return [...this.#byId.values()].map(({ status }) => status);
  }

  get threads(): number {
    return threadsOf(this.workers);
  }

  get waitingTasks(): number {
    return [...this.#byId.values()].reduce((sum, { waiting }) => sum + waiting.length, 0);
  }

  /** Ends every job, because something that they all need is gone for good. */
  failJobs(cause: Error): void {
    for (const dispatch of this.#byId.values()) void dispatch.end('failed', cause);
  }

  announceServer(address: string): void {
    if (!this.servers.hear(address, undefined)) return;
    this.log.info({ address }, 'Inference server joined');
    this.#fillAll();
  }

  heartbeat({ workerId, threads, tasks, jobs, leaving }: schemas.Heartbeat): Promise<schemas.HeartbeatReply> {
    if (leaving) {
      this.workers.delete(workerId);
      for (const dispatch of this.#byId.values()) dispatch.release(workerId);
    } else if (this.workers.hear(workerId, threads)) {
      this.log.info({ worker: workerId, threads }, 'Worker joined');
      this.#fillAll();
    }
    for (const { id, episodes } of tasks) this.#ownerOf(id)?.renew(id, episodes);
    const ended: string[] = [];
    const directives: schemas.HeartbeatReply['directives'] = [];
    for (const { key, steps } of jobs) {
      const job = this.#withKey(key)?.job;
      const directive = job?.traces.directive;
      if (directive) directives.push({ jobKey: key, directive });
      this.totals.steps += steps;
      if (job) job.steps += steps;
      else ended.push(key);
    }
    return Promise.resolve({ clusterId: this.clusterId, ended, directives, ...this.#news() });
  }

  claim(taskId: string, workerId: string): Promise<schemas.Assignment | null> {
    const dispatch = this.#ownerOf(taskId);
    const task = dispatch?.claim(taskId, workerId);
    return Promise.resolve(task ? { task, job: dispatch!.job.assignment, ...this.#news() } : null);
  }

  attachLease(taskId: string, socket: Duplex): void {
    const dispatch = this.#ownerOf(taskId);
    if (dispatch) dispatch.attach(taskId, socket);
    else socket.destroy();
  }

  async reportProbe(taskId: string, report: schemas.ProbeReport): Promise<void> {
    await this.#ownerOf(taskId)?.reportProbe(taskId, report);
  }

  async reportReplay(taskId: string, report: ReplayReport): Promise<void> {
    await this.#ownerOf(taskId)?.reportReplay(taskId, report);
  }

  reportTelemetry(jobKey: string, report: TelemetryReport): Promise<void> {
    return Promise.resolve(this.#withKey(jobKey)?.job.traces.receive(report));
  }

  recordedFiles(jobKey: string): Promise<EnvFiles> {
    return Promise.resolve(this.#withKey(jobKey)?.job.files.hashes ?? {});
  }

  reportFiles(jobKey: string, report: FilesReport): Promise<string[]> {
    return Promise.resolve(this.#withKey(jobKey)?.job.files.take(report) ?? []);
  }

  async stage(taskId: string, kind: OutputKind, bytes: Uint8Array): Promise<void> {
    await this.#ownerOf(taskId)?.stage(taskId, kind, bytes);
  }

  async commit(taskId: string, episodes: Uint8Array): Promise<void> {
    await this.#ownerOf(taskId)?.commit(taskId, episodes);
  }

  async refuse(taskId: string, error: ErrorData): Promise<void> {
    await this.#ownerOf(taskId)?.refuse(taskId, error);
  }

  /** Jobs that are still running are left for the next scheduler to resume. */
  async close(): Promise<void> {
    clearInterval(this.#sweeper);
    await Promise.all([...this.#byId.values()].map((dispatch) => dispatch.end('suspended')));
    await this.#exports.settled();
  }

  #news(): schemas.ClusterNews {
    const next = [...this.#byId.values()].flatMap(({ waiting }) => waiting[0] ?? []);
    return {
      servers: this.servers.ids,
      waitingRank: next.length > 0 ? Math.max(...next.map(({ rank }) => rank)) : undefined,
      waitingJob: next.length === 1 ? jobKeyOf(next[0]!.id) : undefined,
    };
  }

  #ownerOf(taskId: string): Dispatch | undefined {
    return this.#withKey(jobKeyOf(taskId));
  }

  /** A job's key changes when it starts over. */
  #withKey(key: string): Dispatch | undefined {
    for (const dispatch of this.#byId.values()) if (dispatch.job.key === key) return dispatch;
    return undefined;
  }

  #retire({ job, status }: Dispatch): void {
    this.#byId.delete(job.id);
    this.totals.endedJobs++;
    if (status.error) this.totals.failedJobs++;
    this.#ended.delete(job.id);
    this.#ended.set(job.id, status);
    if (this.#ended.size > REMEMBERED_JOBS) this.#ended.delete(this.#ended.keys().next().value!);
    if (job.exported) void this.#exports.add(job.exported);
    this.log.info({ job: job.id, state: status.state, error: status.error?.message }, 'Job ended');
  }

  #fillAll(): void {
    for (const dispatch of this.#byId.values()) dispatch.fill();
  }

  #sweep(): void {
    for (const worker of this.workers.sweep()) this.log.warn({ worker }, 'Worker fell silent');
    for (const address of this.servers.sweep()) this.log.warn({ address }, 'Inference server fell silent');
    for (const dispatch of this.#byId.values()) dispatch.sweep();
  }
}
