/** A pool thread: one Piscina task that lasts as long as the thread, and serves any number of jobs. */
import { openSync } from 'node:fs';
import { workerData, type MessagePort } from 'node:worker_threads';
import bundles from '../core/bundles.cjs';
import { Cursor } from '../core/cursor.js';
import { errorToData } from '../core/errors.js';
import { startRuntime } from '../inference/session.js';
import { takesTurns } from '../rollout/checks/verdicts.js';
import {
  REPORT_MS,
  type Appetite,
  type FromThread,
  type HeadStart,
  type Parcel,
  type ThreadConfig,
  type ToThread,
  type Work,
} from './messages.js';
import { printDirectly } from './printing.js';
import { ThreadInference } from './thread-inference.js';
import { ThreadJob } from './thread-job.js';

export interface ThreadTask {
  config: ThreadConfig;
  port: MessagePort;
  cursor: ArrayBufferLike;
}

const FULL: Appetite = { above: Infinity, sated: [] };

// The worker is still reading the job. A runtime that cannot start says so when a policy is loaded.
if ((workerData as HeadStart | undefined)?.runsPasses)
  Promise.resolve()
    .then(startRuntime)
    .catch(() => undefined);

export default function runThread(task: ThreadTask): Promise<void> {
  printDirectly();
  return new Promise((stopped) => new Thread(task, stopped));
}

class Thread {
  readonly #jobs = new Map<string, ThreadJob>();
  readonly #deliveries = new Map<number, () => void>();
  readonly #inference: ThreadInference;
  readonly #cursor: Cursor;
  readonly #timer = setInterval(() => this.#report(), REPORT_MS);
  /** By environment, the last task that must have it to itself, and how many such tasks have not begun. */
  readonly #turns = new Map<string, Promise<void>>();
  #waiting = 0;
  #nextDelivery = 0;
  #told = FULL;

  constructor(
    private readonly task: ThreadTask,
    private readonly stopped: () => void,
  ) {
    const { config, port, cursor } = task;
    this.#cursor = new Cursor(cursor, config.journal === undefined ? undefined : openSync(config.journal, 'w'));
    this.#inference = new ThreadInference(config, this.#cursor, () => this.#send({ type: 'wantsServer' }));
    port.on('message', (message: ToThread) => void this.#receive(message));
    this.#checkHunger();
  }

  async #receive(message: ToThread): Promise<void> {
    switch (message.type) {
      case 'work':
        this.#told = FULL;
        return this.#inTurn(message.work, () => this.#work(message.work));
      case 'prepare':
        return this.#prepare(message.work);
      case 'servers':
        return this.#inference.setServers(message.servers);
      case 'delivered':
        this.#deliveries.get(message.id)?.();
        return void this.#deliveries.delete(message.id);
      case 'direct':
        return this.#jobs.get(message.jobKey)?.direct(message.directive);
      case 'drop':
        return this.#drop(message.jobKey);
      case 'stop':
        await Promise.all([...this.#jobs.keys()].map((key) => this.#drop(key)));
        clearInterval(this.#timer);
        this.#inference.close();
        return this.stopped();
    }
  }

  /** A kept instance plays one shard at a time. So does a module with global state, which is not probed meanwhile. */
  async #inTurn({ job: { settings, probe }, task }: Work, work: () => Promise<void>): Promise<void> {
    const needsThread = task.kind === 'shard' && takesTurns(probe!.verdict.isolation);
    const earlier = this.#turns.get(settings.env);
    if (!needsThread && task.kind !== 'probe') return work();
    this.#waiting++;
    const begin = (): Promise<void> => {
      this.#waiting--;
      return work();
    };
    const turn = earlier ? earlier.then(begin) : begin();
    this.#turns.set(settings.env, turn);
    await turn;
    if (this.#turns.get(settings.env) === turn) this.#turns.delete(settings.env);
  }

  #jobFor(work: Work): ThreadJob {
    const { key } = work.job;
    this.#inference.setServers(work.servers);
    const job =
      this.#jobs.get(key) ??
      new ThreadJob(work, {
        config: this.task.config,
        cursor: this.#cursor,
        inference: this.#inference,
        deliver: (parcel) => this.#deliver(key, parcel),
        onHungry: () => this.#checkHunger(),
      });
    this.#jobs.set(key, job);
    return job;
  }

  /** What goes wrong here is the probe's to report, or a later task's. */
  async #prepare(work: Work): Promise<void> {
    const job = this.#jobFor(work);
    try {
      await job.warmUp();
    } catch {
      if (job.unused && this.#jobs.get(work.job.key) === job) await this.#drop(work.job.key);
    }
  }

  async #work(work: Work): Promise<void> {
    const { ticket, task } = work;
    const { key } = work.job;
    const job = this.#jobFor(work);
    try {
      if (work.check) this.#send({ type: 'checked', report: await job.check(work) });
      else if (task.kind === 'probe') this.#send({ type: 'probed', ticket, report: await job.probe(work) });
      else if (task.kind === 'lease') await job.hold(work, task).then(() => this.#send({ type: 'released', ticket }));
      else this.#send({ type: 'played', ticket, ...(await job.play(work, task)) });
    } catch (error) {
      this.#send({ type: 'refused', ticket, error: errorToData(error) });
      if (this.#jobs.get(key) === job) await this.#drop(key);
    }
    this.#checkHunger();
  }

  async #drop(key: string): Promise<void> {
    const job = this.#jobs.get(key);
    this.#jobs.delete(key);
    await job?.close();
    if (job && this.task.config.index === 0) bundles.saveCompiledCode();
  }

  /** Asks for another shard as soon as every episode has a slot, so that a slot is never left waiting for the queue. */
  #checkHunger(): void {
    let above = this.#waiting > 0 ? Infinity : -Infinity;
    for (const job of this.#jobs.values()) above = Math.max(above, job.backlogRank);
    const sated = [...this.#jobs].flatMap(([key, job]) => (job.sated ? key : []));
    if (above > this.#told.above || (above === this.#told.above && sated.length >= this.#told.sated.length)) return;
    this.#told = { above, sated };
    this.#send({ type: 'hungry', ...this.#told });
  }

  #deliver(jobKey: string, parcel: Parcel): Promise<void> {
    const id = this.#nextDelivery++;
    this.#send({ type: 'parcel', jobKey, id, parcel });
    return new Promise((resolve) => this.#deliveries.set(id, resolve));
  }

  #report(): void {
    const tasks = [...this.#jobs.values()].flatMap((job) => job.progress());
    const jobs = [...this.#jobs].map(([key, job]) => ({ key, steps: job.takeSteps() }));
    this.#send({ type: 'progress', tasks, jobs });
  }

  #send(message: FromThread): void {
    this.task.port.postMessage(message);
  }
}
