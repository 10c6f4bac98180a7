type WithMetrics = { metrics: Record<string, number> };

/** A table's columns for the metrics that any of its rows has. */
export function metricColumnsOf(rows: readonly WithMetrics[]): { name: string; of(row: WithMetrics): number | null }[] {
  const names = new Set(rows.flatMap(({ metrics }) => Object.keys(metrics)));
  return [...names].map((name) => ({
    name,
    of: ({ metrics }) => (Object.hasOwn(metrics, name) ? metrics[name]! : null),
  }));
}
