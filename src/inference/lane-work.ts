import { Turns } from '../core/promises.js';
import { runBatch } from './batch.js';
import type { LaneCall } from './lane-calls.js';
import { Runner } from './runner.js';
import { checkDevice } from './session.js';
import { Witness } from './witness.js';

/** The policies of one lane, and the calls made on them, which run one at a time and in order. */
export class LaneWork {
  readonly #runners = new Map<string, Runner>();
  readonly #witness = new Witness();
  readonly #turns = new Turns();

  perform(call: LaneCall): Promise<unknown> {
    return this.#turns.take(() => this.#perform(call));
  }

  async #perform({ name, order }: LaneCall): Promise<unknown> {
    switch (name) {
      case 'forward':
        return runBatch(this.#runners.get(order.key)!, order, this.#witness);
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
        this.#runners.get(order)?.release();
        return void this.#runners.delete(order);
      case 'close':
        this.#witness.close();
        for (const runner of this.#runners.values()) runner.release();
    }
  }
}
