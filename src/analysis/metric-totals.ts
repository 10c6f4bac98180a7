import { isSuccessMetric, SUCCESS_NAMES } from '../core/metrics.js';
import { wilsonInterval, type Interval } from './mean.js';

export interface MetricSummary {
  /** The share of episodes with `is_success` or `success`, if any episode of the run reports one from 0 to 1. */
  successRate?: number;
  successCi95?: Interval;
  /** The mean of each numeric `info` value, over the episodes that ended with it. A missing success counts as 0. */
  metrics: Record<string, number>;
  /** For each metric that only some episodes gave, how many did. */
  metricCounts?: Record<string, number>;
}

/** Adds up one policy's metrics. */
export class MetricTotals {
  readonly #byName = new Map<string, { sum: number; count: number }>();
  #successes = 0;
  /** A `success` of 3 or -1 means something else than a share of episodes. */
  #isRate = true;

  get successNames(): string[] {
    return [...this.#byName.keys()].filter(isSuccessMetric);
  }

  add(metrics: Record<string, number>): void {
    for (const [name, value] of Object.entries(metrics)) {
      if (!Number.isFinite(value)) continue;
      const total = this.#byName.get(name);
      if (!total) this.#byName.set(name, { sum: value, count: 1 });
      else [total.sum, total.count] = [total.sum + value, total.count + 1];
    }
    const success = metrics.is_success ?? metrics.success ?? 0;
    this.#successes += success;
    this.#isRate &&= success >= 0 && success <= 1;
  }

  /**
   * @param episodes those that did not fail.
   * @param successNames those of the whole run, since a policy that never succeeds may never name one.
   */
  summary(episodes: number, successNames: readonly string[]): MetricSummary {
    if (episodes === 0) return { metrics: {} };
    const totals = new Map(this.#byName);
    for (const name of successNames) totals.set(name, { sum: totals.get(name)?.sum ?? 0, count: episodes });
    const partial = [...totals].flatMap(([name, { count }]) => (count < episodes ? [[name, count] as const] : []));
    const successRate = this.#successes / episodes;
    const hasRate = this.#isRate && SUCCESS_NAMES.some((name) => totals.has(name));
    return {
      ...(hasRate && { successRate, successCi95: wilsonInterval(successRate, episodes) }),
      metrics: Object.fromEntries([...totals].map(([name, { sum, count }]) => [name, sum / count])),
      ...(partial.length > 0 && { metricCounts: Object.fromEntries(partial) }),
    };
  }
}
