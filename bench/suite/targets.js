/**
 * A target sets the median of the contender `of` against that of `against`, and wants a ratio of `least` or more.
 * `against` is an id, or a function of the measured rows. The ratio is of speeds, so for times it is inverted.
 * With `field`, it compares that field of the runs in place of their `value`.
 */
import { median } from '../measure.js';

export const atLeast = (text, least, against, of = 'stepwell') => ({ text, least, against, of });

/** Undefined unless all of them were measured, since one that is missing might be the fastest. */
export const fastestOf = (counts) => (rows) => {
  const rivals = rows.filter(counts);
  if (rivals.some(({ median }) => median === undefined)) return undefined;
  return rivals.toSorted((a, b) => b.median - a.median)[0];
};

export const bestPeer = fastestOf(({ role, unable }) => role === 'peer' && !unable);

/** Both need the same cores, so their times for a step add up. */
export function steppingAndInference(rows) {
  const [bare, ceiling] = ['bare', 'ceiling'].map((id) => rows.find((row) => row.id === id).median);
  return bare && ceiling && { name: 'stepping and inference alone', median: 1 / (1 / bare + 1 / ceiling) };
}

export function judge({ text, least, against, of, field }, measured, unit) {
  const byField = (row) => ({ ...row, median: row.median && median(row.runs.map((run) => run[field])) });
  const rows = field ? measured.map(byField) : measured;
  const find = (id) => rows.find((row) => row.id === id);
  const [ours, other] = [find(of), typeof against === 'function' ? against(rows) : find(against)];
  if (ours.median === undefined || other?.median === undefined) return { text, verdict: 'not measured' };
  const ratio = speedRatio(ours.median, other.median, unit);
  return { text, verdict: ratio >= least ? 'met' : 'MISSED', ratio, against: other.name, figure: other.median };
}

export function speedRatio(ours, other, unit) {
  return unit === 's' ? other / ours : ours / other;
}
