/**
 * Finds where a series of levels rose and stayed up. Everything rests on weighted medians, so stalls move nothing, and
 * only rises count, so warm-up is never a finding. Levels are logarithms.
 */

export interface Sample {
  level: number;
  ms: number;
  steps: number;
}

export interface Shift {
  kind: 'jump' | 'drift';
  /** Indices of samples. `until` is the first that was normal again. */
  onset: number;
  until: number | undefined;
  before: Stretch;
  after: Stretch;
}

/** The samples from `from` up to `to`, and the level that stands for them. */
interface Stretch {
  from: number;
  to: number;
  level: number;
}

const LEAST_JUMP = Math.log(1.75);
const LEAST_DRIFT = Math.log(1.5);
/** A jump this large needs only a few steps before it and a moment after, since no noise looks like it. */
const PLAIN_JUMP = Math.log(8);
/** A level must hold for this share of the run, or this long. */
const HOLD = { share: 0.12, samples: 10, ms: 10_000 };
/** And whatever the run's length, for this much. */
const LEAST_STEPS = 12;
const LEAST_MS = { plain: 20, subtle: 300 };
/** A jump makes this share of its rise at once. In levels alone, a steep drift's start would pass for one. */
const SHARPNESS = { level: 0.7, ms: 0.55 };
const CLOSE_SAMPLES = 3;
const DRIFT_BLOCKS = 16;
const LEAST_DRIFT_BLOCKS = 3;
/** A drift's rise is at least this many times the scatter round its line. */
const DRIFT_CLARITY = 5;

export function findShifts(samples: readonly Sample[]): Shift[] {
  const series = new Series(samples);
  const edges = series.edges();
  const bounds = [0, ...edges.map(({ at }) => at), samples.length];
  const jumps = edges.flatMap((edge, index) => {
    const until = edges.slice(index).find(({ rise }) => rise < 0)?.at;
    return (edge.rise > 0 && series.jump(bounds[index]!, edge.at, bounds[index + 2]!, until)) || [];
  });
  // An edge that was no finding must not cut a drift in two.
  const cuts = [0, ...jumps.flatMap(({ onset, until }) => (until ? [onset, until] : [onset])), samples.length];
  cuts.sort((a, b) => a - b);
  return [...jumps, ...cuts.slice(1).flatMap((to, index) => series.drift(cuts[index]!, to) ?? [])];
}

class Series {
  /** Of the samples before each index. */
  readonly #totals = { ms: [0], steps: [0] };

  constructor(private readonly samples: readonly Sample[]) {
    const { ms, steps } = this.#totals;
    for (const sample of samples) {
      ms.push(ms.at(-1)! + sample.ms);
      steps.push(steps.at(-1)! + sample.steps);
    }
  }

