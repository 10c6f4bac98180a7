/** How long a thread was ready to run but had no core, as Linux counts it. Elsewhere it reads as zero. */
import { closeSync, openSync, readSync } from 'node:fs';

/** A reading costs up to 10 µs when the caches are cold, so a thread that seldom waits for a core takes fewer. */
const READ_EVERY_MS = { least: 2, most: 20 };
/** The delay that may be expected between two readings, and so the error in that of a stall. */
const DELAY_BETWEEN_MS = 0.5;
const HISTORY = 1024;

const [SPACE, ZERO] = [32, 48];
const text = Buffer.alloc(96);

/** One of the numbers in `text`, read digit by digit: making strings of them costs as much as the system call. */
function field(index: number): number {
  let value = 0;
  for (let at = 0, spaces = 0; spaces <= index && at < text.length; at++) {
    if (text[at] === SPACE) spaces++;
    else if (spaces === index) value = value * 10 + (text[at]! - ZERO);
  }
  return value;
}

export class RunQueue {
  /** In all, at the last reading. */
  ranMs = 0;
  delayMs = 0;
  #file: number | undefined;
  #readMs = -Infinity;
  #dueMs = -Infinity;
  #readings = 0;
  readonly #timesMs = new Float64Array(HISTORY);
  readonly #delaysMs = new Float64Array(HISTORY);

  /** Of the calling thread, or of another process's first thread. */
  constructor(readonly pid: number | 'thread-self' = 'thread-self') {
    try {
      this.#file = openSync(`/proc/${pid}/schedstat`, 'r');
    } catch {
      this.#file = undefined;
    }
    this.sample(performance.now());
  }

  /** Call it at each stage's end. It takes a reading if one is due. */
  sample(nowMs: number): void {
    if (nowMs >= this.#dueMs) this.read(nowMs);
  }

  read(nowMs: number): void {
    if (this.#file === undefined) return;
    try {
      readSync(this.#file, text, 0, text.length, 0);
    } catch {
      return this.close();
    }
    const delayMs = field(1) / 1e6;
    const calmMs = ((nowMs - this.#readMs) * DELAY_BETWEEN_MS) / (delayMs - this.delayMs) || 0;
    this.#dueMs = nowMs + Math.max(READ_EVERY_MS.least, Math.min(READ_EVERY_MS.most, calmMs));
    this.#readMs = nowMs;
    this.ranMs = field(0) / 1e6;
    this.delayMs = delayMs;
    const at = this.#readings++ % HISTORY;
    this.#timesMs[at] = nowMs;
    this.#delaysMs[at] = this.delayMs;
  }

  /** The delay between the readings on either side of a stretch of `performance.now()` that has just ended. */
  delayBetween(startMs: number, endMs: number): number {
    if (this.#readMs < endMs) this.read(performance.now());
    let afterMs = this.delayMs;
    for (let reading = this.#readings - 1; reading >= Math.max(0, this.#readings - HISTORY); reading--) {
      const at = reading % HISTORY;
      if (this.#timesMs[at]! <= startMs) return Math.min(endMs - startMs, afterMs - this.#delaysMs[at]!);
      if (this.#timesMs[at]! >= endMs) afterMs = this.#delaysMs[at]!;
    }
    return 0;
  }

  close(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }
}
