/** What a forward pass looks like to those who ask for one. */
import type { Tensor, TensorSpec } from './tensors.js';
import type { BatchEvidence } from './timings.js';

/** Where forward passes run: on the thread that steps, or on a server that all threads share. */
export type Placement = 'local' | 'shared';

/** No GPU answers sooner than this, and no server. A model whose pass is quicker is never tried anywhere else. */
export const SMALL_PASS_MS = 0.1;
/** A pass that takes this long has hung, wherever it runs. */
export const PASS_TIMEOUT_MS = 300_000;

/** Whether a job's `device` lets its passes run on the CPU, as local ones must. */
export function allowsCpu(device: string): boolean {
  return device === 'auto' || device === 'cpu';
}

/** A part of some work, timed from that work's start. */
export interface Timing {
  name: string;
  startMs: number;
  durationMs: number;
}

/** A policy that is ready to run. `D` is what the policy layer read from its file. */
export interface ServedPolicy<D> {
  hash: string;
  description: D;
  /** The device really used: never `auto`. */
  device: string;
  /** `free`: any rows share a pass. `padded`: the same, in sizes rounded up. `single`: a pass for each row. */
  batching: 'free' | 'padded' | 'single';
  /** Whether a row's outputs are the same, bit for bit, in any batch, but for those that the graph draws at random. */
  reproducible: boolean;
  /** What a user should be told, such as why the policy is served a row at a time. */
  notes: string[];
  /** What one more row adds to a forward pass on one lane, as measured in warm-up. */
  rowMs: number;
  /** The parts of loading (fetch, read, create, verify, warm-up). Empty when it was already loaded. */
  load: Timing[];
  /** By `performance.now()`, where those parts were done before this was asked for. */
  loadedAhead?: { startMs: number; durationMs: number };
}

/** The forward pass that a request's rows went through. Durations are the server's, so no clocks need agree. */
export interface Batch {
  /** Unique across servers and their restarts. */
  id: string;
  /** Of all its requests, without padding. */
  rows: number;
  device: string;
  /** From the request's arrival to the start of the pass. */
  queueMs: number;
  /** Until the outputs were in main memory. */
  forwardMs: number;
  /** Whether the pass ran on the thread that asked for it. */
  local?: boolean;
  /** Left out of most replies when passes are very short. */
  evidence?: BatchEvidence;
}

export interface Reply {
  outputs: readonly Tensor[];
  batch: Batch;
  /** `performance.now()` when the reply was read. */
  receivedMs: number;
  /** Lets later messages use the memory of `outputs`, and of the request. At most once. */
  release(): void;
}

/** A request is filled in place, every value of it, and sent once. */
export interface Request {
  readonly inputs: readonly Tensor[];
  /**
   * A local pass usually answers at once. A shared one is sent again if its server is lost. Either fails when the model
   * fails on it, or no server comes back in time.
   */
  send(): Reply | Promise<Reply>;
}

export interface Inference<D> {
  /** @throws InputError when the policy cannot be loaded, or the device is missing. */
  load(hash: string, device: string): Promise<ServedPolicy<D>>;
  /** `inputs` have shapes that leave the row axis out. */
  request(policy: ServedPolicy<D>, rows: number, inputs: readonly TensorSpec[], outputs: readonly string[]): Request;
}
