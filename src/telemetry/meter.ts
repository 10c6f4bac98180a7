/**
 * One job's account of one thread's time, as a series of points. Every millisecond goes to exactly one stage: work
 * to the stage that did it, and a wait to the stage whose answer ended it.
 */
import type { Batch } from '../core/inference.js';
import { STAGE, type Stage } from '../core/stages.js';
import type { Place, Point, Readings, Signal } from '../core/timings.js';
import { Collections } from './collections.js';
import { Histogram } from './histogram.js';
import { Machine } from './machine.js';
import { addRatio } from './points.js';
import { MAX_PARTS, partName } from './records.js';
import { RunQueue } from './run-queue.js';
import { ServerLog } from './server-log.js';
import { StageWatch } from './stage-watch.js';

/** A point holds at most this share of the steps so far, so step 95 is placed to within three. Each costs 0.1 ms. */
const STEP_SHARE = 1 / 32;
/** And it lasts at most this long, or this share of the time so far. */
const POINT_MS = 100;
const TIME_SHARE = 1 / 500;

/** The time that all jobs' loops have worked on this thread. */
const thread = { workedMs: 0 };

/** Counts work that has no meter, such as a replay, so that a job's wait for it is not charged to a stage of its own. */
export function noteOtherWork(ms: number): void {
  thread.workedMs += ms;
}

export type Watches = Readonly<Record<keyof typeof STAGE, StageWatch>>;

export class Meter {
  readonly stages: Watches;
  readonly byName: ReadonlyMap<string, StageWatch>;
  readonly parts = new Map<string, StageWatch>();
  readonly batchRows = new Histogram();
  readonly runQueue = new RunQueue();
  readonly collections = new Collections();
  readonly servers = new ServerLog();
  readonly #machine = new Machine();
  #points: Point[] = [];
  #signals: Point['signals'] = {};
  /** Where the point that is being filled begins. Undefined until it has a step. */
  #first: Pick<Point, 'policy' | 'episode' | 'step'> | undefined;
  #steps = 0;
  #groupSteps = 0;
  #rows = 0;
  #requests = 0;
  #local: boolean | undefined;
  #before = { steps: 0, groupSteps: 0, ranMs: 0, delayMs: 0, collectingMs: 0 };
  #beganMs = NaN;
  #pointMs = NaN;
  /** Up to here all time has been given to a stage. */
  #markMs = NaN;
  #workedAtMarkMs = 0;
  #waits = 0;
  #lastWait: StageWatch;

  constructor(slowMs: number) {
    const entries = Object.entries(STAGE).map(([key, stage]) => [key, new StageWatch(stage, slowMs)]);
    this.stages = Object.fromEntries(entries) as Watches;
    this.byName = new Map(Object.values(this.stages).map((watch) => [watch.name, watch]));
    this.#lastWait = this.stages.idle;
  }

  get watches(): StageWatch[] {
    return [...this.byName.values(), ...this.parts.values()];
  }

  /** The thread has worked on `stage` since the last mark. */
  worked(stage: StageWatch, untilMs: number): void {
    const ms = untilMs - this.#markMs;
    if (!(ms > 0)) return;
    stage.wallMs += ms;
    this.#workedAtMarkMs = thread.workedMs += ms;
    this.#markMs = untilMs;
    this.runQueue.sample(untilMs);
  }

  /** A group begins to wait for `stage`. */
  suspend(stage: StageWatch): void {
    this.#waits++;
    this.#lastWait = stage;
  }

  /** A group's wait is over. Gives how long the thread had done nothing for any job, for the caller to charge. */
  resume(nowMs: number): number {
    this.#waits--;
    return this.#gapUntil(nowMs);
  }

