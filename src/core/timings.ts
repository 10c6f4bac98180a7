/** What is recorded of all steps, on its way from the threads to `timings/*.json`. Nearly all of it merges by adding. */
import type { Stage } from './stages.js';

export const TIMINGS_FORMAT = 1;

/** Why something was slow. Each is given only on evidence that was recorded at the time. */
export const CAUSES = [
  'garbage-collection',
  'cpu-contention',
  'cpu-throttling',
  'gpu-throttling',
  'memory-growth',
  'policy-load',
  'larger-batch',
  'layout-conversion',
  'queueing',
  'environment-part',
  'warm-up',
  'timeout',
  'crash',
  'unknown',
] as const;

export type CauseKind = (typeof CAUSES)[number];

export interface Cause {
  kind: CauseKind;
  /** What was measured, as a phrase. */
  evidence: string;
}

/** What a process can read of itself and its machine. Whatever the machine does not offer is left out. */
export interface Readings {
  memoryBytes?: number;
  /** The share of recent scheduling periods in which the control group used up its CPU quota. */
  throttledShare?: number;
  cpuMhz?: number;
  gpuMhz?: number;
  gpuCelsius?: number;
  /** 1 while the GPU's clock is held down for that reason, else 0. */
  gpuHeatLimited?: number;
  gpuPowerLimited?: number;
}

/** The processes that a step passes through. A host is on its worker's machine. */
export type Place = 'worker' | 'host' | 'inference';

export type Signal =
  | `${Place}.${keyof Readings}`
  /** The share of its running time that the thread, the host or a pass spent waiting for a core. */
  | `${Place}.delayShare`
  | 'worker.gcShare'
  | 'inference.mainDelayShare'
  | 'inference.loadingShare'
  | 'groupSize'
  | 'batchRows'
  /** 1 where forward passes ran on the thread itself. */
  | 'localPasses'
  /** 1 where packing observations reorders their axes. */
  | 'convertsLayout';

/** A mean, as a sum and what it is to be divided by. */
export type Ratio = [sum: number, weight: number];

/** What the server saw around a pass. */
export interface BatchEvidence {
  /** How long the pass was ready to run but had no core. */
  delayMs: number;
  /** The same for all its lane's passes since the last evidence, and how long they took. */
  delayed: Ratio;
  /** How long before this pass its lane ended the one before. A longer queue was spent behind that one. */
  freeMs: number;
  /** Whether its lane loaded a policy just before. */
  loading: boolean;
  /** How long the server's main thread, which every request passes through, has run and waited for a core in all. */
  main: { ranMs: number; delayMs: number };
  machine: Readings;
}

/** A stretch of one thread's time. */
export interface Point {
  startMs: number;
  endMs: number;
  /** Empty when several played. */
  policy: string;
  /** Its first step, and how many the thread had taken before. */
  episode: number;
  step: number;
  stepsBefore: number;
  steps: number;
  groupSteps: number;
  /** Adds up to the stretch. */
  wallMs: Partial<Record<Stage, number>>;
  /** By stage or part: the mean logarithm of a call's milliseconds, which a rare stall hardly moves. */
  levels: Record<string, Ratio>;
  /** The same calls' plain mean, which frequent stalls do move. */
  means: Record<string, Ratio>;
  signals: Partial<Record<Signal, Ratio>>;
}

/** Counts by the buckets of telemetry/histogram.ts. */
export interface Distribution {
  counts: Record<string, number>;
  sum: number;
  max: number;
}

export interface Totals {
  /** By stage or part. */
  durations: Record<string, Distribution>;
  batchRows: Distribution;
  /** The milliseconds that slow steps lost, and their number. */
  stalls: Partial<Record<CauseKind, Ratio>>;
}

/** What one thread measured since its last report. */
export interface ThreadTimings extends Totals {
  thread: number;
  points: Point[];
}

/** A span with its times in milliseconds from the start of its trace. */
export interface PlainSpan {
  name: string;
  startMs: number;
  endMs: number;
  attributes?: Record<string, string | number | undefined>;
  error?: string;
  children?: PlainSpan[];
}

export interface SlowStepRecord {
  policy: string;
  episode: number;
  seed: number;
  step: number;
  worker: string;
  atMs: number;
  stage: Stage;
  ms: number;
  /** The stage's median at the time. */
  usualMs: number;
  cause: Cause;
  /** Whether it is the kind of stall that every busy machine has. */
  routine: boolean;
  traceId: string;
  trace: PlainSpan;
}

export interface PolicyLoad {
  policy: string;
  ms: number;
  parts: { name: string; ms: number }[];
}

/** One start of a job. Times count from when it began to run. */
export interface Timings extends Totals {
  format: typeof TIMINGS_FORMAT;
  /** The first few threads have a series each. The rest share one, which has no worker. */
  series: { worker?: string; points: Point[] }[];
  workers: { id: string; threads: number; total: Point }[];
  slowest: SlowStepRecord[];
  loads: PolicyLoad[];
}
