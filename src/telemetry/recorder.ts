/** The flight recorder: sees the duration of every stage of every step, and keeps the few that deserve spans. */
import type { Batch } from '../core/inference.js';
import type { Directive, Stage } from '../core/stages.js';
import { Histogram } from './histogram.js';

/** Milliseconds since the epoch, with fractions. */
export interface Interval {
  startMs: number;
  endMs: number;
}

/** All that is needed to build one step's trace, later and on another thread. */
export interface StepRecord {
  ticket: number;
  policy: string;
  episode: number;
  seed: number;
  step: number;
  attempt: number;
  groupSize: number;
  /** Of an episode's first step only. */
  reset?: Interval;
  pack: Interval;
  requests: (Interval & { hash: string; batch: Batch })[];
  sample: Interval;
  env: Interval;
  error?: string;
}

export interface KeptStep extends StepRecord {
  reason: 'slow' | 'failed' | 'baseline' | 'all';
  /** The stage that was slow, and how long it took. */
  blame?: { stage: Stage; ms: number };
}

/** What a thread hands to its worker. */
export interface Delivery {
  /** The shard that the steps belong to. */
  ticket?: number;
  steps: KeptStep[];
}

export interface RecorderOptions {
  mode: 'slow' | 'all';
  slowMs?: number;
  /** The loop waits for it only in `all` mode. */
  deliver(delivery: Delivery): Promise<void>;
}

const WINDOW_MS = 1000;
/** In each window a thread keeps at most this many of the slowest steps of each stage, and as many that failed. */
const KEPT_PER_WINDOW = 24;
/** An outlier takes this many times its stage's median, and at least the margin longer. */
const OUTLIER_FACTOR = 4;
const OUTLIER_MARGIN_MS = 2;
const STEPS_PER_DELIVERY = 128;

/** One stage's durations, and its slowest steps in this window. */
export class StageWatch {
  readonly #histogram = new Histogram();
  #slowest: { ms: number; record: StepRecord }[] = [];
  #floorMs = 0;

  constructor(
    private readonly stage: Stage,
    private readonly slowMs: number,
  ) {
    this.drain();
  }

  /** Counts a duration. True when its step should be offered. */
  see(ms: number): boolean {
    this.#histogram.add(ms);
    return ms > this.#floorMs;
  }

  offer(ms: number, record: StepRecord): void {
    this.#slowest.push({ ms, record });
    if (this.#slowest.length <= KEPT_PER_WINDOW) return;
    this.#slowest.sort((a, b) => b.ms - a.ms);
    this.#floorMs = this.#slowest.pop()!.ms;
  }

  /** Judges at the window's end, when the median is known, so that even a run's first step can be an outlier. */
  drain(): KeptStep[] {
    const median = this.#histogram.quantile(0.5);
    const thresholdMs = Math.min(this.slowMs, Math.max(median * OUTLIER_FACTOR, median + OUTLIER_MARGIN_MS));
    const slow = this.#slowest.filter(({ ms }) => ms > thresholdMs);
    this.#slowest = [];
    this.#floorMs = Math.min(this.slowMs, OUTLIER_MARGIN_MS);
    return slow.map(({ ms, record }) => ({ ...record, reason: 'slow', blame: { stage: this.stage, ms } }));
  }
}

/** One job's recorder on one thread. */
export class FlightRecorder {
  readonly keepsAll: boolean;
  /** True until this window has its baseline step. */
  wantsBaseline = true;
  /** The scheduler's latest. */
  directive: Directive | undefined;
  readonly #watches = new Map<Stage, StageWatch>();
  readonly #timer = setInterval(() => void this.flush(), WINDOW_MS);
  #kept: KeptStep[] = [];
  #delivered: Promise<unknown> = Promise.resolve();

  constructor(private readonly options: RecorderOptions) {
    this.keepsAll = options.mode === 'all';
  }

  watch(stage: Stage): StageWatch {
    const watch = this.#watches.get(stage) ?? new StageWatch(stage, this.options.slowMs ?? Infinity);
    this.#watches.set(stage, watch);
    return watch;
  }

  keep(reason: 'failed' | 'baseline' | 'all', record: StepRecord): void {
    if (reason === 'baseline') this.wantsBaseline = false;
    if (reason !== 'failed' || this.#kept.length < KEPT_PER_WINDOW) this.#kept.push({ ...record, reason });
  }

  /** What the loop must wait for before its next step, so that `all` slows the run rather than grow or drop. */
  backpressure(): Promise<unknown> | undefined {
    if (this.#kept.length < STEPS_PER_DELIVERY) return undefined;
    const earlier = this.#delivered;
    void this.flush();
    return earlier;
  }

  /** Ends the window. Resolves when all that was kept so far has been delivered. */
  flush(): Promise<unknown> {
    const slow = [...this.#watches.values()].flatMap((watch) => watch.drain());
    slow.sort((a, b) => a.blame!.ms - b.blame!.ms);
    // A step kept for several reasons has one trace: that of its slowest stage, which is set last.
    const byTicket = new Map<number, Map<string, KeptStep>>();
    for (const step of [...this.#kept, ...slow]) {
      const steps = byTicket.get(step.ticket) ?? new Map<string, KeptStep>();
      byTicket.set(step.ticket, steps.set(`${step.episode} ${step.attempt} ${step.step}`, step));
    }
    this.#kept = [];
    this.wantsBaseline = true;

    const deliveries = [this.#delivered];
    for (const [ticket, unique] of byTicket) {
      const steps = [...unique.values()];
      while (steps.length > 0)
        deliveries.push(this.options.deliver({ ticket, steps: steps.splice(0, STEPS_PER_DELIVERY) }));
    }
    return (this.#delivered = Promise.all(deliveries).then(() => undefined));
  }

  close(): void {
    clearInterval(this.#timer);
  }
}
