import { require } from '../core/require.js';

const jStat = require('jstat') as { studentt: { inv(probability: number, degreesOfFreedom: number): number } };

/** Beyond this many degrees of freedom the quantile is the normal one to five digits, and jStat loses its way. */
const MAX_DEGREES = 1e6;
const Z95 = 1.959964;

export type Interval = [low: number, high: number];

/** A mean and its interval, in one pass and constant memory. */
export class Mean {
  count = 0;
  #sum = 0;
  #squares = 0;
  #cubes = 0;
  #lowest = { value: Infinity, count: 0 };
  #highest = { value: -Infinity, count: 0 };

  add(value: number): void {
    const distance = value - (this.value ?? value);
    this.#sum += value;
    const shift = distance / ++this.count;
    const added = distance * (distance - shift);
    this.#cubes += shift * (added * (this.count - 2) - 3 * this.#squares);
    this.#squares += added;
    if (value < this.#lowest.value) this.#lowest = { value, count: 0 };
    if (value > this.#highest.value) this.#highest = { value, count: 0 };
    if (value === this.#lowest.value) this.#lowest.count++;
    if (value === this.#highest.value) this.#highest.count++;
  }

  get value(): number | null {
    return this.count === 0 ? null : this.#sum / this.count;
  }

  /** The sum of squared distances from the mean. */
  get squares(): number {
    return this.#squares;
  }

  /**
   * Student's, unless most values are at one end, as when a task is nearly solved or nearly never. A sample with too few
   * of the rare ones then also has too little spread, so the variance is let move with the mean, as the third moment
   * says. For two values that is Wilson's interval.
   */
  get ci95(): Interval | null {
    const { count } = this;
    const atEnd = Math.max(this.#lowest.count, this.#highest.count);
    if (atEnd === count || atEnd <= 0.75 * count) return this.interval(0.025);
    const lean = (Z95 ** 2 * this.#cubes) / this.#squares / 2;
    const margin = Math.sqrt(lean ** 2 + ((count + Z95 ** 2) * Z95 ** 2 * this.#squares) / count);
    return [this.value! + (lean - margin) / (count + Z95 ** 2), this.value! + (lean + margin) / (count + Z95 ** 2)];
  }

  /** Student's interval, which misses the true mean on each side with probability `tail`. One value gives none. */
  interval(tail: number): Interval | null {
    return studentInterval(this.value!, this.squares, this.count, tail);
  }
}

/**
 * The mean of the middle half of the values that are not NaN, as SciPy's `trim_mean` with 0.25 gives it, and a 95%
 * interval. That takes one sort, where a bootstrap takes thousands.
 */
export function interquartileMean(values: Float64Array): { value: number | null; ci95: Interval | null } {
  const sorted = values.toSorted();
  const count = sorted.findLastIndex((value) => !Number.isNaN(value)) + 1;
  if (count === 0) return { value: null, ci95: null };
  const cut = Math.floor(count / 4);
  const kept = count - 2 * cut;
  const meanOf = (first: number, length: number, margin: number): Mean => {
    const mean = new Mean();
    for (let at = first; at < first + length; at++)
      mean.add(sorted[Math.min(Math.max(at, margin), count - margin - 1)]!);
    return mean;
  };
  const value = meanOf(cut, kept, 0).value!;
  // Tukey and McLaughlin's, from the spread of the values with the outer quarters pulled in.
  const interval = studentInterval(value, meanOf(0, count, cut).squares, kept, 0.025);
  // That is blind to a cliff just past a quartile, as between wins and losses, so the quartiles' own error is tried too.
  const slip = Math.floor(Z95 * Math.sqrt(count * 0.25 * 0.75));
  const [low, high] = [meanOf(cut - slip, kept, 0).value!, meanOf(cut + slip, kept, 0).value!];
  // An extreme that recurs is taken for a limit of the returns, as a time limit sets one.
  const least = sorted[0] === sorted[1] ? sorted[0]! : -Infinity;
  const most = sorted[count - 1] === sorted[count - 2] ? sorted[count - 1]! : Infinity;
  return {
    value,
    ci95: interval && [Math.max(least, Math.min(interval[0], low)), Math.min(most, Math.max(interval[1], high))],
  };
}

/** Wilson's 95% interval for a share of `count` trials. It keeps a width, and stays within 0 and 1, at either end. */
export function wilsonInterval(share: number, count: number): Interval {
  const centre = share * count + Z95 ** 2 / 2;
  const margin = Z95 * Math.sqrt(count * share * (1 - share) + Z95 ** 2 / 4);
  const total = count + Z95 ** 2;
  return [share === 0 ? 0 : (centre - margin) / total, share === 1 ? 1 : (centre + margin) / total];
}

function studentInterval(centre: number, squares: number, count: number, tail: number): Interval | null {
  if (count < 2) return null;
  const standardError = Math.sqrt(squares / (count - 1) / count);
  const margin = jStat.studentt.inv(1 - tail, Math.min(count - 1, MAX_DEGREES)) * standardError;
  return [centre - margin, centre + margin];
}
