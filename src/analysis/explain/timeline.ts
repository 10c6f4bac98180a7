import type { Stage } from '../../core/stages.js';
import type { Point, Ratio, Timings } from '../../core/timings.js';
import { addRatio, meanOf, wallMsOf } from '../../telemetry/points.js';
import type { Timeline } from './types.js';

const INTERVALS = 120;

type Interval = { steps: number } & Record<'levels' | 'shares' | 'signals', Record<string, Ratio>>;

/** Spreads every thread's points over equal intervals. */
export function timelineOf(series: Timings['series'], endMs: number): Timeline {
  const eachMs = endMs / INTERVALS;
  const intervals = Array.from({ length: endMs > 0 ? INTERVALS : 0 }, (): Interval => ({
    steps: 0,
    levels: {},
    shares: {},
    signals: {},
  }));
  const points = series.flatMap((one) => one.points);
  const stages = [...new Set(points.flatMap(({ wallMs }) => Object.keys(wallMs) as Stage[]))];
  for (const point of points) {
    for (let index = Math.max(0, Math.floor(point.startMs / eachMs)); index < intervals.length; index++) {
      const share = shareOf(point, index * eachMs, (index + 1) * eachMs);
      if (!(share > 0)) break;
      const interval = intervals[index]!;
      interval.steps += share * point.steps;
      for (const group of ['levels', 'signals'] as const) {
        for (const [name, [sum, weight]] of Object.entries(point[group])) {
          addRatio(interval[group], name, share * sum, share * weight);
        }
      }
      const wallMs = wallMsOf(point);
      for (const stage of stages) addRatio(interval.shares, stage, share * (point.wallMs[stage] ?? 0), share * wallMs);
    }
  }
  const columns = (group: 'levels' | 'shares' | 'signals', scale = (mean: number) => mean): Timeline['signals'] => {
    const names = new Set(intervals.flatMap((interval) => Object.keys(interval[group])));
    const column = (name: string): (number | null)[] =>
      intervals
        .map((interval) => meanOf(interval[group][name]))
        .map((mean) => (mean === undefined ? null : scale(mean)));
    return Object.fromEntries([...names].map((name) => [name, column(name)]));
  };
  return {
    seconds: intervals.map((_, index) => ((index + 0.5) * eachMs) / 1000),
    stepsPerSecond: intervals.map(({ steps }) => (1000 * steps) / eachMs),
    stageMs: columns('levels', Math.exp),
    stageShare: columns('shares'),
    signals: columns('signals'),
  };
}

function shareOf({ startMs, endMs }: Point, fromMs: number, toMs: number): number {
  return (Math.min(endMs, toMs) - Math.max(startMs, fromMs)) / (endMs - startMs);
}
