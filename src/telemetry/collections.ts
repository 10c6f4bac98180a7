import { PerformanceObserver, type PerformanceEntry } from 'node:perf_hooks';

/** Enough for a window of the busiest thread. */
const REMEMBERED = 512;

/** This thread's pauses for garbage collection. They are reported a turn of the event loop late. */
export class Collections {
  #totalMs = 0;
  #recent: PerformanceEntry[] = [];
  readonly #observer = new PerformanceObserver((list) => this.#note(list.getEntries()));

  constructor() {
    this.#observer.observe({ entryTypes: ['gc'] });
  }

  get totalMs(): number {
    this.#note(this.#observer.takeRecords());
    return this.#totalMs;
  }

  /** How much of a stretch of `performance.now()` they took. */
  within(startMs: number, endMs: number): number {
    this.#note(this.#observer.takeRecords());
    let ms = 0;
    for (const { startTime, duration } of this.#recent) {
      ms += Math.max(0, Math.min(endMs, startTime + duration) - Math.max(startMs, startTime));
    }
    return ms;
  }

  close(): void {
    this.#observer.disconnect();
  }

  #note(entries: PerformanceEntry[]): void {
    for (const entry of entries) {
      this.#totalMs += entry.duration;
      if (this.#recent.push(entry) > 2 * REMEMBERED) this.#recent = this.#recent.slice(REMEMBERED);
    }
  }
}
