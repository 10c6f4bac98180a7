import { randomBytes } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { HEARTBEAT_MS, type TaskSource, type WorkerApi } from '../api/contract.js';
import { errorToData, messageOf, StepwellError } from '../core/errors.js';
import type { Log } from '../core/log.js';
import { Pending } from '../core/promises.js';
import { fileLogOf } from '../envs/file-log.js';
import type { ForkServers } from '../envs/hosts/fork-servers.js';
import type { Child } from '../processes/child.js';
import { encodeEpisodes } from '../runs/episode-file.js';
import { FileGuard } from './files/guard.js';
import { JobOutput } from './job-output.js';
import type { Parcel, ThreadConfig } from './messages.js';
import { Supervisor, type Held, type Outcome } from './supervisor.js';

const DRAIN_POLL_MS = 50;
/** A take from Redis gives up after about two seconds. */
const SUSPECT_EMPTY_TAKES = 5;

export interface WorkerOptions extends Pick<
  ThreadConfig,
  'threads' | 'token' | 'envRoot' | 'confined' | 'local' | 'scheduler' | 'host' | 'scratchDir' | 'store'
> {
  api: WorkerApi;
  tasks: TaskSource;
  /** The cluster whose queue that is. */
  clusterId?: string;
  /** Given where the worker came with an inference server. It is called whenever a thread needs that one. */
  startServer?: () => void;
  /** The worker calls `prepare`, and its owner closes them. */
  forkServers: ForkServers;
  /** From `forkPool`, if that was called ahead. */
  poolProcess?: Child;
  log: Log;
  /** Throws for an environment that this worker may not load. */
  vet?: (env: string) => void;
  /** How long `close` lets the tasks in hand finish. */
  drainMs?: number;
  onOutput?: (text: string) => void;
  /** Called whenever the scheduler answers. */
  onAlive?: () => void;
  /** Called if the worker cannot go on. */
  onBroken(error: Error): void;
}

/**
 * Takes a task whenever a thread has room, keeps its lease alive, and hands in the result. Nothing is sent twice: a
 * task whose output did not arrive is left out of the heartbeat, and the scheduler queues its episodes again.
 */
export class Worker {
  readonly id = `${hostname()}-${process.pid}-${randomBytes(2).toString('hex')}`;
  readonly #supervisor: Supervisor;
  readonly #jobs = new Map<string, JobOutput>();
  readonly #guards = new Map<string, FileGuard>();
  /** Tasks whose output is on its way, and those of which some was lost. */
  readonly #landing = new Set<Held>();
  readonly #lost = new WeakSet<Held>();
  readonly #closingJobs = new Pending();
  readonly #events = new EventEmitter();
  readonly #stop = new AbortController();
  readonly #drain = new AbortController();
  #servers = '';
  #waitingRank = -Infinity;
  #waitingJob: string | undefined;
  #emptyTakes = 0;
  #troubled = false;

  constructor(private readonly options: WorkerOptions) {
    const { threads, token, envRoot, confined, local, scheduler, host, scratchDir, store, startServer, log } = options;
    this.#supervisor = new Supervisor(
      {
        threads,
        token,
        envRoot,
        confined,
        local,
        scheduler,
        host,
        scratchDir,
        store,
        ownServer: startServer !== undefined,
      },
      {
        output: options.onOutput,
        hungry: () => this.#events.emit('hungry'),
        forkServerFor: (env) => options.forkServers.prepare({ env, root: envRoot, confined }),
        wantsServer: () => startServer?.(),
        stepped: (key, steps) => {
          const job = this.#jobs.get(key);
          if (job) job.steps += steps;
        },
        deliver: (jobKey, parcel, held) => this.#deliver(jobKey, parcel, held),
        struck: (held, strike, call) =>
          void this.#jobs
            .get(held.job.key)
            ?.deliverDeath(held, strike, call)
            .catch((error: unknown) => this.#complain(error)),
        finished: (held, outcome) => void this.#handIn(held, outcome),
        broken: (error) => options.onBroken(error),
      },
      log,
      options.poolProcess,
    );
    void this.#repeat(this.#stop.signal, () => this.beat().then(() => this.#pause()));
    void this.#repeat(this.#drain.signal, () => this.#takeTask());
  }

