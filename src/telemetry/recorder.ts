/** The flight recorder: sees the duration of every stage of every step, and keeps the few that deserve spans. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Directive } from '../core/stages.js';
import type { Totals } from '../core/timings.js';
import { blameOf, type Witnesses } from './blame.js';
import { countOf } from './histogram.js';
import { Meter } from './meter.js';
import { addRatio } from './points.js';
import type { Delivery, KeptStep, StepRecord } from './records.js';
import { EXAMINED_PER_WINDOW } from './stage-watch.js';

export interface RecorderOptions {
  mode: 'slow' | 'all';
  slowMs?: number;
  /** The thread's number in its worker. */
  thread: number;
  /** The loop waits for it only while every step is kept. */
  deliver(delivery: Delivery): Promise<void>;
}

const WINDOW_MS = 1000;
const STEPS_PER_DELIVERY = 128;
/** Routine stalls below this come by the hundred on a busy machine. They are counted, and one a window is kept. */
const MINOR_MS = 20;

/** One job's recorder on one thread. */
export class FlightRecorder {
  readonly keepsAll: boolean;
  readonly meter: Meter;
  /** True until this window has its baseline step. */
  wantsBaseline = true;
  readonly #timer = setInterval(() => void this.endWindow(), WINDOW_MS);
  readonly #policies = new Set<string>();
  #capture: (Directive & { untilMs: number }) | undefined;
  /** Failed and baseline steps, which wait for the window's end in case they were also slow. */
  #sampled: KeptStep[] = [];
  #lost: KeptStep[] = [];
  #traced: KeptStep[] = [];
  #delivered: Promise<unknown> = Promise.resolve();

  constructor(private readonly options: RecorderOptions) {
    this.keepsAll = options.mode === 'all';
    this.meter = new Meter(options.slowMs ?? Infinity);
  }

  /** The scheduler's latest, which it repeats. */
  set directive(directive: Directive) {
    if (directive.id === this.#capture?.id) return;
    this.#capture = { ...directive, untilMs: performance.now() + directive.forMs };
    setTimeout(() => void this.#sendTraced(), directive.forMs).unref();
  }

  /** Whether steps that end now are kept whatever their times. */
  tracing(nowMs: number): boolean {
    return this.keepsAll || (this.#capture !== undefined && this.#capture.steps > 0 && nowMs < this.#capture.untilMs);
  }

  /** Whether this episode's step is among them. */
  traces(episode: number): boolean {
    return this.keepsAll || (this.#capture!.steps > 0 && (this.#capture!.episode ?? episode) === episode);
  }

  trace(record: StepRecord): void {
    if (!this.keepsAll) this.#capture!.steps--;
    this.#traced.push({ ...record, reason: this.keepsAll ? 'all' : 'requested' });
  }

  /** Keeps a step whose caller has sampled its trace. */
  follow(record: StepRecord): void {
    this.#traced.push({ ...record, reason: 'caller' });
  }

  keep(reason: 'failed' | 'baseline', record: StepRecord): void {
    if (reason === 'baseline') this.wantsBaseline = false;
    if (!record.traced && this.#sampled.length <= EXAMINED_PER_WINDOW) this.#sampled.push({ ...record, reason });
  }

  /** Keeps a step whose call never returned. */
  lose(step: KeptStep): void {
    this.#lost.push(step);
    this.meter.open(step.policy, step.episode, step.step);
  }

  /** A policy's steps are not outliers for being slower than the last one's. */
  notePolicy(name: string): void {
    if (this.#policies.has(name)) return;
    if (this.#policies.add(name).size > 1) void this.flush();
    for (const watch of this.meter.watches) watch.forget();
  }

  /** What the loop must wait for before its next step, so that keeping all slows the run rather than grow or drop. */
  backpressure(): Promise<unknown> | undefined {
    if (this.#traced.length < STEPS_PER_DELIVERY) return undefined;
    const earlier = this.#delivered;
    void this.#sendTraced();
    return earlier;
  }

  /** `flush`, after the turn of the event loop in which the last collections of garbage are reported. */
  async endWindow(): Promise<void> {
    await nextTurn();
    await this.flush();
  }

  /** Ends the window. Resolves when all that was kept so far has been delivered. */
  flush(): Promise<unknown> {
    const points = this.meter.takePoints();
    if (points.length === 0) return this.#sendTraced();
    const totals: Totals = { durations: {}, batchRows: this.meter.batchRows.take(), stalls: {} };
    // A step kept for several reasons has one trace: that of its slowest stage, which is set last.
    const unique = new Map<string, KeptStep>();
    const lost = this.#lost.splice(0);
    for (const { blame } of lost) addRatio(totals.stalls, blame!.cause.kind, blame!.ms);
    for (const step of [...this.#sampled.splice(0), ...this.#judge(totals), ...lost.slice(0, EXAMINED_PER_WINDOW)]) {
      unique.set(`${step.ticket} ${step.episode} ${step.attempt} ${step.step}`, step);
    }
    this.wantsBaseline = true;
    const timings = { ...totals, thread: this.options.thread, points };
    return this.#sendTraced([{ steps: [...unique.values()], timings }]);
  }

  close(): void {
    clearInterval(this.#timer);
    this.meter.close();
  }

  /** Fills in the window's totals, and gives the slow steps that are worth a trace, the slowest last. */
  #judge(totals: Totals): KeptStep[] {
    const { meter } = this;
    const drained = meter.watches.map((watch) => ({ watch, ...watch.drain() }));
    const witnesses: Witnesses = {
      collections: meter.collections,
      servers: meter.servers,
      machine: (place) => meter.machine(place),
      usualPartMs: (name) => meter.parts.get(name)?.usualMs ?? 0,
    };
    const steps = drained.flatMap(({ watch, durations, slow }) => {
      if (countOf(durations) > 0) totals.durations[watch.name] = durations;
      return slow.map((suspect) => ({ record: suspect.record, blame: blameOf(suspect, watch, witnesses) }));
    });
    steps.sort((a, b) => a.blame.ms - b.blame.ms);
    for (const { blame } of steps) addRatio(totals.stalls, blame.cause.kind, Math.max(0, blame.ms - blame.usualMs));
    const minorMs = Math.min(MINOR_MS, this.options.slowMs ?? Infinity);
    const minor = new Set(steps.filter(({ blame }) => blame.routine && blame.ms <= minorMs).slice(0, -1));
    return steps.flatMap((step) => (minor.has(step) ? [] : { ...step.record, reason: 'slow', blame: step.blame }));
  }

  #sendTraced(more: Delivery[] = []): Promise<unknown> {
    const byTicket = new Map<number, KeptStep[]>();
    for (const step of this.#traced.splice(0)) {
      if (!byTicket.has(step.ticket)) byTicket.set(step.ticket, []);
      byTicket.get(step.ticket)!.push(step);
    }
    const deliveries = [this.#delivered];
    for (const [ticket, steps] of byTicket) {
      while (steps.length > 0) {
        deliveries.push(this.options.deliver({ ticket, steps: steps.splice(0, STEPS_PER_DELIVERY) }));
      }
    }
    for (const delivery of more) deliveries.push(this.options.deliver(delivery));
    return (this.#delivered = Promise.all(deliveries).then(() => undefined));
  }
}
