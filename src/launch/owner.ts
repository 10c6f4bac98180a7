/** Holds resources, and closes them in the reverse of the order in which they came. Closing twice is safe. */
export class Owner {
  readonly #closers: (() => unknown)[] = [];
  #closing: Promise<void> | undefined;

  own<T extends { close(): unknown }>(resource: T): T {
    this.defer(() => resource.close());
    return resource;
  }

  defer(close: () => unknown): void {
    this.#closers.unshift(close);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#closeAll());
  }

  async #closeAll(): Promise<void> {
    const errors: unknown[] = [];
    for (const close of this.#closers) {
      try {
        await close();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
  }
}
