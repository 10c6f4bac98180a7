/**
 * Keeps one job's tasks flowing. A task is
 *
 *   queued ──claimed──▶ leased ──output received──▶ landing ──▶ gone
 *                         └── silent or refused: its episodes are cut into shards anew
 */
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import type { Duplex } from 'node:stream';
import { lacksServer, type TaskSink } from '../api/contract.js';
import type { JobStatus, ProbeReport, Task } from '../api/schemas.js';
import type { ReplayReport } from '../core/checks.js';
import type { EpisodeBlock, OutputKind } from '../core/episodes.js';
import { errorFromData, errorToData, InputError, StepwellError, type ErrorData } from '../core/errors.js';
import type { Log } from '../core/log.js';
import { Pending } from '../core/promises.js';
import { decodeEpisodes } from '../runs/episode-file.js';
import { epochMs } from '../telemetry/span-tree.js';
import { EndingWatch } from './ending-watch.js';
import type { Ending, Job } from './job.js';
import { MAX_SILENT_SWEEPS, Registry, threadsOf } from './registry.js';

/** In sweeps: how often waiting tasks are offered again and progress is saved, and how long a refusal stands. */
const REOFFER_SWEEPS = 4;
const CHECKPOINT_SWEEPS = 10;
const REFUSAL_SWEEPS = 120;
/** Workers that take longer to refuse than a refusal stands would otherwise take turns for ever. */
const MAX_IDLE_REFUSALS = 3;
/** A task that came to a worker which has refused its job goes back after this long, so that others can be first. */
const PASS_ON_MS = 50;
/** Past this many shards that wait to be committed, the disk is what limits a job, and threads get no more. */
const LANDING_PER_THREAD = 2;

/** A task, and who holds it. */
interface Entry {
  task: Task;
  queuedMs: number;
  holder?: { workerId: string; claimedMs: number; silentSweeps: number; episodes: number };
  landing?: boolean;
  /** Of a stream's lease: its thread has connected. */
  attached?: boolean;
}

export interface DispatchContext {
  queue: TaskSink;
  /** Threads by worker. */
  workers: Registry<number>;
  servers: Registry<unknown>;
  totals: Record<'steps' | 'episodes' | 'failedEpisodes' | 'revokedTasks' | 'endedJobs' | 'failedJobs', number>;
  log: Log;
}

