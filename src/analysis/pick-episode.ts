/** Finds the episode of a run that is to be replayed. */
import { InputError } from '../core/errors.js';
import type { PolicyRef } from '../core/job.js';
import { didYouMean } from '../core/suggest.js';
import type { Manifest } from '../runs/manifest.js';
import { episodeAt, readBlocks, type Episode } from '../runs/read.js';
import { explain } from './explain/explain.js';
import { listOf } from './ranking.js';

export interface EpisodeChoice {
  /** `worst` is the first that failed, or else the one with the lowest return. `slowest` holds the slowest step. */
  episode: number | 'worst' | 'slowest';
  /** Its name in the run. A number needs it if the run has several. */
  policy?: string;
}

export interface PickedEpisode {
  policy: PolicyRef;
  result: Episode;
}

/** @throws InputError when the run has no such episode. */
export async function pickEpisode(dir: string, manifest: Manifest, choice: EpisodeChoice): Promise<PickedEpisode> {
  const names = manifest.policies.map(({ name }) => name);
  const policies = manifest.policies.filter(({ name }) => name === (choice.policy ?? name));
  if (policies.length === 0 && choice.policy !== undefined) {
    throw new InputError(
      `The run has no policy ${choice.policy}.${didYouMean(choice.policy, names)} It has ${listOf(names)}.`,
    );
  }
  if (choice.episode === 'worst') return worstOf(dir, policies);
  if (choice.episode === 'slowest') return slowestOf(dir, manifest, policies);
  const last = manifest.settings.episodes - 1;
  if (!Number.isInteger(choice.episode) || choice.episode < 0 || choice.episode > last) {
    throw new InputError(`The run has episodes 0 to ${last}, and no episode ${choice.episode}.`);
  }
  if (policies.length !== 1) throw new InputError(`Say whose episode with --policy. The run has ${listOf(names)}.`);
  return numbered(dir, policies[0]!, choice.episode);
}

async function numbered(dir: string, policy: PolicyRef, episode: number): Promise<PickedEpisode> {
  for await (const [, block] of readBlocks(dir, [policy])) {
    const index = episode - block.first;
    if (index >= 0 && index < block.seeds.length) return { policy, result: episodeAt(policy, block, index) };
  }
  throw new InputError(`Episode ${episode} of ${policy.name} has not been played. Repeat the job to finish it first.`);
}

async function worstOf(dir: string, policies: PolicyRef[]): Promise<PickedEpisode> {
  let worst: PickedEpisode | undefined;
  for await (const [policy, block] of readBlocks(dir, policies)) {
    const { returns } = block;
    const failed = returns.findIndex(Number.isNaN);
    if (failed >= 0) return { policy, result: episodeAt(policy, block, failed) };
    const lowest = returns.reduce((low, value) => Math.min(low, value));
    if (!worst || lowest < worst.result.return!)
      worst = { policy, result: episodeAt(policy, block, returns.indexOf(lowest)) };
  }
  if (!worst) throw new InputError('No episode has been played yet.');
  return worst;
}

async function slowestOf(dir: string, manifest: Manifest, policies: PolicyRef[]): Promise<PickedEpisode> {
  for (const step of (await explain(dir)).slowest) {
    // Files with the same contents are played under one of their names.
    const played = manifest.policies.find(({ name }) => name === step.policy);
    const policy = policies.find(({ hash }) => hash === played?.hash);
    if (policy) return numbered(dir, policy, step.episode);
  }
  const why = manifest.settings.trace === 'off' ? 'it ran with --trace off' : 'none stood out';
  throw new InputError(`The run kept no such slow step, as ${why}. Give --episode N or --worst.`);
}
