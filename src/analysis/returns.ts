/** How each policy's returns are distributed, in one pass and in memory that does not grow with the episodes. */
import type { EpisodeBlock } from '../core/episodes.js';

/** Returns are counted in up to this many fine bins, which are merged at the end into at most `MAX_BINS`. */
const MAX_FINE_BINS = 1000;
const MAX_BINS = 60;
/** A narrower bin, against the size of the returns, would only tell rounding errors apart. */
const MIN_RELATIVE_WIDTH = 1e-9;
const MIN_EXPONENT = -30;
/** Allowed for in a quotient: in binary, 0.57 / 0.01 falls just short of 57. */
const ROUNDING = 4 * Number.EPSILON;

export interface Returns {
  /** All policies share the bins. Bin `i` runs from `edges[i]` up to, but not including, `edges[i + 1]`. */
  edges: number[];
  /** Whether each bin holds only the return at its start, as with wins and losses. */
  exact: boolean;
  /** By hash, for the policies that have a return. */
  policies: Record<string, { min: number; max: number; counts: number[] }>;
}

interface Tally {
  min: number;
  max: number;
  /** By fine bin: the return divided by the bin's width, rounded down. */
  counts: Map<number, number>;
}

export class ReturnBins {
  readonly #tallies = new Map<string, Tally>();
  #min = Infinity;
  #max = -Infinity;
  #allWhole = true;
  /** A fine bin is ten to this power wide, so that edges are round numbers and ten bins merge exactly into one. */
  #exponent = MIN_EXPONENT;

  add(hash: string, block: Pick<EpisodeBlock, 'returns'>): void {
    const returns = block.returns.filter(Number.isFinite);
    if (returns.length === 0) return;
    const tally = this.#tallies.get(hash) ?? { min: Infinity, max: -Infinity, counts: new Map<number, number>() };
    this.#tallies.set(hash, tally);
    for (const value of returns) {
      tally.min = Math.min(tally.min, value);
      tally.max = Math.max(tally.max, value);
      this.#allWhole &&= Number.isInteger(value);
    }
    this.#cover(tally);
    const width = 10 ** this.#exponent;
    for (const value of returns) addTo(tally.counts, Math.floor((value + Math.abs(value) * ROUNDING) / width), 1);
  }

  get returns(): Returns {
    if (this.#tallies.size === 0) return { edges: [], exact: false, policies: {} };
    const fine = [...new Set([...this.#tallies.values()].flatMap(({ counts }) => [...counts.keys()]))];
    const [lowest, highest] = [Math.min(...fine), Math.max(...fine)];
    // Whole returns in bins narrower than 1 would be drawn as a comb.
    const leastFactor = this.#allWhole || lowest === highest ? 10 ** -this.#exponent : 1;
    const factor = roundFactor(Math.max(leastFactor, (highest - lowest) / (MAX_BINS - 2), 1));
    const first = Math.floor(lowest / factor);
    const length = Math.floor(highest / factor) - first + 1;
    const edgeAt = (bin: number): number => Number(((first + bin) * factor * 10 ** this.#exponent).toPrecision(14));
    const policies = [...this.#tallies].map(([hash, { min, max, counts }]) => {
      const bins = merged(counts, factor);
      return [hash, { min, max, counts: Array.from({ length }, (_, bin) => bins.get(first + bin) ?? 0) }] as const;
    });
    return {
      edges: Array.from({ length: length + 1 }, (_, bin) => edgeAt(bin)),
      exact: this.#allWhole && edgeAt(1) - edgeAt(0) === 1,
      policies: Object.fromEntries(policies),
    };
  }

  /** Widens the fine bins until few enough of them span all returns. */
  #cover({ min, max }: Tally): void {
    this.#min = Math.min(this.#min, min);
    this.#max = Math.max(this.#max, max);
    const leastWidth = Math.max(
      this.#max / MAX_FINE_BINS - this.#min / MAX_FINE_BINS,
      Math.max(this.#max, -this.#min) * MIN_RELATIVE_WIDTH,
    );
    for (; 10 ** this.#exponent < leastWidth; this.#exponent++) {
      for (const tally of this.#tallies.values()) tally.counts = merged(tally.counts, 10);
    }
  }
}

/** The next of 1, 2, 5, 10, 20… */
function roundFactor(least: number): number {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((digit) => digit * power).find((factor) => factor >= least * (1 - ROUNDING))!;
}

function merged(counts: Map<number, number>, factor: number): Map<number, number> {
  const wider = new Map<number, number>();
  for (const [bin, count] of counts) addTo(wider, Math.floor(bin / factor), count);
  return wider;
}

function addTo(counts: Map<number, number>, bin: number, count: number): void {
  counts.set(bin, (counts.get(bin) ?? 0) + count);
}
