/** What the main thread asks of a lane, and what comes back. */
import type { ErrorData } from '../core/errors.js';
import type { ServedPolicy, Timing } from '../core/inference.js';
import type { PolicyDescription } from '../policy/model.js';
import type { Unsent } from './outlet.js';

/** How a policy's rows go through passes. The first lane finds it out, and the others are told. */
export interface Plan extends Pick<ServedPolicy<unknown>, 'batching' | 'reproducible' | 'notes' | 'rowMs'> {
  /** The most rows in one pass. */
  passRows: number;
  /** A pass of one row, as measured in warm-up. */
  oneRowMs: number;
  /** Whether its outputs differ from the CPU's by more than rounding. Such a device is used only when it is named. */
  imprecise?: boolean;
  /** The threads that share a pass. */
  threads: number;
  /** Of a row of each output, once measured. */
  shapes?: (readonly number[])[];
}

export interface LoadOrder {
  key: string;
  hash: string;
  dir: string;
  /** Of the files in `dir`. */
  bytes: number;
  /** With its number, if it has one: `cuda:1`. */
  device: string;
  /** The most threads that a pass may use. */
  threads: number;
  cacheDir: string | undefined;
  /** From an earlier load. It is used only if the graph proves to be the same, whatever its weights. */
  known?: Pick<Loaded, 'plan' | 'structure'>;
}

export interface Loaded {
  description: PolicyDescription;
  plan: Plan;
  /** A digest of the graph without its weights. */
  structure: string;
  /** Timed on `clockMs`. */
  timings: Timing[];
  /** For the server's log. */
  warnings: string[];
}

/** A route's heading, then the frames of requests that are alike in all but their rows. */
export type BatchOrder = Uint8Array<ArrayBuffer>[];

export interface BatchResult {
  /** A whole frame or message for each request. */
  answers: Uint8Array<ArrayBuffer>[];
  /** What was learnt about the policy in this batch. */
  notes: string[];
}

/** It has no answers where the lane has sent them itself. */
export interface BatchEnd extends BatchResult {
  endMs: number;
}

/** What a lane's thread starts with. */
export interface LaneData {
  serverId: string;
  /** The thread adds 1 on entering a pass and on leaving it. */
  passes: Int32Array;
  mailbox: SharedArrayBuffer;
  /** Whose turn it is to write to each socket. */
  turns: Int32Array;
}

export interface LaneCalls {
  /** Throws unless a model can run on the device. */
  check: { order: string; result: void };
  load: { order: LoadOrder; result: Loaded };
  forward: { order: BatchOrder; result: BatchEnd };
  release: { order: string; result: void };
  close: { order: undefined; result: void };
}

export type LaneCall = { [N in keyof LaneCalls]: { name: N; order: LaneCalls[N]['order'] } }[keyof LaneCalls];
/** `device` is one that the call has shown to work, or to run nothing at all. With null, see the mailbox. */
export type LaneAnswer =
  null | Unsent | (({ result: unknown } | { error: ErrorData }) & { device: string | undefined });

/** Milliseconds on a clock that all threads share. */
export function clockMs(): number {
  const [seconds, nanos] = process.hrtime();
  return seconds * 1e3 + nanos / 1e6;
}

/** Runs `work`, and adds how long it took to `timings`. */
export async function timed<T>(timings: Timing[], name: string, work: () => Promise<T> | T): Promise<T> {
  const startMs = clockMs();
  const result = await work();
  timings.push({ name, startMs, durationMs: clockMs() - startMs });
  return result;
}
