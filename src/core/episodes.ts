import type { Phase } from './cursor.js';

/** Why an episode failed, on its last attempt. */
export interface Failure {
  phase: Phase | 'policy';
  step: number;
  message: string;
  /** A traceback, or the last lines that a process printed. */
  detail?: string;
}

export interface AgentResult {
  return: number;
  /** The steps at which the agent acted. */
  length: number;
  /** The policy in this seat, where it is not the job's own. */
  opponent?: string;
}

/** What only some episodes have. */
export interface EpisodeDetails {
  failure?: Failure;
  metrics?: Record<string, number>;
  agents?: Record<string, AgentResult>;
}

/** The results of consecutive episodes, as columns: the loop can end half a million episodes a second. */
export interface EpisodeBlock {
  first: number;
  seeds: Int32Array;
  /** NaN for a failed episode. */
  returns: Float64Array;
  lengths: Int32Array;
  terminated: Uint8Array;
  truncated: Uint8Array;
  /** By index in the block. */
  details: Map<number, EpisodeDetails>;
}

/** What a shard can produce besides its episodes. Each has a folder of that name in the run folder. */
export const OUTPUT_KINDS = ['traces', 'trajectories'] as const;
export type OutputKind = (typeof OUTPUT_KINDS)[number];

export interface EpisodeRange {
  first: number;
  count: number;
}

export function emptyBlock({ first, count }: EpisodeRange): EpisodeBlock {
  return {
    first,
    seeds: new Int32Array(count),
    returns: new Float64Array(count).fill(NaN),
    lengths: new Int32Array(count),
    terminated: new Uint8Array(count),
    truncated: new Uint8Array(count),
    details: new Map(),
  };
}

export function stepsOf(block: EpisodeBlock): number {
  return block.lengths.reduce((sum, length) => sum + length, 0);
}

export function describeFailure({ phase, step, message, detail }: Failure, seed: number): string {
  const where = { start: 'start', reset: 'reset', step: `step ${step}`, policy: `the policy at step ${step}` }[phase];
  return `Failed in ${where} with seed ${seed}: ${message}${detail ? `\n${detail}` : ''}`;
}