  /** The places where the level rises or falls at once. */
  edges(): { at: number; rise: number }[] {
    const found = new Map<number, number>();
    for (let near = 1; near < this.samples.length; near++) {
      const rough = this.#across(near);
      if (Math.abs(rough.rise) < LEAST_JUMP) continue;
      const at = this.#bestCut(rough.before, rough.after);
      const { rise, before, after } = this.#across(at);
      if (Math.abs(rise) < LEAST_JUMP || rise * rough.rise < 0) continue;
      const close = {
        before: this.#stretch(Math.max(before.from, at - CLOSE_SAMPLES), at),
        after: this.#stretch(at, Math.min(after.to, at + CLOSE_SAMPLES)),
      };
      const addedMs = (from: Stretch, to: Stretch): number => Math.exp(to.level) - Math.exp(from.level);
      const added = addedMs(close.before, close.after) / addedMs(before, after);
      if ((close.after.level - close.before.level) / rise >= SHARPNESS.level && added >= SHARPNESS.ms)
        found.set(at, rise);
    }
    const edges = [...found].map(([at, rise]) => ({ at, rise })).sort((a, b) => a.at - b.at);
    // Two cuts of one edge have between them only the sample that straddles it, or nothing that differs from beyond.
    return edges.filter(({ at, rise }, index) => {
      const previous = edges[index - 1];
      if (!previous || previous.rise * rise < 0) return true;
      if (at - previous.at <= 2) return false;
      const beyond = this.#across(at).after.level;
      return Math.abs(beyond - this.#stretch(previous.at, at).level) >= LEAST_JUMP;
    });
  }

  jump(from: number, onset: number, to: number, until: number | undefined): Shift | undefined {
    const near = this.#across(onset);
    const before = this.#stretch(Math.max(from, near.before.from), onset);
    const after = this.#stretch(onset, Math.min(to, near.after.to));
    const end = until ?? this.samples.length;
    // The end of a lull is no jump, and nor is the start of a burst.
    const rise =
      Math.min(after.level, this.#stretch(onset, end).level) - Math.max(before.level, this.#stretch(0, onset).level);
    if (rise < LEAST_JUMP || this.#sum('steps', 0, onset) < LEAST_STEPS) return undefined;
    const leastMs = rise >= PLAIN_JUMP ? LEAST_MS.plain : LEAST_MS.subtle;
    const established = rise >= PLAIN_JUMP || this.#holds(0, onset, 0) || this.#sum('ms', 0, onset) >= LEAST_MS.subtle;
    return established && this.#holds(onset, end, leastMs) ? { kind: 'jump', onset, until, before, after } : undefined;
  }

  /** Fits a level, a steady rise and a level again to the medians of blocks. */
  drift(from: number, to: number): Shift | undefined {
    if (!this.#holds(from, to, 2 * LEAST_MS.subtle) || this.#sum('steps', from, to) < 4 * LEAST_STEPS) return undefined;
    const blocks = this.#blocks(from, to);
    // Warm-up runs until the level stops falling.
    const lowest = blocks.slice(0, DRIFT_BLOCKS / 4).reduce((low, block) => (block.level < low.level ? block : low));
    blocks.splice(0, blocks.indexOf(lowest));
    const levels = blocks.map(({ level }) => level);
    if (Math.max(...levels) - Math.min(...levels) < LEAST_DRIFT / 2) return undefined;
    let best: (ReturnType<typeof fitRamp> & { first: number; last: number }) | undefined;
    for (let first = 0; first < levels.length; first++) {
      for (let last = first + 1; last <= levels.length; last++) {
        const fit = fitRamp(levels, first, last);
        if (fit.scatter < (best?.scatter ?? Infinity)) best = { ...fit, first, last };
      }
    }
    if (!best || levels.length < DRIFT_BLOCKS / 2) return undefined;
    const { base, rise, scatter, first, last } = best;
    if (rise < Math.max(LEAST_DRIFT, DRIFT_CLARITY * scatter)) return undefined;
    if (last - first < LEAST_DRIFT_BLOCKS) {
      // Too quick for a drift, and too ragged to have been an edge.
      const cut = blocks[Math.min(blocks.length - 1, (first + last + 1) >> 1)]!.from;
      const onset = this.#bestCut(this.#stretch(blocks[0]!.from, cut), this.#stretch(cut, to));
      return this.jump(from, onset, to, to < this.samples.length ? to : undefined);
    }
    const ends = Math.ceil((last - first) / 5);
    return {
      kind: 'drift',
      onset: blocks[first]!.from,
      until: undefined,
      before: { from: blocks[0]!.from, to: blocks[first + ends - 1]!.to, level: base },
      after: { from: blocks[last - ends]!.from, to, level: Math.max(base + rise, levels.at(-1)!) },
    };
  }

  #holds(from: number, to: number, leastMs: number): boolean {
    const ms = this.#sum('ms', from, to);
    const long = this.#weight(from, to) >= HOLD.share || ms >= HOLD.ms;
    return long && ms >= leastMs && this.#sum('steps', from, to) >= LEAST_STEPS;
  }

  /** The levels on either side of a cut, each over what a level must hold for. */
  #across(at: number): { before: Stretch; after: Stretch; rise: number } {
    const enough = (from: number, to: number): boolean =>
      (to - from >= HOLD.samples && this.#weight(from, to) >= HOLD.share) || this.#sum('ms', from, to) >= HOLD.ms;
    let [from, to] = [at - 1, at + 1];
    while (from > 0 && !enough(from, at)) from--;
    while (to < this.samples.length && !enough(at, to)) to++;
    const [before, after] = [this.#stretch(from, at), this.#stretch(at, to)];
    return { before, after, rise: after.level - before.level };
  }

  /** The cut that leaves the fewest samples nearer to the other side's level. */
  #bestCut(before: Stretch, after: Stretch): number {
    const [middle, half] = [(before.level + after.level) / 2, (after.level - before.level) / 2];
    let best = { at: after.from, score: Infinity };
    for (let at = before.from + 1, score = 0; at < after.to; at++) {
      score += Math.max(-1, Math.min(1, (this.samples[at - 1]!.level - middle) / half));
      if (score < best.score) best = { at, score };
    }
    return best.at;
  }

  #blocks(from: number, to: number): Stretch[] {
    const each = this.#weight(from, to) / DRIFT_BLOCKS;
    const blocks: Stretch[] = [];
    for (let start = from, end = from + 1; end <= to; end++) {
      if (end < to && this.#weight(from, end) < each * (blocks.length + 1)) continue;
      blocks.push(this.#stretch(start, end));
      start = end;
    }
    return blocks;
  }

  #stretch(from: number, to: number): Stretch {
    const order = [];
    for (let index = from; index < to; index++) order.push(index);
    order.sort((a, b) => this.samples[a]!.level - this.samples[b]!.level);
    let left = this.#weight(from, to) / 2;
    const median = order.find((index) => (left -= this.#weight(index, index + 1)) <= 0) ?? from;
    return { from, to, level: this.samples[median]!.level };
  }

  /** Half by time and half by steps, since a slow stretch has much of one and a fast stretch of the other. */
  #weight(from: number, to: number): number {
    const { ms, steps } = this.#totals;
    const all = this.samples.length;
    return ((ms[to]! - ms[from]!) / (ms[all]! || 1) + (steps[to]! - steps[from]!) / steps[all]!) / 2;
  }

  #sum(of: 'ms' | 'steps', from: number, to: number): number {
    return this.#totals[of][to]! - this.#totals[of][from]!;
  }
}

/** Least squares for levels that begin to rise at block `first` and have risen by the start of block `last`. */
function fitRamp(levels: number[], first: number, last: number): { base: number; rise: number; scatter: number } {
  const mean = (values: number[]): number => values.reduce((sum, value) => sum + value, 0) / values.length;
  const shape = levels.map((_, index) => Math.max(0, Math.min(1, (index + 0.5 - first) / (last - first))));
  const [meanShape, meanLevel] = [mean(shape), mean(levels)];
  const covariance = mean(shape.map((x, index) => (x - meanShape) * (levels[index]! - meanLevel)));
  const rise = covariance / mean(shape.map((x) => (x - meanShape) ** 2));
  const base = meanLevel - rise * meanShape;
  return { base, rise, scatter: Math.sqrt(mean(shape.map((x, index) => (levels[index]! - base - rise * x) ** 2))) };
}
