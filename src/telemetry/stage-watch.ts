import type { SlotList } from '../core/columns.js';
import type { Distribution, Place } from '../core/timings.js';
import { addDistribution, countOf, emptyDistribution, Histogram, quantileOf } from './histogram.js';
import type { StepRecord } from './records.js';

/** In each window a thread examines at most this many of the slowest steps of each stage. */
export const EXAMINED_PER_WINDOW = 24;
/** An outlier takes this many times its stage's median, and at least the margin longer. */
const OUTLIER_FACTOR = 4;
const OUTLIER_MARGIN_MS = 2;
/** A call is described if it takes this share of the last threshold, in case the next one is lower. */
const SUSPECT_SHARE = 0.8;
/** A median is of the last few windows, or of about this many calls where those hold fewer. */
const CALLS_REMEMBERED = 32;

/** A call that may turn out to have been slow, with what was known when it ended. */
export interface Suspect {
  ms: number;
  /** By `performance.now()`. */
  startMs: number;
  /** The rows or environments that it worked on. */
  size: number;
  /** Where it ran. */
  place: Place;
  /** Spent waiting for a core. */
  delayMs: number;
  /** Whether it was its group's first. */
  first: boolean;
  record: StepRecord;
}

/** One stage on one thread: its share of the wall time, its calls' durations, and the slowest of them in this window. */
export class StageWatch {
  /** Since the last point. */
  wallMs = 0;
  readonly histogram = new Histogram();
  /** As of the last window's end. */
  usualMs = 0;
  usualSize = 1;
  thresholdMs = 0;
  #recent = emptyDistribution();
  #recentSizes = 0;
  #sizes = 0;
  #suspects: Suspect[] = [];
  #floorMs: number;
  /** Once the window is full, what the last suspect to be dropped had taken besides its wait for a core. */
  #leastMs = -Infinity;

  constructor(
    readonly name: string,
    private readonly slowMs: number,
  ) {
    this.#floorMs = Math.min(slowMs, OUTLIER_MARGIN_MS);
  }

  /** Counts a call. True when it should be offered. */
  see(ms: number, size: number): boolean {
    this.histogram.add(ms);
    this.#sizes += size;
    return ms > this.#floorMs;
  }

  /** Counts the listed slots' calls. True when any should be offered. */
  seeEach(list: SlotList, startMs: Float64Array, endMs: Float64Array): boolean {
    this.#sizes += list.count;
    return this.histogram.addEach(list, startMs, endMs) > this.#floorMs;
  }

  /** Whether `offer` would hold on to such a call, which is asked first since describing one costs far more. */
  wants(ms: number, delayMs: number): boolean {
    return ms > this.#floorMs && ms - delayMs > this.#leastMs;
  }

  /** Waiting for a core does not count here, so that a busy machine's stalls crowd out no other. */
  offer(suspect: Suspect): void {
    if (this.#suspects.push(suspect) <= EXAMINED_PER_WINDOW) return;
    this.#suspects.sort((a, b) => b.ms - b.delayMs - (a.ms - a.delayMs));
    const { ms, delayMs } = this.#suspects.pop()!;
    this.#leastMs = ms - delayMs;
    this.#floorMs = Math.max(this.#floorMs, this.#leastMs);
  }

  /** Judges at the window's end, when the median is known, so that even a run's first step can be an outlier. */
  drain(): { durations: Distribution; slow: Suspect[] } {
    const durations = this.histogram.take();
    const calls = countOf(durations);
    if (calls === 0) return { durations, slow: [] };
    const kept = Math.max(0.5, 1 - calls / CALLS_REMEMBERED);
    this.#recent = addDistribution(addDistribution(emptyDistribution(), this.#recent, kept), durations);
    this.#recentSizes = this.#recentSizes * kept + this.#sizes;
    this.#sizes = 0;
    this.usualSize = this.#recentSizes / countOf(this.#recent);
    this.usualMs = quantileOf(this.#recent, 0.5);
    this.thresholdMs = Math.max(this.usualMs * OUTLIER_FACTOR, this.usualMs + OUTLIER_MARGIN_MS);
    const slow = this.#suspects.filter(({ ms }) => ms > Math.min(this.slowMs, this.thresholdMs));
    this.#suspects = [];
    this.#leastMs = -Infinity;
    this.#floorMs = Math.min(this.slowMs, Math.max(OUTLIER_MARGIN_MS, this.thresholdMs * SUSPECT_SHARE));
    return { durations, slow };
  }

  /** What was usual no longer holds. */
  forget(): void {
    this.#recent = emptyDistribution();
    this.#recentSizes = 0;
    this.#floorMs = Math.min(this.slowMs, OUTLIER_MARGIN_MS);
  }
}
