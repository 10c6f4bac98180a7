import type { BatchEvidence } from '../core/timings.js';
import { GpuWatch } from '../telemetry/gpu.js';
import { Machine } from '../telemetry/machine.js';
import { RunQueue } from '../telemetry/run-queue.js';

/** A pass this long is worth two readings of the run queue. A shorter one was not interrupted for long. */
const EXACT_MS = 1;
/** Evidence goes with every batch that might be called slow, and otherwise this often. */
const NOTABLE_MS = 2;
const EVERY_MS = 20;

/** Gathers, on one lane, what might explain a slow pass. Times are by `performance.now()`. */
export class Witness {
  /** Whether the lane has loaded a policy since its last pass. */
  loaded = false;
  readonly #runQueue = new RunQueue();
  readonly #main = new RunQueue(process.pid);
  readonly #machine = new Machine();
  readonly #gpus = new Map<string, GpuWatch>();
  #startMs = 0;
  #endMs = -Infinity;
  #lastPassMs = 0;
  #toldMs = -Infinity;
  #untold = { passMs: 0, delayMs: 0 };

  beforePass(): void {
    this.#startMs = performance.now();
    if (this.#lastPassMs >= EXACT_MS) this.#runQueue.read(this.#startMs);
    else this.#runQueue.sample(this.#startMs);
  }

  /** `queueMs` is the longest that any of the pass's requests waited. */
  afterPass(device: string, queueMs: number): BatchEvidence | undefined {
    const freeMs = Math.min(queueMs, this.#startMs - this.#endMs);
    const endMs = (this.#endMs = performance.now());
    const passMs = (this.#lastPassMs = endMs - this.#startMs);
    const { loaded: loading } = this;
    if (passMs >= EXACT_MS) this.#runQueue.read(endMs);
    const delayMs = passMs >= EXACT_MS ? this.#runQueue.delayBetween(this.#startMs, endMs) : 0;
    this.#untold.passMs += passMs;
    this.#untold.delayMs += delayMs;
    if (Math.max(passMs, freeMs) < NOTABLE_MS && endMs - this.#toldMs < EVERY_MS && !loading) return undefined;

    const delayed: BatchEvidence['delayed'] = [this.#untold.delayMs, this.#untold.passMs];
    this.#untold = { passMs: 0, delayMs: 0 };
    this.#toldMs = endMs;
    this.loaded = false;
    this.#main.read(endMs);
    const main = { ranMs: this.#main.ranMs, delayMs: this.#main.delayMs };
    return {
      delayMs,
      delayed,
      freeMs,
      loading,
      main,
      machine: { ...this.#machine.read(endMs), ...this.#gpu(device)?.readings },
    };
  }

  close(): void {
    this.#runQueue.close();
    this.#main.close();
    for (const gpu of this.#gpus.values()) gpu.close();
  }

  #gpu(device: string): GpuWatch | undefined {
    if (device !== 'cpu' && !this.#gpus.has(device)) this.#gpus.set(device, new GpuWatch(device));
    return this.#gpus.get(device);
  }
}
