/** Distributions in buckets of a float's exponent and top three fraction bits: eight to each doubling. */
import type { SlotList } from '../core/columns.js';
import type { Distribution, Ratio } from '../core/timings.js';

const value = new Float32Array(1);
const bits = new Int32Array(value.buffer);
const SHIFT = 20;
/** Below this, clocks measure their own noise. */
const LEAST = 2 ** -14;

function bitsOf(amount: number): number {
  value[0] = amount > LEAST ? amount : LEAST;
  return bits[0]!;
}

function fromBits(pattern: number): number {
  bits[0] = pattern;
  return value[0]!;
}

/** Counts values at a few nanoseconds each, with no logarithm to take, which is cheap enough for every step. */
export class Histogram {
  readonly #counts = new Float64Array(2 ** (31 - SHIFT));
  #sum = 0;
  #max = 0;
  /** A float's bits are its logarithm to within 6%, and exactly so for a value that never varies. */
  #bitsSum = 0;
  #sinceLevel = 0;
  #sumSinceLevel = 0;

  add(amount: number): void {
    const pattern = bitsOf(amount);
    this.#counts[pattern >>> SHIFT]!++;
    this.#note(1, amount, pattern, amount);
  }

  /** Adds the listed slots' durations, and gives the longest. Summing in locals makes it several times quicker. */
  addEach({ slots, count }: SlotList, startMs: Float64Array, endMs: Float64Array): number {
    const counts = this.#counts;
    let sum = 0;
    let max = 0;
    let bitsSum = 0;
    for (let index = 0; index < count; index++) {
      const amount = endMs[slots[index]!]! - startMs[slots[index]!]!;
      const pattern = bitsOf(amount);
      counts[pattern >>> SHIFT]!++;
      bitsSum += pattern;
      sum += amount;
      if (amount > max) max = amount;
    }
    this.#note(count, sum, bitsSum, max);
    return max;
  }

  /** The mean logarithm, and the mean, of what was added since the last call, if anything was. */
  takeLevel(): { level: Ratio; mean: Ratio } | undefined {
    const count = this.#sinceLevel;
    if (count === 0) return undefined;
    const level = Math.log(fromBits(this.#bitsSum / count));
    const mean: Ratio = [this.#sumSinceLevel, count];
    this.#bitsSum = this.#sinceLevel = this.#sumSinceLevel = 0;
    return { level: [level * count, count], mean };
  }

  /** What was added since the last call. */
  take(): Distribution {
    const taken: Distribution = { counts: {}, sum: this.#sum, max: this.#max };
    const last = bitsOf(this.#max) >>> SHIFT;
    for (let bucket = bitsOf(LEAST) >>> SHIFT; bucket <= last; bucket++) {
      if (this.#counts[bucket]! > 0) taken.counts[bucket] = this.#counts[bucket]!;
      this.#counts[bucket] = 0;
    }
    this.#sum = this.#max = 0;
    return taken;
  }

  #note(count: number, sum: number, bitsSum: number, max: number): void {
    this.#bitsSum += bitsSum;
    this.#sinceLevel += count;
    this.#sumSinceLevel += sum;
    this.#sum += sum;
    if (max > this.#max) this.#max = max;
  }
}

export const emptyDistribution = (): Distribution => ({ counts: {}, sum: 0, max: 0 });

export function addDistribution(total: Distribution, more: Distribution, weight = 1): Distribution {
  for (const [bucket, count] of Object.entries(more.counts)) {
    total.counts[bucket] = (total.counts[bucket] ?? 0) + count * weight;
  }
  total.sum += more.sum * weight;
  total.max = Math.max(total.max, more.max);
  return total;
}

export function countOf({ counts }: Distribution): number {
  return Object.values(counts).reduce((sum, count) => sum + count, 0);
}

/** In rising order, since that is how integer keys are listed. */
export function bucketsOf({ counts }: Distribution): { from: number; to: number; count: number }[] {
  return Object.entries(counts).map(([bucket, count]) => ({
    from: fromBits(Number(bucket) << SHIFT),
    to: fromBits((Number(bucket) + 1) << SHIFT),
    count,
  }));
}

/** The middle of the bucket that holds the quantile, so within 6% of it. */
export function quantileOf(distribution: Distribution, fraction: number): number {
  let left = fraction * countOf(distribution);
  const bucket = bucketsOf(distribution).find(({ count }) => (left -= count) <= 0);
  return bucket ? Math.min(distribution.max, (bucket.from + bucket.to) / 2) : distribution.max;
}