export class Dispatch {
  readonly #events = new EventEmitter().setMaxListeners(0);
  /** Resolves when the job's folder has been written for the last time. */
  readonly ended: Promise<void> = once(this.#events, 'ended').then(() => undefined);
  readonly #entries = new Map<string, Entry>();
  readonly #refusals = new Registry<ErrorData>(REFUSAL_SWEEPS);
  readonly #landings = new Pending();
  readonly #endings = new EndingWatch();
  /** By worker: its refusals since anything was last committed. */
  readonly #idleRefusals = new Map<string, number>();
  #sweeps = 0;
  #ending = false;

  constructor(
    readonly job: Job,
    private readonly context: DispatchContext,
  ) {}

  get over(): boolean {
    return this.#ending;
  }

  get status(): JobStatus {
    const episodes = [...this.#entries.values()].reduce((sum, { holder }) => sum + (holder?.episodes ?? 0), 0);
    const status = this.job.status(episodes);
    return this.#ending ? status : { ...status, waitingFor: this.#waitingFor, hint: this.#endings.hint };
  }

  /** The tasks that no worker has claimed. */
  get waiting(): Task[] {
    return [...this.#entries.values()].flatMap(({ task, holder }) => (holder ? [] : task));
  }

  get #waitingFor(): JobStatus['waitingFor'] {
    const { workers, servers } = this.context;
    if (workers.ids.length === 0) return 'a worker';
    return servers.ids.length === 0 && this.job.needsServer ? 'an inference server' : undefined;
  }

  /** Queues tasks until one waits for each thread, so that a huge job takes no more of the queue than a small one. */
  fill(): void {
    if (this.#ending) return;
    const { planner, givenUp, id: jobId, settings } = this.job;
    if (planner?.remaining === 0 && this.#entries.size === 0) {
      const cause = givenUp.size > 0 ? new StepwellError([...givenUp.values()].join('\n')) : undefined;
      return void this.end(cause ? 'failed' : 'completed', cause);
    }
    if (this.#waitingFor) return;
    const newId = (): string => `${this.job.key}_${randomUUID().slice(0, 13)}`;
    if (!planner)
      return void (
        this.#entries.size === 0 && this.#queue({ id: newId(), jobId, rank: settings.priority + 0.5, kind: 'probe' })
      );
    const threads = threadsOf(this.context.workers);
    if ([...this.#entries.values()].filter(({ landing }) => landing).length > LANDING_PER_THREAD * threads) return;
    let waiting = this.waiting.length;
    for (let body; waiting < threads && (body = planner.next(threads)); waiting++) {
      this.#queue({ ...body, id: newId(), jobId, rank: settings.priority });
    }
  }

  claim(taskId: string, workerId: string): Task | undefined {
    const entry = this.#entries.get(taskId);
    if (!entry || entry.holder) return undefined;
    if (this.#refusals.has(workerId)) return void setTimeout(() => this.#offer(entry), PASS_ON_MS).unref();
    entry.holder = { workerId, claimedMs: epochMs(), silentSweeps: 0, episodes: 0 };
    this.fill();
    return entry.task;
  }

  renew(taskId: string, episodes: number): void {
    const holder = this.#entries.get(taskId)?.holder;
    if (holder) Object.assign(holder, { silentSweeps: 0, episodes });
  }

  /** A worker has left, so there is no need to wait for its silence. */
  release(workerId: string): void {
    for (const entry of [...this.#entries.values()])
      if (entry.holder?.workerId === workerId && !entry.landing) this.#revoke(entry);
  }

  /** A stream's lease is held for as long as its thread's connection lasts. */
  attach(taskId: string, socket: Duplex): void {
    const entry = this.#held(taskId);
    if (entry?.task.kind !== 'lease' || entry.attached) return void socket.destroy();
    entry.attached = true;
    this.job.stream!.leases!.attach(entry.task, socket, () => this.#held(taskId) && this.#revoke(entry));
  }

  reportProbe(taskId: string, report: ProbeReport): Promise<void> {
    const mismatch = this.job.mismatchOf(report);
    if (mismatch) return this.refuse(taskId, errorToData(mismatch));
    return this.#land(taskId, async ({ task }) => {
      if (task.kind === 'probe') await this.job.accept(report);
    });
  }

  async reportReplay(taskId: string, report: ReplayReport): Promise<void> {
    const entry = this.#held(taskId);
    if (entry?.task.kind !== 'shard') return;
    if (report.outcome === 'passed') {
      return this.job
        .notePassed(report.references, entry.holder!.claimedMs)
        .catch((error) => this.end('failed', error));
    }
    this.context.log.info({ job: this.job.id }, 'A replay went differently, so the job starts over');
    for (const other of this.#entries.values()) if (other !== entry && !other.landing) this.#drop(other);
    for (const workerId of this.#refusals.ids) this.#refusals.delete(workerId);
    const commits = this.#landings.settled();
    await this.#land(taskId, () => this.job.startOver(taskId, report.doubt, commits));
  }

  async stage(taskId: string, kind: OutputKind, bytes: Uint8Array): Promise<void> {
    if (this.#held(taskId)) await this.job.stage(taskId, kind, bytes).catch((error) => this.end('failed', error));
  }

  async commit(taskId: string, file: Uint8Array): Promise<void> {
    const entry = this.#held(taskId);
    if (!entry) return;
    const { task, queuedMs, holder } = entry;
    const block = decodeEpisodes(file);
    if (task.kind !== 'shard' || block.first !== task.first || block.seeds.length !== task.count) {
      throw new InputError(`The episodes sent for task ${taskId} are not the ones that it names.`);
    }
    await this.#land(taskId, async () => {
      await this.job.commit(taskId, task, block, file, { ...holder!, queuedMs, receivedMs: epochMs() });
      this.count(block);
      this.#idleRefusals.clear();
      for (const other of this.#entries.values()) {
        const givenUp = other.task.kind === 'shard' && this.job.givenUp.has(other.task.policy.hash);
        if (givenUp && !other.landing) this.#drop(other);
      }
    });
  }

  /** Adds committed episodes to the cluster's totals. */
  count({ returns }: EpisodeBlock): void {
    this.context.totals.episodes += returns.length;
    this.context.totals.failedEpisodes += returns.filter(Number.isNaN).length;
  }

  /** A job goes on for as long as some worker can run it. */
  async refuse(taskId: string, error: ErrorData): Promise<void> {
    const entry = this.#held(taskId);
    // A lease's connection may have closed, and its task been dropped, before this came.
    if (error.endsJob) return this.end('rejected', errorFromData(error));
    // A worker that got as far as running a lease may run the next one.
    if (!entry || entry.attached) return this.job.stream?.explainLoss(error.message);
    const { workerId } = entry.holder!;
    if (entry.task.kind === 'probe' && lacksServer(error)) this.job.probeNeedsServer = true;
    // An outage is waited out, as it is at a job's start.
    if (this.#waitingFor === 'an inference server') return this.#revoke(entry);
    this.#refusals.hear(workerId, error);
    if (entry.task.kind !== 'lease') this.#idleRefusals.set(workerId, (this.#idleRefusals.get(workerId) ?? 0) + 1);
    if (this.#refusedByAll) return this.#endRefused();
    this.context.log.warn({ job: this.job.id, worker: workerId }, `A worker cannot run the job: ${error.message}`);
    this.#revoke(entry);
  }

  sweep(): void {
    if (this.#ending) return;
    this.#sweeps++;
    const { planner, stream, settings } = this.job;
    if (planner && !stream && !settings.maxSteps && !settings.replay) this.#endings.sweep(this.status);
    this.#refusals.sweep();
    if (this.#refusedByAll) return void this.#endRefused();
    for (const entry of [...this.#entries.values()]) {
      if (!entry.holder && this.#sweeps % REOFFER_SWEEPS === 0) this.#offer(entry);
      if (entry.holder && !entry.landing && ++entry.holder.silentSweeps > MAX_SILENT_SWEEPS) this.#revoke(entry);
    }
    if (this.#sweeps % CHECKPOINT_SWEEPS === 0) this.job.checkpoint().catch((error) => this.end('failed', error));
    this.fill();
  }

  /** `listener` is called just before the job's last write. */
  onEnding(listener: () => void): void {
    this.#events.once('ending', listener);
  }

  /** The first ending stands. */
  end(ending: Ending, cause?: unknown): Promise<void> {
    if (!this.#ending) {
      this.#ending = true;
      this.#events.emit('ending');
      for (const entry of this.#entries.values()) this.#drop(entry);
      void this.job.end(ending, cause).then(() => this.#events.emit('ended'));
    }
    return this.ended;
  }

  /** Racing `ended` instead would leave a reaction on it for every poll of a long job. */
  async waitForEnd(timeoutMs: number): Promise<void> {
    await once(this.#events, 'ended', { signal: AbortSignal.timeout(timeoutMs) }).catch(() => undefined);
  }

  get #refusedByAll(): boolean {
    const { ids } = this.context.workers;
    const refuses = (id: string): boolean =>
      this.#refusals.has(id) || (this.#idleRefusals.get(id) ?? 0) >= MAX_IDLE_REFUSALS;
    return ids.some((id) => this.#refusals.has(id)) && ids.every(refuses);
  }

  /** Workers may have different reasons, such as one that lacks the file and one that finds fault with it. */
  #endRefused(): Promise<void> {
    const refusals = this.#refusals.values;
    const { kind } = refusals.at(-1)!;
    const message = [...new Set(refusals.map((refusal) => refusal.message))].slice(0, 3).join('\nAnother worker: ');
    return this.end(!this.job.planner && kind === 'input' ? 'rejected' : 'failed', errorFromData({ kind, message }));
  }

  #held(taskId: string): Entry | undefined {
    const entry = this.#entries.get(taskId);
    return entry?.holder && !entry.landing ? entry : undefined;
  }

  async #land(taskId: string, write: (entry: Entry) => Promise<void>): Promise<void> {
    const entry = this.#held(taskId);
    if (!entry) return;
    entry.landing = true;
    try {
      await this.#landings.add(write(entry));
    } catch (error) {
      return this.end('failed', error);
    }
    this.#entries.delete(taskId);
    this.fill();
  }

  #queue(task: Task): void {
    const entry = { task, queuedMs: epochMs() };
    this.#entries.set(task.id, entry);
    this.#offer(entry);
  }

  #offer({ task }: Entry): void {
    if (this.#entries.has(task.id)) this.context.queue.add(task).catch(this.#warn);
  }

  #revoke(entry: Entry): void {
    const { task } = entry;
    this.#drop(entry);
    this.context.totals.revokedTasks++;
    this.job.planner?.giveBack(task);
    this.fill();
  }

  #drop({ task, holder, landing }: Entry): void {
    this.#entries.delete(task.id);
    if (!landing) (holder ? this.job.discard(task.id) : this.context.queue.remove(task.id)).catch(this.#warn);
  }

  readonly #warn = (error: Error): void => this.context.log.warn({ job: this.job.id }, error.message);
}

/** A task's id begins with its job's key. */
export function jobKeyOf(taskId: string): string {
  return taskId.split('_')[0]!;
}
