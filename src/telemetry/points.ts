/** Merging what threads measured, so that a run of any length is described in the same space. */
import type { Point, Ratio, Totals } from '../core/timings.js';
import { addDistribution, emptyDistribution } from './histogram.js';

/** How much a difference in level counts against a merge, beside the length of the point that it would make. */
const CONTRAST = 8;

export function meanOf(ratio: Ratio | undefined): number | undefined {
  return ratio && ratio[1] > 0 ? ratio[0] / ratio[1] : undefined;
}

/** A typical call's milliseconds. */
export function levelOf({ levels }: Point, name: string): number | undefined {
  const level = meanOf(levels[name]);
  return level === undefined ? undefined : Math.exp(level);
}

export function wallMsOf({ wallMs }: Point): number {
  return Object.values(wallMs).reduce((sum, ms) => sum + ms, 0);
}

export function addRatio<K extends string>(ratios: Partial<Record<K, Ratio>>, key: K, sum: number, weight = 1): void {
  const before = ratios[key];
  ratios[key] = before ? [before[0] + sum, before[1] + weight] : [sum, weight];
}

function addRatios(total: Partial<Record<string, Ratio>>, more: Partial<Record<string, Ratio>>): void {
  for (const key in more) addRatio(total, key, ...more[key]!);
}

/** One point in place of several, which begins with the first of them. */
export function mergePoints(points: readonly Point[]): Point {
  const total: Point = { ...points[0]!, steps: 0, groupSteps: 0, wallMs: {}, levels: {}, means: {}, signals: {} };
  const wallMs: Record<string, number> = total.wallMs;
  for (const point of points) {
    total.startMs = Math.min(total.startMs, point.startMs);
    total.endMs = Math.max(total.endMs, point.endMs);
    if (point.policy !== total.policy) total.policy = '';
    total.steps += point.steps;
    total.groupSteps += point.groupSteps;
    for (const [stage, ms] of Object.entries(point.wallMs)) wallMs[stage] = (wallMs[stage] ?? 0) + ms;
    addRatios(total.levels, point.levels);
    addRatios(total.means, point.means);
    addRatios(total.signals, point.signals);
  }
  return total;
}

export const emptyTotals = (): Totals => ({ durations: {}, batchRows: emptyDistribution(), stalls: {} });

export function addTotals(total: Totals, more: Totals): Totals {
  for (const [name, distribution] of Object.entries(more.durations)) {
    addDistribution((total.durations[name] ??= emptyDistribution()), distribution);
  }
  addDistribution(total.batchRows, more.batchRows);
  addRatios(total.stalls, more.stalls);
  return total;
}

/**
 * Merges neighbours until `count` points are left, always the pair that loses least. A point weighs its share of the
 * time plus its share of the steps on a logarithmic scale, so the first hundred steps of a long run keep several
 * points, and a sharp edge stays where it was.
 */
export function thinOut(given: readonly Point[], count: number): Point[] {
  const points = given.toSorted((a, b) => a.startMs - b.startMs);
  const totalMs = points.reduce((sum, point) => sum + wallMsOf(point), 0) || 1;
  const totalLog = Math.log1p(points.reduce((sum, point) => sum + point.groupSteps, 0));
  let seen = 1;
  const weights = points.map((point) => {
    const logSteps = Math.log1p(point.groupSteps / seen);
    seen += point.groupSteps;
    return wallMsOf(point) / totalMs + logSteps / totalLog / 3;
  });
  const costAt = (index: number): number => {
    const [a, b] = [weights[index]!, weights[index + 1]];
    return b === undefined
      ? Infinity
      : a + b + ((CONTRAST * a * b) / (a + b)) * contrast(points[index]!, points[index + 1]!);
  };
  const costs = points.map((_, index) => costAt(index));
  while (points.length > count) {
    const index = costs.indexOf(Math.min(...costs));
    points.splice(index, 2, mergePoints(points.slice(index, index + 2)));
    weights.splice(index, 2, weights[index]! + weights[index + 1]!);
    costs.splice(index, 2, costAt(index));
    if (index > 0) costs[index - 1] = costAt(index - 1);
  }
  return points;
}

/** The square of the largest difference in a level. Two policies differ as much as a tenfold jump. */
function contrast(a: Point, b: Point): number {
  let most = a.policy === b.policy ? 0 : Math.LN10;
  for (const name in a.levels) {
    const level = meanOf(a.levels[name])!;
    most = Math.max(most, Math.abs(level - (meanOf(b.levels[name]) ?? level)));
  }
  return most ** 2;
}
