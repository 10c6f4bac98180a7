import jStat from 'jstat';

/** Beyond this many degrees of freedom the quantile is the normal one to six digits, and jStat loses its way. */
const MAX_DEGREES = 1e6;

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

  /** Student's 95% interval for the mean. One value gives none. */
  get ci95(): [low: number, high: number] | null {
    if (this.count < 2) return null;
    const standardError = Math.sqrt(Math.max(0, this.#squares) / (this.count - 1) / this.count);
    const margin = jStat.studentt.inv(0.975, Math.min(this.count - 1, MAX_DEGREES)) * standardError;
    return [this.value! - margin, this.value! + margin];
  }
}
