/** What a thread hands to its worker. */
import type { Call } from '../core/call.js';
import type { Batch } from '../core/inference.js';
import { STAGE, type Stage } from '../core/stages.js';
import type { Cause, ThreadTimings } from '../core/timings.js';

/** Milliseconds since the epoch, with fractions. */
export interface Interval {
  startMs: number;
  endMs: number;
}

/** The milliseconds that an environment says its parts took, by name. */
export type Parts = Readonly<Record<string, number>>;

/** Further names are passed over, so that an environment that makes names up cannot make the totals grow. */
export const MAX_PARTS = 16;

export const partName = (name: string): string => `${STAGE.env}.${name.slice(0, 100)}`;

/** All that is needed to build one step's trace, later and on another thread. */
export interface StepRecord {
  ticket: number;
  policy: string;
  episode: number;
  seed: number;
  step: number;
  attempt: number;
  /** This and the stages are missing from a step that never got so far, or whose thread died with what it knew. */
  groupSize?: number;
  /** Of an episode's first step only. */
  reset?: Interval;
  pack?: Interval;
  requests: (Interval & { hash: string; batch: Batch })[];
  sample?: Interval;
  env?: Interval;
  parts?: Parts;
  /** Of a step that a simulator asked for. Its times count from the epoch too. */
  call?: Call;
  error?: string;
  /** Whether it is kept whatever its times, as every step is just now. */
  traced?: boolean;
}

export interface Blame {
  stage: Stage;
  ms: number;
  usualMs: number;
  cause: Cause;
  routine: boolean;
}

export interface KeptStep extends StepRecord {
  reason: 'slow' | 'failed' | 'baseline' | 'all' | 'requested' | 'caller';
  blame?: Blame;
}

export interface Delivery {
  /** The shard that the steps belong to, under `--trace all`. */
  ticket?: number;
  steps: KeptStep[];
  timings?: ThreadTimings;
}
