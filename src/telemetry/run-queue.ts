/** How long a thread was ready to run but had no core, as Linux counts it. Elsewhere it reads as zero. */
import { closeSync, openSync, readSync } from 'node:fs';

/** A reading costs about 4 µs, so this often is a fifth of a percent. */
const READ_EVERY_MS = 2;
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

  /** Takes a reading, unless the last is recent. Called at each stage's end, it brackets every stall closely. */
  sample(nowMs: number): void {
    if (nowMs - this.#readMs >= READ_EVERY_MS) this.read(nowMs);
  }

  read(nowMs: number): void {
    this.#readMs = nowMs;
    if (this.#file === undefined) return;
    try {
      readSync(this.#file, text, 0, text.length, 0);
    } catch {
      return this.close();
    }
    this.ranMs = field(0) / 1e6;
    this.delayMs = field(1) / 1e6;
    const at = this.#readings++ % HISTORY;
    this.#timesMs[at] = nowMs;
    this.#delaysMs[at] = this.delayMs;
  }

  /** The delay between the readings on either side of a stretch of `performance.now()`. */
  delayBetween(startMs: number, endMs: number): number {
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
