/** What the rollout loop needs of an environment. Built-ins, modules and hosts are all adapters to this. */
import type { Call } from '../core/call.js';
import type { AgentSpec, SlotList } from '../core/columns.js';
import type { Cursor, Phase } from '../core/cursor.js';
import type { GroupState } from './group-state.js';

/** An environment as a job names it. */
export interface EnvRequest {
  /** A built-in's name, a module's path, or `gym:`, `py:` or `exec:` and what follows. */
  env: string;
  args: Readonly<Record<string, unknown>>;
  resetOptions?: Readonly<Record<string, unknown>>;
  /** The folder that relative paths start from. */
  root: string;
  /** Whether paths must stay inside `root`, as on a cluster's worker. */
  confined: boolean;
  /** Set when `render` will be called, which a Python environment must be told when it is made. */
  render?: boolean;
  /** From `ForkServers.prepare`. Without it, each Python host imports for itself. */
  forkServer?: string;
  /** Where to list the files that the environment opens. See file-log.ts. */
  fileLog?: string;
  /** Set once closing an instance has hung or ended a thread. */
  skipClose?: boolean;
  timeoutsMs: Readonly<Record<Phase, number>>;
}

/** How a job's instances are made and kept apart, so that it gives a plain loop's results. See rollout/checks. */
export interface Isolation {
  /** Each episode gets a new instance. */
  freshInstance: boolean;
  /** One instance plays all of a policy's episodes, in order. */
  kept?: boolean;
  /** The top level of its code may hold state. So a module's is run anew for each instance, and a host must be unused. */
  ownCopy?: boolean;
  /** Instances share state even so, and no two run in one host, or in one thread for a module. */
  ownProcess: boolean;
  /** Its randomness has some other source, which forks would repeat, so each host imports for itself. */
  ownImport?: boolean;
  /** The random generators that can be reached are seeded from each episode's seed, whatever the environment does. */
  pinned?: boolean;
  /** Asks for `VectorEnv.counters`. */
  counters?: boolean;
}

/** An environment that has been found and loaded, on one thread. */
export interface EnvSource {
  readonly agents: readonly AgentSpec[];
  /** Whether agents come and go through `acting`, and episodes report a result for each. */
  readonly multiAgent: boolean;
  /** Whether each group is a process of its own. Otherwise all of a thread's groups share its memory and its core. */
  readonly hosted: boolean;
  /** Changes when the environment's code or version does, and is the same on every machine that has that code. */
  readonly fingerprint: string;
  /** Set by a built-in, which has no instances to start and whose steps cost next to nothing. */
  readonly pure?: boolean;
  /** Set by another environment whose episodes are known to depend on the seed alone, which spares it the replays. */
  readonly repeats?: boolean;
  /** A sentence for each wrapper whose running statistics still change what the policy sees, with how to freeze it. */
  readonly updating?: string[];
  /** Set when a group must have exactly this many slots. */
  readonly fixedSlots?: number;
  /** Set when a reset restarts every slot, so that the loop resets only while none of the group's episodes runs. */
  readonly resetsTogether?: boolean;
  /**
   * Returns at once. Instances, and a host's process, start at the first reset that needs them. Those of a `trial` may
   * outlive its group, for the next one to take over.
   */
  create(state: GroupState, isolation: Isolation, options?: { trial?: boolean }): VectorEnv;
  close(): Promise<void>;
}

/** A picture, in rows from the top, with 1 (grey), 3 or 4 values from 0 to 255 for each pixel. */
export interface Frame {
  width: number;
  height: number;
  data: ArrayLike<number>;
  fps?: number;
}

/**
 * The environments of one group. Calls never overlap, and return no promise when all the work was synchronous. They
 * do not throw or reject for an environment's fault: they call `state.fail`, and the slot's next reset starts afresh.
 */
export interface VectorEnv {
  /** Starts an episode from `state.seed` in each slot, and writes observations, `acting` and masks. */
  reset(slots: SlotList): void | Promise<void>;
  /** Applies each slot's actions, and writes the same, with rewards and `state.ended`. It never resets by itself. */
  step(slots: SlotList): void | Promise<void>;
  /** Undefined if the environment does not render. Unlike a step, it rejects for the environment's fault. */
  render?(slot: number): Promise<Frame | undefined>;
  /** CPU time and memory used so far outside this process. */
  usage?(): { cpuMs: number; memoryBytes: number };
  /** The process that the environments are in, where that is not this one. */
  readonly pid?: number | undefined;
  /** Call after a reset of one slot. The whole numbers and lengths that its instance holds and reads, by path. */
  counters?(): Record<string, number> | undefined;
  /** Set by a simulator that calls in, with the call that its current step answers. */
  readonly caller?: { call?: Call };
  /** May be called while a reset or step is pending, which then settles. */
  close(): Promise<void>;
}

/**
 * Loads an environment. `cursor` is to be entered around every synchronous call into a user's code.
 *
 * @throws InputError when it cannot be found, loaded or started, or does not follow the contract.
 */
export type OpenEnv = (request: EnvRequest, cursor: Cursor) => Promise<EnvSource>;
