/** What a job plays. Threads read this too, and have no use for the schemas in job.ts. */
import type { ModelRef, PolicyRef, Settings } from './job.js';

/** Files with the same contents are played once, under the last one's name. */
export function distinctPolicies(policies: readonly PolicyRef[]): PolicyRef[] {
  return [...new Map(policies.map((policy) => [policy.hash, policy])).values()];
}

/** How many episodes a job plays in all, or 0 for a stream or a simulation, which has no set number. */
export function totalEpisodesOf({
  settings,
  policies,
}: {
  settings: Settings;
  policies: readonly PolicyRef[];
}): number {
  if (settings.stream || settings.simulation) return 0;
  return (settings.replay ? 1 : settings.episodes) * distinctPolicies(policies).length;
}

/** The files that a job's forward passes need. */
export function modelsOf({ settings, policies }: { settings: Settings; policies: readonly PolicyRef[] }): ModelRef[] {
  const opponents = settings.opponents?.flatMap(({ choices }) => choices) ?? [];
  return [...policies.flatMap((policy) => policy.pair ?? policy), ...opponents].filter(({ hash }) => hash !== 'random');
}
