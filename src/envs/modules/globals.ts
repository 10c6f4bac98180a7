/** What a module can share with the rest of its thread, beyond its own variables. */
import { uniformOf } from '../../core/seeds.js';
import type { VectorEnv } from '../contract.js';
import type { GroupState } from '../group-state.js';

/** As they were before any module was loaded. */
const FIRST_GLOBALS = new Set(Object.getOwnPropertyNames(globalThis));

/** Deletes the globals that a module has added. Those of packages stay, since Node never loads a package twice. */
export function forgetGlobals(mentions: (word: string) => boolean): void {
  for (const name of Object.getOwnPropertyNames(globalThis)) {
    if (!FIRST_GLOBALS.has(name) && mentions(name)) Reflect.deleteProperty(globalThis, name);
  }
}

/** Has `Math.random` follow the episode's seed while one slot's `reset` and `step` run, up to their first `await`. */
export function pinRandom(env: VectorEnv, state: GroupState): VectorEnv {
  let draws = 0;
  const pinned = (call: () => void | Promise<void>): void | Promise<void> => {
    const { random } = Math;
    Math.random = () => uniformOf(state.seed[0]!, draws++);
    try {
      return call();
    } finally {
      Math.random = random;
    }
  };
  return {
    reset(slots) {
      draws = 0;
      return pinned(() => env.reset(slots));
    },
    step: (slots) => pinned(() => env.step(slots)),
    counters: () => env.counters?.(),
    close: () => env.close(),
  };
}
