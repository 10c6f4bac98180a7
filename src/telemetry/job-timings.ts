/** Gathers the threads' timings of one start of a job, in a space that depends on neither its length nor its width. */
import { STAGE } from '../core/stages.js';
import {
  TIMINGS_FORMAT,
  type Point,
  type PolicyLoad,
  type SlowStepRecord,
  type ThreadTimings,
  type Timings,
} from '../core/timings.js';
import { isLoss } from './losses.js';
import { addTotals, emptyTotals, mergePoints, thinOut } from './points.js';
import { epochMs } from './span-tree.js';

/** This many threads have a series of their own, in which a change can be placed to the step. */
const OWN_SERIES = 8;
const POINTS = 160;
/** Workers beyond this many are added to the last. */
const MAX_WORKERS = 500;
const SLOWEST = { notable: 20, routine: 5, lost: 5 };
/** Warm-up is listed only where it is the environment's, and this long. */
const LONG_FIRST_RESET_MS = 100;
/** A worker's clock that is nearer than this is taken to be right, since reports take a while to come. */
const CLOCK_TOLERANCE_MS = 1000;
const ACTIVE_MS = 3000;

interface Report {
  worker: string;
  sentMs: number;
  slow: SlowStepRecord[];
  timings?: ThreadTimings;
}

interface WorkerTotals {
  /** When each thread last reported. */
  heardMs: Map<number, number>;
  clockAheadMs: number;
  total?: Point;
}

export class JobTimings {
  readonly #totals = emptyTotals();
  readonly #series = new Map<string, Timings['series'][number]>();
  readonly #workers = new Map<string, WorkerTotals>();
  #slowest: SlowStepRecord[] = [];
  #loads: PolicyLoad[] = [];
  #startMs = 0;

  /** The job begins to run. */
  begin(loads: PolicyLoad[]): void {
    this.#startMs = epochMs();
    this.#loads = loads.toSorted((a, b) => b.ms - a.ms).slice(0, SLOWEST.notable);
  }

  get activeThreads(): number {
    const heard = [...this.#workers.values()].flatMap(({ heardMs }) => [...heardMs.values()]);
    return heard.filter((ms) => ms > epochMs() - ACTIVE_MS).length;
  }

  add({ worker: given, sentMs, slow, timings }: Report): void {
    if (!timings?.points.length) return;
    const id = this.#workers.has(given) || this.#workers.size < MAX_WORKERS ? given : 'others';
    const aheadMs = Math.abs(sentMs - epochMs()) > CLOCK_TOLERANCE_MS ? sentMs - epochMs() : 0;
    const worker: WorkerTotals = this.#workers.get(id) ?? { heardMs: new Map(), clockAheadMs: aheadMs };
    this.#workers.set(id, worker);
    const zeroMs = this.#startMs + (id === given ? worker.clockAheadMs : aheadMs);
    const points = timings.points.map((one) => ({ ...one, startMs: one.startMs - zeroMs, endMs: one.endMs - zeroMs }));

    const all = mergePoints(points);
    worker.total = worker.total ? mergePoints([worker.total, all]) : all;
    worker.heardMs.set(timings.thread, epochMs());
    addTotals(this.#totals, timings);
    const key = `${given} ${timings.thread}`;
    if (this.#series.has(key) || this.#series.size < OWN_SERIES) this.#extend(key, given, points);
    else this.#extend('', undefined, [all]);
    this.#keepSlowest(slow.map((step) => ({ ...step, atMs: step.atMs - zeroMs })));
  }

  serialise(): string {
    const timings: Timings = {
      format: TIMINGS_FORMAT,
      ...this.#totals,
      series: [...this.#series.values()].map(({ worker, points }) => ({ worker, points: thinOut(points, POINTS) })),
      workers: [...this.#workers].map(([id, { heardMs, total }]) => ({ id, threads: heardMs.size, total: total! })),
      slowest: this.#slowest,
      loads: this.#loads,
    };
    // Four decimals keep a tenth of a microsecond, and halve the file.
    return JSON.stringify(timings, (_, value: unknown) =>
      typeof value === 'number' && Math.abs(value) > 0.1 ? Math.round(value * 1e4) / 1e4 : value,
    );
  }

  #extend(key: string, worker: string | undefined, points: Point[]): void {
    const series = this.#series.get(key) ?? { worker, points: [] };
    this.#series.set(key, series);
    if (series.points.push(...points) > 2 * POINTS) series.points = thinOut(series.points, POINTS);
  }

  #keepSlowest(more: SlowStepRecord[]): void {
    const left = { ...SLOWEST };
    this.#slowest = [...this.#slowest, ...more]
      .sort((a, b) => b.ms - a.ms)
      // The requests of one slow batch have the very same duration, and the first stands for all.
      .filter(({ ms }, index, all) => ms !== all[index - 1]?.ms)
      .filter(
        ({ cause, stage, ms }) => cause.kind !== 'warm-up' || (stage === STAGE.reset && ms >= LONG_FIRST_RESET_MS),
      )
      .filter(({ routine, cause }) => left[isLoss(cause) ? 'lost' : routine ? 'routine' : 'notable']-- > 0);
  }
}
