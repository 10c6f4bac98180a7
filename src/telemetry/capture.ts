import { randomUUID } from 'node:crypto';
import type { Directive } from '../core/stages.js';

/** A directive travels with a heartbeat, and the last steps take a while to come back. */
const GRACE_MS = 2000;

/** One job's part in a `stepwell trace`: asks its threads for every step, and collects them within the budget. */
export class Capture {
  /** Resolves to the number of steps, once they are saved. */
  readonly saved: Promise<number>;
  readonly #id = randomUUID();
  readonly #lines: string[] = [];
  readonly #untilMs: number;
  #close!: () => void;

  constructor(
    private readonly request: { forMs: number; maxSteps: number; episode?: number },
    private readonly threads: () => number,
    save: (lines: string[]) => Promise<void>,
  ) {
    this.#untilMs = performance.now() + request.forMs;
    const timer = setTimeout(() => this.#close(), request.forMs + GRACE_MS);
    this.saved = new Promise<void>((resolve) => (this.#close = resolve)).then(async () => {
      clearTimeout(timer);
      const lines = this.#lines.slice(0, request.maxSteps);
      if (lines.length > 0) await save(lines);
      return lines.length;
    });
  }

  /** Each thread gets its share of the budget, except that one episode is on one thread. */
  get directive(): Directive | undefined {
    const { maxSteps, episode } = this.request;
    const forMs = this.#untilMs - performance.now();
    const steps = episode === undefined ? Math.ceil(maxSteps / Math.max(1, this.threads())) : maxSteps;
    return forMs > 0 ? { id: this.#id, forMs, steps, episode } : undefined;
  }

  add(lines: string[]): void {
    if (this.#lines.length < this.request.maxSteps) this.#lines.push(...lines);
    if (this.#lines.length >= this.request.maxSteps) this.#close();
  }

  /** Saves what has come so far. A failure is for whoever waits on `saved`. */
  async end(): Promise<void> {
    this.#close();
    await this.saved.catch(() => undefined);
  }
}
