import { giveBack } from '../wire/spares.js';
import { Batches } from './batch.js';
import type { BatchOrder, BatchResult, LaneCall } from './lane-calls.js';
import { numbersIn, routeIn } from './route.js';
import { Runner } from './runner.js';
import { checkDevice } from './session.js';
import { Witness } from './witness.js';

const REMEMBERED_ROUTES = 1024;

/** The policies of one lane, and the calls made on them. Each call must end before the next is made. */
export class LaneWork {
  readonly #runners = new Map<string, Runner>();
  readonly #routes = new Map<number, Batches>();
  readonly #witness = new Witness();

  constructor(private readonly serverId: string) {}

  /** @throws InputError when the requests do not fit the model. */
  forward(order: BatchOrder): Promise<BatchResult> {
    const heading = order.shift()!;
    const { route, batch } = numbersIn(heading);
    let batches = this.#routes.get(route);
    if (!batches) {
      const { key, ...signature } = routeIn(heading);
      batches = new Batches(this.#runners.get(key)!, signature, this.#witness, this.serverId);
      if (this.#routes.size >= REMEMBERED_ROUTES) this.#routes.clear();
      this.#routes.set(route, batches);
    }
    giveBack(heading.buffer);
    return batches.run(batch, order);
  }

  async perform({ name, order }: Exclude<LaneCall, { name: 'forward' }>): Promise<unknown> {
    switch (name) {
      case 'check':
        return checkDevice(order);
      case 'load': {
        const runner = new Runner(order);
        const loaded = await runner.load();
        this.#runners.set(order.key, runner);
        this.#witness.loaded = true;
        return loaded;
      }
      case 'release':
        for (const [route, { runner }] of this.#routes) if (runner.order.key === order) this.#routes.delete(route);
        this.#runners.get(order)?.release();
        return void this.#runners.delete(order);
      case 'close':
        this.#witness.close();
        for (const runner of this.#runners.values()) runner.release();
    }
  }
}
