import { didYouMean } from '../../core/suggest.js';
import { show } from '../show.js';
import { Breach } from './faults.js';
import { isRecord } from './values.js';

/**
 * Turns objects by agent name into lists by agent. Going through an object's keys is several times faster than looking
 * each name up, which for a small game is a good part of its step.
 */
export class ByAgent {
  /** What the last object held. It is overwritten by the next. */
  readonly values: unknown[];
  readonly #indexOf: ReadonlyMap<string, number>;

  /** `what` is the object's name in a result, and `listedIn` is where a user has named the agents. */
  constructor(
    private readonly names: readonly string[],
    private readonly what: string,
    private readonly listedIn: string,
  ) {
    this.values = names.map(() => undefined);
    this.#indexOf = new Map(names.map((name, index) => [name, index]));
  }

  clear(): void {
    const { values } = this;
    for (let index = 0; index < values.length; index++) values[index] = undefined;
  }

  /** @throws Breach unless `given` is an object whose keys are all agents. */
  read(given: unknown): void {
    const { names, values, what } = this;
    if (!isRecord(given)) throw new Breach(`${what} must be an object by agent name, but is ${show(given)}`);
    this.clear();
    let found = 0;
    let index = -1;
    for (const name in given) {
      // Keys mostly come in the agents' order.
      index = index + 1 < names.length ? index + 1 : 0;
      if (names[index] !== name) index = this.#indexOf.get(name) ?? this.#refuse(name);
      values[index] = given[name];
      found++;
    }
    // A class's getters are not among the keys.
    if (found < names.length) names.forEach((name, at) => (values[at] ??= given[name]));
  }

  #refuse(name: string): never {
    const { what, listedIn, names } = this;
    throw new Breach(`${what} has "${name}", which is not in ${listedIn}.${didYouMean(name, names)}`);
  }
}
