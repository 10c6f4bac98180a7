/** A target is a function of a workload's rows, and gives { text, result, met }. Without figures it has only `text`. */
import { median } from '../measure.js';

const rowOf = (rows, id) => rows.find((row) => row.id === id);
const lowered = (name) => name.replace(/^(A|The) /, (article) => article.toLowerCase());

/** The median of the rounds' own ratios, so that a machine that drifts slows both sides of each. */
export function speedRatio(ours, theirs) {
  if (!ours?.speeds || !theirs?.speeds) return undefined;
  const ratios = ours.speeds.slice(0, theirs.speeds.length).map((speed, round) => speed / theirs.speeds[round]);
  return { median: median(ratios), least: Math.min(...ratios), most: Math.max(...ratios), bound: theirs.stopped };
}

export function ratioText({ median, least, most, bound }) {
  if (bound) return `over ${median.toFixed(1)}`;
  const [middle, low, high] = [median, least, most].map((ratio) => ratio.toFixed(Math.abs(ratio - 1) < 0.1 ? 3 : 2));
  return least === most ? middle : `${middle} (${low} to ${high})`;
}

/** `against` is a contender's id, or a function that makes a row from the others. */
export const atLeast =
  (least, against, of = 'stepwell', phrase = `${least} times the speed of`) =>
  (rows) => {
    const [ours, theirs] = [rowOf(rows, of), typeof against === 'function' ? against(rows) : rowOf(rows, against)];
    const text = `${ours.name}: ${phrase} ${lowered(theirs.name)}`;
    const ratio = speedRatio(ours, theirs);
    return ratio ? { text, result: ratioText(ratio), met: ratio.median >= least } : { text };
  };

export const ahead = (id) => atLeast(1, id, 'stepwell', 'ahead of');

/** Both need the same cores, so their times for a step add up. */
export function gameAndNetwork(rows) {
  const [game, network] = ['game', 'network'].map((id) => rowOf(rows, id).speeds);
  const speeds = network && game?.map((speed, round) => 1 / (1 / speed + 1 / network[round]));
  return { name: 'the game and the network alone', speeds };
}

export const memoryAtMost = (mostMb) => (rows) => {
  const { name, peakMb, peakPssMb } = rowOf(rows, 'stepwell');
  const text = `${name}: at most ${mostMb} MB, as summed RSS`;
  if (!peakMb) return { text };
  return { text, result: `${Math.round(peakMb)} MB (PSS ${Math.round(peakPssMb)} MB)`, met: peakMb <= mostMb };
};
