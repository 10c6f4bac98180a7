/** Sweeps without a heartbeat after which a worker or a server, and a worker's hold on a task, is given up. */
export const MAX_SILENT_SWEEPS = 12;

/** The members of one kind that have been heard from lately. Silence is counted in sweeps, not read off a clock. */
export class Registry<T> {
  readonly #members = new Map<string, { value: T; silentSweeps: number }>();

  constructor(private readonly maxSilentSweeps = MAX_SILENT_SWEEPS) {}

  /** True when the member is new. */
  hear(id: string, value: T): boolean {
    const isNew = !this.#members.has(id);
    this.#members.set(id, { value, silentSweeps: 0 });
    return isNew;
  }

  has(id: string): boolean {
    return this.#members.has(id);
  }

  delete(id: string): void {
    this.#members.delete(id);
  }

  get entries(): [string, T][] {
    return [...this.#members].map(([id, { value }]) => [id, value]);
  }

  get ids(): string[] {
    return [...this.#members.keys()];
  }

  get values(): T[] {
    return [...this.#members.values()].map(({ value }) => value);
  }

  /** Returns the members that it dropped. */
  sweep(): string[] {
    const silent = this.ids.filter((id) => ++this.#members.get(id)!.silentSweeps > this.maxSilentSweeps);
    for (const id of silent) this.#members.delete(id);
    return silent;
  }
}

export function threadsOf(workers: Registry<number>): number {
  return workers.values.reduce((sum, threads) => sum + threads, 0);
}
