import jStat from 'jstat';

/** Beyond this many degrees of freedom the quantile is the normal one to five digits, and jStat loses its way. */
const MAX_DEGREES = 1e6;

export type Interval = [low: number, high: number];

/** A mean and its interval, in one pass and constant memory. */
export class Mean {
  count = 0;
  #sum = 0;
  #squares = 0;

  add(value: number): void {
    const before = this.value ?? value;
    this.#sum += value;
    this.count++;
    this.#squares += (value - before) * (value - this.#sum / this.count);
  }

  get value(): number | null {
    return this.count === 0 ? null : this.#sum / this.count;
  }

  /** The sum of squared distances from the mean. */
  get squares(): number {
    return Math.max(0, this.#squares);
  }

  get ci95(): Interval | null {
    return this.interval(0.025);
  }

  /** Student's interval, which misses the true mean on each side with probability `tail`. One value gives none. */
  interval(tail: number): Interval | null {
    return studentInterval(this.value!, this.squares, this.count, tail);
  }
}

/**
 * The mean of the middle half of the values that are not NaN, as SciPy's `trim_mean` with 0.25 gives it, and Tukey and
 * McLaughlin's 95% interval. That takes one sort, where a bootstrap takes thousands.
 */
export function interquartileMean(values: Float64Array): { value: number | null; ci95: Interval | null } {
  const sorted = values.toSorted();
  const count = sorted.findLastIndex((value) => !Number.isNaN(value)) + 1;
  const cut = Math.floor(count / 4);
  const [middle, winsorised] = [new Mean(), new Mean()];
  for (let index = 0; index < count; index++) {
    const nearest = Math.min(Math.max(index, cut), count - cut - 1);
    winsorised.add(sorted[nearest]!);
    if (nearest === index) middle.add(sorted[index]!);
  }
  return { value: middle.value, ci95: studentInterval(middle.value!, winsorised.squares, middle.count, 0.025) };
}

function studentInterval(centre: number, squares: number, count: number, tail: number): Interval | null {
  if (count < 2) return null;
  const standardError = Math.sqrt(squares / (count - 1) / count);
  const margin = jStat.studentt.inv(1 - tail, Math.min(count - 1, MAX_DEGREES)) * standardError;
  return [centre - margin, centre + margin];
}
