import { SUCCESS_NAMES } from '../core/metrics.js';
import { whole } from '../telemetry/phrases.js';
import type { PolicySummary } from './summary.js';

export interface MetricColumn {
  head: string;
  cell: (policy: PolicySummary) => string;
}

/** How the terminal, or the page, writes a number and an interval that may be missing. */
interface Format {
  figure: (value: number | undefined) => string;
  range: (interval: [number, number] | undefined) => string;
}

const own = (values: Record<string, number> = {}, name: string): number | undefined =>
  Object.hasOwn(values, name) ? values[name] : undefined;

/** A table's columns for the success rate and the metrics that any of its policies has. */
export function metricColumnsOf(policies: readonly PolicySummary[], { figure, range }: Format): MetricColumn[] {
  const success: MetricColumn[] = [
    { head: 'success rate', cell: ({ successRate }) => figure(successRate) },
    { head: '95% interval', cell: ({ successCi95 }) => range(successCi95) },
  ];
  const repeatsRate = (name: string): boolean =>
    SUCCESS_NAMES.includes(name) && policies.every(({ metrics, successRate }) => metrics[name] === successRate);
  const names = new Set(policies.flatMap(({ metrics }) => Object.keys(metrics)));
  const columnOf = (name: string): MetricColumn => ({
    head: name,
    cell: ({ metrics, metricCounts, episodes, failed }) => {
      const count = own(metricCounts, name);
      return figure(own(metrics, name)) + (count ? ` (${whole(count)} of ${whole(episodes - failed)})` : '');
    },
  });
  return [
    ...(policies.some(({ successRate }) => successRate !== undefined) ? success : []),
    ...[...names].filter((name) => !repeatsRate(name)).map(columnOf),
  ];
}
