/**
 * A worker is two processes. The first holds the queue and the scheduler's leases, and runs no user code. The second,
 * the pool, holds the threads, and is replaced when an environment takes it down.
 *
 *   worker ◀─IPC─▶ pool's main thread (watchdog) ◀─ports─▶ threads
 */
import type { Assignment, ProbeReport } from '../api/schemas.js';
import type { ReplayReport } from '../core/checks.js';
import type { Position } from '../core/cursor.js';
import type { EpisodeBlock } from '../core/episodes.js';
import type { ErrorData } from '../core/errors.js';
import type { Directive } from '../core/stages.js';
import type { Strike } from '../rollout/backlog.js';
import type { CheckReport } from '../rollout/check.js';
import type { Delivery, Interval } from '../telemetry/records.js';

/** How often a thread reports, which also tells the watchdog that it is not blocked. */
export const REPORT_MS = 250;

export const MAX_THREADS = 1024;

export interface ThreadConfig {
  index: number;
  threads: number;
  token: string;
  /** The scheduler's URL, for a stream's lease and for fetching policies. */
  scheduler?: string;
  /** The address on which simulators are answered. Loopback unless given. */
  host?: string;
  envRoot: string;
  confined: boolean;
  /** A folder that ends with the worker. */
  scratchDir: string;
  /** The scheduler's policy store, where that is on this machine. */
  store?: string;
  /** Whether the worker came with an inference server, which runs on the same cores. */
  ownServer?: boolean;
  /** Whether the scheduler's run folders are on this machine. */
  local?: boolean;
  /** The file that the thread's cursor is also written to, while the cause of a crash is sought. */
  journal?: string;
  /** Whether to run one environment at a time, so that a crash between calls has one suspect. */
  oneAtATime?: boolean;
}

export interface Work extends Assignment {
  ticket: number;
  reruns: number;
  strikes: Strike[];
  /** How often ONNX Runtime has hung or crashed on its thread. */
  runtimeDeaths?: number;
  /** How often its thread has died of a setback. */
  setbacks?: number;
  skipClose?: boolean;
  /** Set once a replay has hung or ended a thread. */
  skipReplays?: boolean;
  forkServer?: string;
  /** Set by `stepwell check`, which plays its own episodes in place of the task. */
  check?: boolean;
}

/** Output that a thread sends before its shard ends. Each is acknowledged, which gives backpressure. */
export type Parcel = ({ kind: 'traces' } & Delivery) | { kind: 'trajectories'; ticket: number; bytes: Uint8Array };

export type ToThread =
  | { type: 'work'; work: Work }
  /** Another thread is probing this job. */
  | { type: 'prepare'; work: Work }
  | { type: 'servers'; servers: string[] }
  | { type: 'drop'; jobKey: string }
  | { type: 'delivered'; id: number }
  | { type: 'direct'; jobKey: string; directive: Directive }
  | { type: 'stop' };

export interface Appetite {
  /** A thread has room for a task whose rank is above this, which is -Infinity when none of its episodes waits. */
  above: number;
  /** The keys of the jobs of which it has had its share for now. */
  sated: string[];
}

export type FromThread =
  | ({ type: 'hungry' } & Appetite)
  | { type: 'wantsServer' }
  | { type: 'progress'; tasks: { ticket: number; episodes: number }[]; jobs: { key: string; steps: number }[] }
  | { type: 'parcel'; jobKey: string; id: number; parcel: Parcel }
  | { type: 'probed'; ticket: number; report: ProbeReport }
  | { type: 'checked'; report: CheckReport }
  /** A shard has no `block` if a replay went differently. */
  | { type: 'played'; ticket: number; block?: EpisodeBlock; replay?: ReplayReport }
  | { type: 'released'; ticket: number }
  | { type: 'refused'; ticket: number; error: ErrorData };

export interface Death {
  type: 'died';
  /** Completes "the environment …". */
  cause: string;
  detail?: string;
  position?: Position;
  /** When that call began, as nearly as is known, and when it was given up. */
  call?: Interval;
  /** The thread could not be ended, as it is in native code. Only the end of its process will do. */
  stuck?: boolean;
  /** It was ended from outside, by the machine's want of something, or by a fault of Stepwell's. */
  setback?: boolean;
}

/** What a local run can tell of its job before it has checked it. A wrong guess costs only time. */
export interface HeadStart {
  /** The job will use at least so many. */
  threads: number;
  /** Whether they may run forward passes. */
  runsPasses: boolean;
  /** Whether the environment may be a JavaScript module. */
  runsModules: boolean;
}

/** A thread that died takes no messages until it is spawned again. */
export type ToPool =
  | { type: 'begin'; env: NodeJS.ProcessEnv; headStart?: HeadStart }
  | { type: 'spawn'; config: ThreadConfig }
  | { type: 'relay'; thread: number; message: ToThread };
export type FromPool = { thread: number; message: FromThread | Death | { type: 'stopped' } };
