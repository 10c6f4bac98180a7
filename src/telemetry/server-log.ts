import type { Batch } from '../core/inference.js';
import type { BatchEvidence, Ratio, Readings } from '../core/timings.js';

const REMEMBERED = 256;
/** Readings further than this from a stall say too little about it. */
const SLACK_MS = 50;

/** A batch's id begins with its server's. */
const serverOf = ({ id }: Batch): string => id.slice(0, id.lastIndexOf('-'));

/** The evidence that inference servers have lately sent one thread. Times are by `performance.now()`. */
export class ServerLog {
  /** Of the server that spoke last. */
  machine: Readings = {};
  readonly #entries: ({ server: string; atMs: number } & BatchEvidence['main'])[] = [];

  /** Gives how long the server's main thread has waited for a core since its last evidence, and run or waited. */
  add(batch: Batch, evidence: BatchEvidence, atMs: number): Ratio {
    const server = serverOf(batch);
    const { ranMs, delayMs } = evidence.main;
    const last = this.#entries.findLast((entry) => entry.server === server) ?? evidence.main;
    this.machine = evidence.machine;
    // Two lanes' replies can overtake each other.
    if (ranMs < last.ranMs || delayMs < last.delayMs) return [0, 0];
    if (this.#entries.push({ server, atMs, ranMs, delayMs }) > REMEMBERED) this.#entries.shift();
    return [delayMs - last.delayMs, delayMs - last.delayMs + ranMs - last.ranMs];
  }

  /** How long the main thread of a batch's server waited for a core in a stretch, where that is known. */
  delayBetween(batch: Batch, startMs: number, endMs: number): number {
    const entries = this.#entries.filter(({ server }) => server === serverOf(batch));
    const before = entries.findLast(({ atMs }) => atMs <= startMs && atMs > startMs - SLACK_MS);
    const after = entries.findLast(({ atMs }) => atMs >= endMs && atMs < endMs + SLACK_MS);
    return before && after ? Math.min(endMs - startMs, after.delayMs - before.delayMs) : 0;
  }
}
