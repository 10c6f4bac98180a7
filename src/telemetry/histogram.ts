const value = new Float32Array(1);
const bits = new Uint32Array(value.buffer);
/** A float's exponent and top three fraction bits: eight buckets to each doubling, with no logarithm to take. */
const SHIFT = 20;

/** Counts durations at about 2 ns each, which is cheap enough to do for every step. */
export class Histogram {
  readonly #counts = new Float64Array(2 ** (31 - SHIFT));
  #total = 0;

  add(ms: number): void {
    value[0] = ms > 0 ? ms : 0;
    this.#counts[bits[0]! >>> SHIFT]!++;
    this.#total++;
  }

  /** The lower edge of the bucket that holds the quantile, so at most an eighth below it. */
  quantile(fraction: number): number {
    let seen = 0;
    const bucket = this.#counts.findIndex((count) => (seen += count) >= fraction * this.#total);
    bits[0] = bucket << SHIFT;
    return value[0]!;
  }
}
