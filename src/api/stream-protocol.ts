/**
 * The messages of a training stream. The scheduler stands between the learner and the leases, the threads that hold
 * its environments. Each has a connection of its own, upgraded from HTTP, so none of this touches Redis.
 *
 *   learner ──open, next, weights──▶ scheduler ──begin, grant, prepare, switch, retire──▶ lease
 *           ◀─opened, fragment, published─     ◀───hello, piece, prepared, switched──────
 *
 * Fragments are numbered by round. Asking for round r grants the leases all rounds up to r + maxLag.
 */
import type { ErrorData } from '../core/errors.js';
import type { PolicyRef } from '../core/job.js';
import type { TensorSpec } from '../core/tensors.js';

export const UPGRADE_PROTOCOL = 'stepwell';
export const WAITING_MS = 1000;

/** Spaces as JSON, with "inf" and "-inf" for infinite bounds. */
export interface SeatSpec {
  name: string;
  observationSpace: unknown;
  actionSpace: unknown;
}

/** A tensor of a piece or a fragment is named `SEAT/COLUMN`, where SEAT is an index. Its column says how it is laid out. */
export function layoutOf(name: string): 'steps' | 'start' | 'list' {
  if (/^\d+\/(final_|episode_)/.test(name)) return 'list';
  return /^\d+\/state\./.test(name) ? 'start' : 'steps';
}

/** Something that cut episodes short, in the environments `firstEnv` to `firstEnv + envs - 1`. */
export interface Incident {
  firstEnv: number;
  envs: number;
  message: string;
}

export type FromLearner =
  | { type: 'open'; wire: number; settings: unknown; policy: PolicyRef }
  | { type: 'next' }
  /** The tensors are parameters, by their names in the graph. */
  | { type: 'weights' }
  /** The tensors are the bytes of an ONNX file and then of those beside it, by file name. */
  | { type: 'model' }
  /** A training step has just ended, after `ms`. */
  | { type: 'trained'; ms: number };

export type ToLearner =
  | { type: 'opened'; id: string; multiAgent: boolean; seats: SeatSpec[]; parameters: TensorSpec[]; notes: string[] }
  | { type: 'fragment'; round: number; traceparent: string; lost: Incident[]; failures: Incident[] }
  /** One of these two answers each `weights` or `model`, in order. */
  | { type: 'published'; version: number }
  | { type: 'refused'; error: ErrorData }
  /** Sent every `WAITING_MS` while an answer is owed, with what the cluster lacks, if anything. */
  | { type: 'waiting'; for?: string }
  | { type: 'ended'; error: ErrorData };

export type FromLease =
  | { type: 'hello'; multiAgent: boolean; seats: SeatSpec[] }
  /** One group's columns of a fragment. `block` is the next block of episodes that the lease would take. */
  | { type: 'piece'; round: number; firstEnv: number; envs: number; block: number; failures: Incident[] }
  | { type: 'prepared'; error?: ErrorData }
  | { type: 'switched' };

export type ToLease =
  | { type: 'begin'; round: number; granted: number; block: number; version: number; hash: string }
  | { type: 'grant'; granted: number }
  /** Load it, but do not act on it yet. */
  | { type: 'prepare'; hash: string }
  /** Act on what was prepared. Answered once no request for an older version is out. */
  | { type: 'switch'; version: number; hash: string }
  | { type: 'retire'; hash: string };
