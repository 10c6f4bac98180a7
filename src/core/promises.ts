/** Work that was started without being awaited, for its owner to wait for on closing. */
export class Pending {
  readonly #all = new Set<Promise<unknown>>();

  /** Gives `work` back. Its failure is for the caller to handle. */
  add<T>(work: Promise<T>): Promise<T> {
    const forget = (): boolean => this.#all.delete(work);
    this.#all.add(work);
    work.then(forget, forget);
    return work;
  }

  /** Resolves when all that has been added so far has ended, well or not. */
  async settled(): Promise<void> {
    await Promise.allSettled(this.#all);
  }
}

/** Runs work one piece at a time, in order. A piece that fails does not stop the next. */
export class Turns {
  #last: Promise<unknown> = Promise.resolve();

  take<T>(work: () => T | Promise<T>): Promise<T> {
    const done = this.#last.then(work);
    this.#last = done.catch(() => undefined);
    return done;
  }
}

/** Waits for all, so that what follows a failure does not overtake the rest. */
export async function allOrFirstError<T>(promises: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}