  async close(): Promise<void> {
    const { api, threads, drainMs = 0 } = this.options;
    this.#drain.abort();
    const deadlineMs = performance.now() + drainMs;
    const busy = (): boolean => [...this.#supervisor.held, ...this.#landing].some(({ task }) => task.kind !== 'lease');
    while (busy() && performance.now() < deadlineMs) await sleep(DRAIN_POLL_MS);
    this.#stop.abort();
    const left = api
      .heartbeat({ workerId: this.id, threads, tasks: [], jobs: [], leaving: true })
      .catch(() => undefined);
    for (const key of this.#jobs.keys()) this.#closeJob(key);
    await Promise.all([left, this.#supervisor.close(), this.#closingJobs.settled()]);
  }

  async #repeat(until: AbortSignal, work: () => Promise<void>): Promise<void> {
    while (!until.aborted) {
      await work().catch((error: unknown) => {
        if (!until.aborted) this.#complain(error);
        return this.#pause();
      });
    }
  }

  #pause(): Promise<void> {
    return sleep(HEARTBEAT_MS, undefined, { signal: this.#stop.signal }).catch(() => undefined);
  }

  async #takeTask(): Promise<void> {
    const { api, tasks, vet, log, scratchDir, envRoot } = this.options;
    const { signal } = this.#drain;
    while (!this.#supervisor.wants(this.#waitingRank, this.#waitingJob)) await once(this.#events, 'hungry', { signal });
    const task = await tasks.take(signal);
    const waiting = !task && this.#waitingRank > -Infinity && !signal.aborted;
    this.#emptyTakes = waiting ? this.#emptyTakes + 1 : 0;
    if (this.#emptyTakes === SUSPECT_EMPTY_TAKES)
      log.warn({}, "Tasks are waiting, but none reaches this worker. Is its --redis the scheduler's?");
    const assignment = task && !signal.aborted && (await api.claim(task.id, this.id));
    if (!assignment || signal.aborted) return;
    const { key, settings } = assignment.job;
    this.#waitingRank = assignment.waitingRank ?? -Infinity;
    this.#waitingJob = assignment.waitingJob;
    try {
      vet?.(settings.env);
    } catch (error) {
      return api.refuse(task.id, errorToData(error));
    }
    // A job that has started over has a new key, and its earlier shards are not to run on until the next heartbeat.
    for (const [old, { jobId }] of this.#jobs) if (jobId === task.jobId && old !== key) this.#dropJob(old);
    if (!this.#jobs.has(key)) {
      this.#jobs.set(key, new JobOutput(assignment, this.id, api, log));
      this.#guards.set(key, new FileGuard(assignment.job, api, fileLogOf(scratchDir, key), envRoot));
    }
    this.#supervisor.add(assignment);
  }

  /** Tells the scheduler of the worker's progress, and hears its news. */
  async beat(): Promise<void> {
    const { api, threads, log } = this.options;
    const held = [...this.#supervisor.held, ...this.#landing].filter((task) => !this.#lost.has(task));
    const tasks = held.map(({ task, episodesDone }) => ({ id: task.id, episodes: episodesDone }));
    const jobs = [...this.#jobs].map(([key, { steps }]) => ({ key, steps }));
    for (const job of this.#jobs.values()) job.steps = 0;
    const { clusterId, ended, directives, servers, waitingRank, waitingJob } = await api.heartbeat({
      workerId: this.id,
      threads,
      tasks,
      jobs,
    });
    if (this.#stop.signal.aborted) return;
    if (clusterId !== (this.options.clusterId ?? clusterId)) {
      return this.options.onBroken(
        new StepwellError('The scheduler has a new data folder, and with it a new queue. Start this worker again.'),
      );
    }
    if (this.#troubled) log.info({}, 'In touch with the scheduler again');
    this.#troubled = false;
    this.options.onAlive?.();
    this.#waitingRank = waitingRank ?? -Infinity;
    this.#waitingJob = waitingJob;
    this.#events.emit('hungry');
    for (const key of ended) this.#dropJob(key);
    for (const directive of directives) this.#supervisor.broadcast({ type: 'direct', ...directive });
    if (this.#servers !== servers.join()) this.#supervisor.broadcast({ type: 'servers', servers });
    this.#servers = servers.join();
  }

  async #deliver(jobKey: string, parcel: Parcel, held: Held | undefined): Promise<void> {
    try {
      if (parcel.kind === 'traces') await this.#jobs.get(jobKey)?.deliver(parcel, held?.task.id);
      else if (held) await this.options.api.stage(held.task.id, parcel.kind, parcel.bytes);
    } catch (error) {
      if (held && (parcel.kind !== 'traces' || held.job.settings.trace === 'all')) this.#lost.add(held);
      this.#complain(error);
    }
  }

  async #handIn(held: Held, unchecked: Outcome): Promise<void> {
    const { api } = this.options;
    if (this.#lost.has(held)) return;
    this.#landing.add(held);
    try {
      // A commit may end the job, after which the scheduler takes no more traces.
      await this.#jobs.get(held.job.key)?.deathsDelivered;
      const outcome = await this.#guards.get(held.job.key)?.vet(held.task, unchecked);
      if (!outcome) return;
      if (outcome.type === 'played' && outcome.replay) await api.reportReplay(held.task.id, outcome.replay);
      if (outcome.type === 'played' && outcome.block) await api.commit(held.task.id, encodeEpisodes(outcome.block));
      else if (outcome.type === 'probed') await api.reportProbe(held.task.id, outcome.report);
      else if (outcome.type === 'refused') await api.refuse(held.task.id, outcome.error);
    } catch (error) {
      this.#complain(error);
    } finally {
      this.#landing.delete(held);
    }
  }

  #dropJob(key: string): void {
    this.#supervisor.dropJob(key);
    this.#closeJob(key);
  }

  #closeJob(key: string): void {
    const job = this.#jobs.get(key);
    if (job) void this.#closingJobs.add(Promise.all([job.close(), this.#guards.get(key)!.close()]));
    this.#jobs.delete(key);
    this.#guards.delete(key);
  }

  /** Says so once for each outage. */
  #complain(error: unknown): void {
    if (!this.#troubled && !this.#stop.signal.aborted) this.options.log.warn({}, messageOf(error));
    this.#troubled = true;
  }
}
