import type { BatchOrder, BatchResult, LaneCall, Loaded, LoadOrder } from './lane-calls.js';
import type { LaneWork } from './lane-work.js';

/** Waking a lane, and being woken by it, takes about this long. */
const HOP_MS = 0.06;
/** Loading a copy stops the main thread for a moment, so a policy first has to show that it will gain. */
const BATCHES_BEFORE_COPYING = 300;

/**
 * Runs on the main thread the batches that take less time than handing them to a lane would. That about halves the
 * wait for a lone row of a small network. Only graphs that are batched qualify, as they cannot loop or branch on data.
 */
export class Shortcut {
  busy = false;
  #work: Promise<LaneWork> | undefined;
  /** By policy: the small batches seen so far, then the state of its copy. */
  readonly #states = new Map<string, number | 'loading' | 'ready'>();

  /** Whether to run these rows here. It learns from being asked which policies to load. */
  accepts(order: LoadOrder, { plan, structure }: Loaded, rows: number): boolean {
    const measured = plan.oneRowMs > 0 && plan.batching !== 'single' && order.device === 'cpu';
    if (!measured || plan.oneRowMs + rows * plan.rowMs > HOP_MS) return false;
    const state = this.#states.get(order.key) ?? 0;
    if (typeof state !== 'number') return state === 'ready' && !this.busy;
    this.#states.set(order.key, state < BATCHES_BEFORE_COPYING ? state + 1 : 'loading');
    if (state < BATCHES_BEFORE_COPYING) return false;
    // A copy that fails to load is never ready, and the lanes carry on.
    this.#perform({ name: 'load', order: { ...order, known: { plan, structure } } }).then(
      () => this.#states.get(order.key) === 'loading' && this.#states.set(order.key, 'ready'),
      () => undefined,
    );
    return false;
  }

  async forward(order: BatchOrder): Promise<BatchResult> {
    this.busy = true;
    try {
      return (await this.#perform({ name: 'forward', order })) as BatchResult;
    } finally {
      this.busy = false;
    }
  }

  release(key: string): void {
    if (typeof this.#states.get(key) === 'string') void this.#perform({ name: 'release', order: key });
    this.#states.delete(key);
  }

  async close(): Promise<void> {
    this.#states.clear();
    const work = await this.#work;
    this.#work = undefined;
    await work?.perform({ name: 'close', order: undefined });
  }

  async #perform(call: LaneCall): Promise<unknown> {
    this.#work ??= import('./lane-work.js').then(({ LaneWork }) => new LaneWork());
    return (await this.#work).perform(call);
  }
}