  /** A group that had no episodes has some. */
  wake(nowMs: number): void {
    if (Number.isNaN(this.#markMs)) {
      this.#beganMs = this.#pointMs = this.#markMs = nowMs;
      this.runQueue.read(nowMs);
      const { ranMs, delayMs } = this.runQueue;
      Object.assign(this.#before, { ranMs, delayMs, collectingMs: this.collections.totalMs });
    }
    const gapMs = this.#gapUntil(nowMs);
    (this.#waits > 0 ? this.#lastWait : this.stages.idle).wallMs += gapMs;
  }

  seePart(name: string, ms: number): void {
    if (!this.parts.has(name) && this.parts.size < MAX_PARTS) {
      this.parts.set(name, new StageWatch(partName(name), Infinity));
    }
    this.parts.get(name)?.see(ms, 1);
  }

  seeBatch(batch: Batch, receivedMs: number): void {
    const { rows, evidence } = batch;
    this.batchRows.add(rows);
    this.#rows += rows;
    this.#requests++;
    this.#local = batch.local;
    if (!evidence) return;
    this.signal('inference.mainDelayShare', ...this.servers.add(batch, evidence, receivedMs));
    this.signal('inference.delayShare', ...evidence.delayed);
    this.signal('inference.loadingShare', Number(evidence.loading));
  }

  signal(name: Signal, sum: number, weight = 1): void {
    addRatio(this.#signals, name, sum, weight);
  }

  machine(place: Place): Readings {
    return place === 'inference' ? this.servers.machine : this.#machine.read(performance.now());
  }

  /** Makes sure that there will be a point, even if no step follows. */
  open(policy: string, episode: number, step: number): void {
    this.#first ??= { policy, episode, step };
  }

  /** A group has taken a step, the first of whose `count` environments is named. True when it ended a point. */
  stepped(policy: string, episode: number, step: number, count: number): boolean {
    const first = (this.#first ??= { policy, episode, step });
    if (first.policy !== policy) first.policy = '';
    this.#steps += count;
    const full =
      ++this.#groupSteps >= Math.max(2, this.#before.groupSteps * STEP_SHARE) ||
      this.#markMs - this.#pointMs >= Math.max(POINT_MS, (this.#markMs - this.#beganMs) * TIME_SHARE);
    if (full) this.#endPoint();
    return full;
  }

  takePoints(): Point[] {
    this.#endPoint();
    return this.#points.splice(0);
  }

  close(): void {
    this.runQueue.close();
    this.collections.close();
  }

  #gapUntil(nowMs: number): number {
    const gapMs = Math.max(0, nowMs - this.#markMs);
    const othersMs = Math.min(gapMs, thread.workedMs - this.#workedAtMarkMs);
    this.stages.wait.wallMs += othersMs;
    this.#workedAtMarkMs = thread.workedMs;
    this.#markMs += gapMs;
    this.runQueue.sample(nowMs);
    return gapMs - othersMs;
  }

  #endPoint(): void {
    if (!this.#first) return;
    const point: Point = {
      ...this.#first,
      startMs: performance.timeOrigin + this.#pointMs,
      endMs: performance.timeOrigin + this.#markMs,
      stepsBefore: this.#before.steps,
      steps: this.#steps,
      groupSteps: this.#groupSteps,
      wallMs: {},
      levels: {},
      means: {},
      signals: this.#signals,
    };
    for (const watch of this.watches) {
      const taken = watch.histogram.takeLevel();
      if (taken) [point.levels[watch.name], point.means[watch.name]] = [taken.level, taken.mean];
      if (watch.wallMs > 0) point.wallMs[watch.name as Stage] = watch.wallMs;
      watch.wallMs = 0;
    }
    this.#addSignals(this.#markMs - this.#pointMs);
    this.#points.push(point);
    this.#first = undefined;
    this.#signals = {};
    this.#pointMs = this.#markMs;
    this.#steps = this.#groupSteps = this.#rows = this.#requests = 0;
  }

  #addSignals(elapsedMs: number): void {
    const before = this.#before;
    const { ranMs, delayMs } = this.runQueue;
    const collectingMs = this.collections.totalMs;
    this.signal('groupSize', this.#steps, this.#groupSteps);
    if (this.#requests > 0) this.signal('batchRows', this.#rows, this.#requests);
    if (this.#local) this.signal('localPasses', 1);
    this.signal('worker.delayShare', delayMs - before.delayMs, delayMs - before.delayMs + ranMs - before.ranMs);
    this.signal('worker.gcShare', collectingMs - before.collectingMs, elapsedMs);
    for (const place of ['worker', 'inference'] as const) {
      for (const [name, value] of Object.entries(this.machine(place)) as [keyof Readings, number][]) {
        this.signal(`${place}.${name}`, value * elapsedMs, elapsedMs);
      }
    }
    const [steps, groupSteps] = [before.steps + this.#steps, before.groupSteps + this.#groupSteps];
    this.#before = { steps, groupSteps, ranMs, delayMs, collectingMs };
  }
}
