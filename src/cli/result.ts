import { relative } from 'node:path';
import { metricColumnsOf } from '../analysis/metric-columns.js';
import type { RunSummary } from '../analysis/summary.js';
import { significant, whole } from '../telemetry/phrases.js';
import { plain, say } from './output.js';
import { table } from './table.js';

export const figure = (value: number | null | undefined): string => (value == null ? '-' : significant(value, 5));
export const range = (interval: readonly number[] | null | undefined): string =>
  interval?.map(figure).join(' to ') ?? '-';

export function resultTable(summary: RunSummary): string {
  const { policies } = summary;
  const metrics = metricColumnsOf(policies, { figure, range });
  const rows = policies.map((policy) => [
    policy.name,
    whole(policy.episodes),
    whole(policy.failed),
    figure(policy.meanReturn),
    range(policy.ci95),
    figure(policy.meanLength),
    ...metrics.map(({ cell }) => cell(policy)),
  ]);
  const head = [
    'policy',
    'episodes',
    'failed',
    'mean return',
    '95% interval',
    'mean length',
    ...metrics.map(({ head }) => head),
  ];
  return `${table(head, rows)}\n${runFooter(summary)}`;
}

export function runFooter({ steps, unfinishedSteps, seconds, stepsPerSecond, device, dir }: RunSummary): string {
  const speed = `${whole(steps)} steps in ${seconds.toFixed(2)} s (${whole(stepsPerSecond)} steps/s)`;
  const share = unfinishedSteps === steps ? 'all' : whole(unfinishedSteps ?? 0);
  const unkept = unfinishedSteps ? `, ${share} of them in shards that did not finish` : '';
  return `${speed} on ${device}${unkept}\nRun folder: ${plain(shortPath(dir))}\n`;
}

/** Says what went wrong, if anything did, and what to do next. */
export function explainEnding({ status, error, policies, rejected, dir }: RunSummary): void {
  for (const { name, error } of rejected) say(`\n${name} was left out: ${error}`);
  for (const { name, failed, episodes, firstError } of policies) {
    if (failed > 0) say(`\n${name}: ${failed} of ${episodes} episodes failed. The first:\n${firstError}`);
  }
  if (policies.some(({ failed }) => failed > 0)) say(`\n"stepwell episodes ${shortPath(dir)}" lists them all.`);
  if (error) say(`\nerror: ${error}`);
  if (status === 'cancelled') say('\nStopped. Finished shards are kept, and the same command resumes.');
}

export function shortPath(path: string): string {
  const fromHere = relative('.', path) || '.';
  return fromHere.startsWith('..') ? path : fromHere;
}
