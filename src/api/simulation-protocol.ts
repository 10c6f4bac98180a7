/**
 * What a simulation's scheduler and its endpoints, the threads that simulators call, say to each other. An endpoint is
 * a lease, and has a connection of its own. No step passes this way unless a learner wants it.
 *
 *   scheduler ──numbers, learners, prepare, switch, retire, learnt, finish──▶ endpoint
 *             ◀─────── hello, started, trajectories, episodes, piece ──────
 */
import type { ActionMode } from '../core/actor.js';
import type { EpisodeRange } from '../core/episodes.js';
import type { Timing } from '../core/inference.js';
import type { Incident } from './stream-protocol.js';

/** What a stream names as its environment, before the job's id, to learn from a simulation. */
export const SIMULATION_PREFIX = 'simulation:';

/** Episode numbers go to endpoints in blocks, so that each one's episodes are consecutive and can share files. */
export const BLOCK_EPISODES = 100_000;

/** A policy that a learner has put in some agents' seats. It stays there when the learner leaves. */
export interface LearnerSpec {
  id: number;
  /** Indexes of agents. */
  seats: number[];
  name: string;
  hash: string;
  version: number;
  actions: ActionMode;
  envs: number;
  steps: number;
  maxLag: number;
  left: boolean;
}

export type FromEndpoint =
  /** `host` is the address that it listens on, which may be a wildcard, and `local` its end of this connection. */
  | { type: 'hello'; host: string; local: string; port: number }
  | { type: 'started'; episode: number }
  /** The one tensor holds the bytes of a part of some episodes' trajectories, or of the file that commits them. */
  | { type: 'trajectories' | 'episodes'; first: number }
  /** One simulator's columns of a fragment. */
  | { type: 'piece'; learner: number; piece: number; traceparent?: string; failures: Incident[] };

export type ToEndpoint =
  | ({ type: 'numbers' } & EpisodeRange)
  /** All of them. Where two have the same seat, the later one plays. */
  | { type: 'learners'; learners: LearnerSpec[] }
  /** As in a training stream. */
  | { type: 'prepare' | 'retire'; learner: number; hash: string }
  | { type: 'switch'; learner: number; hash: string; version: number }
  /** The learner is done with these pieces. What it did is timed from now, so `startMs` is negative. */
  | { type: 'learnt'; learner: number; pieces: number[]; work: Timing[] }
  /** Answered once every episode has been committed. */
  | { type: 'finish' };
