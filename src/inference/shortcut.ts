import type { BatchOrder, BatchResult, LaneCall, Loaded, LoadOrder } from './lane-calls.js';
import type { LaneWork } from './lane-work.js';

/** Waking a lane, and being woken by it, takes about this long when both have been asleep. */
const HOP_MS = 0.15;
/** The first copy stops the main thread for about 50 ms, so a policy first has to lose as much in hops. */
const BATCHES_BEFORE_COPYING = 600;
/** A copy pays for its loading in about this many batches, and a new version can expect as many as the last one had. */
const BATCHES_TO_PAY = 32;

/**
 * Runs on the main thread the batches that take less time than handing them to a lane would. That about halves the
 * wait for a lone row of a small network. Only graphs that are batched qualify, as they cannot loop or branch on data.
 */
export class Shortcut {
  busy = false;
  #work: Promise<LaneWork> | undefined;
  /** By policy: the small batches seen so far, how many it takes to get a copy, and the state of that copy. */
  readonly #states = new Map<string, { batches: number; copyAt: number; copy?: 'loading' | 'ready' }>();

  /** The policy `key` is the next version of `earlier`. */
  succeed(earlier: string, key: string): void {
    if ((this.#states.get(earlier)?.batches ?? 0) >= BATCHES_TO_PAY) this.#states.set(key, { batches: 0, copyAt: 0 });
  }

  /** Whether to run these rows here. It learns from being asked which policies to load. */
  accepts(order: LoadOrder, { plan, structure }: Loaded, rows: number): boolean {
    const measured = plan.oneRowMs > 0 && plan.batching !== 'single' && order.device === 'cpu';
    if (!measured || plan.oneRowMs + rows * plan.rowMs > HOP_MS) return false;
    const state = this.#states.get(order.key) ?? { batches: 0, copyAt: BATCHES_BEFORE_COPYING };
    this.#states.set(order.key, state);
    if (state.batches++ < state.copyAt || state.copy) return state.copy === 'ready' && !this.busy;
    state.copy = 'loading';
    // A copy that fails to load is never ready, and the lanes carry on.
    this.#perform({ name: 'load', order: { ...order, known: { plan, structure } } }).then(
      () => (state.copy = 'ready'),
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
    if (this.#states.get(key)?.copy) void this.#perform({ name: 'release', order: key });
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
