/** What `stepwell explain --json` gives. Times in seconds count from the run's first episode, over all its starts. */
import type { Stage } from '../../core/stages.js';
import type { Cause, CauseKind, PolicyLoad, SlowStepRecord } from '../../core/timings.js';

export interface Explanation {
  id: string;
  status: 'running' | 'completed' | 'failed' | 'cancelled';
  /** The answer in a line or two, as a run ends with it. */
  verdict: string[];
  /** Null where there is nothing to judge by: no timings, too short a run, or no episode that did not fail. */
  limit: Limit | null;
  seconds: number;
  /** Environment steps, those of abandoned attempts included. */
  steps: number;
  /** The wall time of all the threads that stepped environments. `stages` adds up to it. */
  threadSeconds: number;
  /** Seconds by stage, largest first. A stage is named as its span is, and does not include those below it. */
  stages: Partial<Record<Stage, number>>;
  /** How long one call took, over all of them. A part that an environment timed is named `env.step.NAME`. */
  durations: Record<string, Durations>;
  /** Null for a run with no forward pass. */
  batches: Batches | null;
  /** Slowest first. */
  slowest: SlowStep[];
  /** The slow steps that were examined, kept or not, by cause, with the time that they lost. */
  stalls: { cause: CauseKind; count: number; seconds: number }[];
  /** In order of onset. */
  changes: Change[];
  workers: WorkerAccount[];
  loads: PolicyLoad[];
  timeline: Timeline;
}

/** What holds throughput back. */
export interface Limit {
  stage: Stage;
  /** Of `threadSeconds`, from 0 to 1. */
  share: number;
  text: string;
  /** What to change, most promising first. */
  advice: string[];
}

export interface Durations {
  count: number;
  meanMs: number;
  p50Ms: number;
  p90Ms: number;
  p99Ms: number;
  maxMs: number;
}

/** The rows of the forward passes that the run's requests went through, counted once for each request. */
export interface Batches {
  requests: number;
  meanRows: number;
  p50Rows: number;
  maxRows: number;
  /** By powers of two. Both ends are included. */
  histogram: { fromRows: number; toRows: number; requests: number }[];
}

export interface SlowStep extends Omit<SlowStepRecord, 'atMs'> {
  atSeconds: number;
  /** The trace in Jaeger, which has it if the run had a collector or was sent to one. */
  url: string;
}

/** A stage that became slower and stayed so. */
export interface Change {
  stage: Stage;
  kind: 'jump' | 'drift';
  /** `mean` when some calls became much slower and the typical one did not. Its onset is then less exact. */
  measure: 'typical' | 'mean';
  /** The first slower step. `stepsBefore` counts the steps that its thread had taken, over all episodes. */
  onset: { seconds: number; episode: number; step: number; stepsBefore: number };
  /** Set if it went back to normal. */
  untilSeconds?: number;
  /** A call before and after, and their ratio. */
  beforeMs: number;
  afterMs: number;
  factor: number;
  cause: Cause;
  workers: string[];
  text: string;
}

export interface WorkerAccount {
  id: string;
  threads: number;
  steps: number;
  /** For one thread, while it had episodes of this job to play. */
  stepsPerThreadSecond: number;
  /** Set when it was much slower than the others. */
  straggler?: { factor: number; stage: Stage; cause: Cause; text: string };
}

/** Columns of equal length, as a chart takes them. A value is null where nothing was measured. */
export interface Timeline {
  /** The middle of each interval. */
  seconds: number[];
  stepsPerSecond: number[];
  /** A typical call of each stage, and of each part that an environment timed. */
  stageMs: Record<string, (number | null)[]>;
  /** Each stage's share of the threads' time. */
  stageShare: Partial<Record<Stage, (number | null)[]>>;
  /** Those of core/timings.ts's `Signal` that were recorded. */
  signals: Record<string, (number | null)[]>;
}
