import { describeFailure, stepsOf, type EpisodeBlock } from '../core/episodes.js';
import { expandHome } from '../core/home-path.js';
import type { Placement } from '../core/inference.js';
import type { PolicyRef, Rejection } from '../core/job.js';
import { distinctPolicies } from '../core/lineups.js';
import { outcomeOf, placementOf, readManifest } from '../runs/manifest.js';
import { readBlocks } from '../runs/read.js';
import { Mean } from './mean.js';
import { MetricTotals, type MetricSummary } from './metric-totals.js';

/** Means are over the episodes that did not fail, and null where there are none. */
export interface PolicySummary extends PolicyRef, MetricSummary {
  /** Finished so far, the failed ones included. */
  episodes: number;
  failed: number;
  meanReturn: number | null;
  ci95: [low: number, high: number] | null;
  meanLength: number | null;
  /** Of the first episode that failed. */
  firstError?: string;
}

export interface RunSummary {
  id: string;
  dir: string;
  /** `failed` if any episode did, a policy was rejected, or if the job stopped early. `running` only for a job that has not ended. */
  status: 'running' | 'completed' | 'failed' | 'cancelled';
  error?: string;
  /** Those of the committed episodes, and `unfinishedSteps`. */
  steps: number;
  /** Of a job that stopped early: the steps in shards that did not finish, up to its workers' last reports. */
  unfinishedSteps?: number;
  /** Spent on episodes, from the first shard queued to the last committed or the stop, over all starts of the job. */
  seconds: number;
  stepsPerSecond: number;
  device: string;
  /** Where the forward passes ran, in the job's last start. */
  inference: Placement;
  reproducible: boolean;
  notes: string[];
  policies: PolicySummary[];
  /** Those of several policies that could not be read, or did not fit. */
  rejected: Rejection[];
}

/** Reads episodes in order, so that the figures do not depend on how the job was cut into shards. */
export async function summarize(
  given: string,
  onBlock?: (policy: PolicyRef, block: EpisodeBlock) => void,
): Promise<RunSummary> {
  const dir = expandHome(given);
  const manifest = await readManifest(dir);
  const { id, error, unfinished, device = 'cpu', reproducible = false, notes, policies, rejected } = manifest;
  const seconds = manifest.seconds + (unfinished?.seconds ?? 0);
  const distinct = distinctPolicies(policies);
  const totals = new Map(distinct.map(({ hash }) => [hash, new Totals()]));
  let steps = unfinished?.steps ?? 0;
  for await (const [policy, block] of readBlocks(dir, distinct)) {
    totals.get(policy.hash)!.add(block);
    onBlock?.(policy, block);
    steps += stepsOf(block);
  }
  const successNames = [...new Set([...totals.values()].flatMap(({ metrics }) => metrics.successNames))];
  const summaries = policies.map((policy) => totals.get(policy.hash)!.summary(policy, successNames));
  return {
    id,
    dir,
    status: outcomeOf(manifest.status, { rejected, flawed: summaries.some(({ failed }) => failed > 0) }),
    error,
    steps,
    ...(unfinished && { unfinishedSteps: unfinished.steps }),
    seconds,
    stepsPerSecond: seconds > 0 ? steps / seconds : 0,
    device,
    inference: placementOf(manifest),
    reproducible,
    notes,
    policies: summaries,
    rejected,
  };
}

class Totals {
  readonly #returns = new Mean();
  readonly #lengths = new Mean();
  readonly metrics = new MetricTotals();
  #failed = 0;
  #firstError: string | undefined;

  add(block: EpisodeBlock): void {
    for (let index = 0; index < block.seeds.length; index++) {
      const details = block.details.get(index);
      if (details?.failure) {
        this.#failed++;
        this.#firstError ??= describeFailure(details.failure, block.seeds[index]!);
        continue;
      }
      this.#returns.add(block.returns[index]!);
      this.#lengths.add(block.lengths[index]!);
      if (details?.metrics) this.metrics.add(details.metrics);
    }
  }

  summary(policy: PolicyRef, successNames: readonly string[]): PolicySummary {
    return {
      ...policy,
      episodes: this.#returns.count + this.#failed,
      failed: this.#failed,
      meanReturn: this.#returns.value,
      ci95: this.#returns.ci95,
      meanLength: this.#lengths.value,
      ...this.metrics.summary(this.#returns.count, successNames),
      firstError: this.#firstError,
    };
  }
}
