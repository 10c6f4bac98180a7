/** The versions that learners have published, and the order in which threads go from one to the next. */
import { allOrFirstError, Turns } from '../core/promises.js';
import type { Weights } from '../policy/weights.js';

/** The threads that act on one learner's versions. */
export interface Swap<Thread> {
  threads: readonly Thread[];
  /** Resolves to false if the thread is lost first. Rejects if it cannot run the version. */
  prepare(thread: Thread): Promise<boolean>;
  /** Makes the version the learner's current one. */
  adopt(): void;
  switchOver(thread: Thread): Promise<unknown>;
}

export class Versions {
  readonly #byHash = new Map<string, Weights>();
  readonly #turns = new Turns();

  /** Two versions with the same weights have the same hash, so one that is replaced may still be `inUse`. */
  constructor(
    private readonly inUse: (hash: string) => boolean,
    private readonly unload: (hash: string) => void,
  ) {}

  /** What an inference server may fetch. */
  get(hash: string): Weights | undefined {
    return this.#byHash.get(hash);
  }

  /** Changes of version and the greeting of a thread take turns, so that none begins on a version that is retired. */
  inTurn<T>(work: () => T | Promise<T>): Promise<T> {
    return this.#turns.take(work);
  }

  /**
   * Call it in turn. All threads load the weights before any switches, so a version that one of them cannot run changes
   * nothing. False when there was no thread to try it on.
   */
  async swap<Thread>(oldHash: string, weights: Weights, swap: Swap<Thread>): Promise<boolean> {
    let unused = weights.hash;
    this.#byHash.set(weights.hash, weights);
    try {
      if (!(await allOrFirstError(swap.threads.map((thread) => swap.prepare(thread)))).includes(true)) return false;
      unused = oldHash;
      swap.adopt();
      await allOrFirstError(swap.threads.map((thread) => swap.switchOver(thread)));
      return true;
    } finally {
      this.retire(unused);
    }
  }

  /** Call it in turn. */
  retire(hash: string): void {
    if (this.inUse(hash)) return;
    this.#byHash.delete(hash);
    this.unload(hash);
  }
}
