/** Watches an instance's numbers for one that grows from episode to episode, which may change its play at any time. */

/** Once could be the difference between a new instance and any used one. */
const LEAST_RISES = 2;

export class Counters {
  /** By path. `rises` is -Infinity for one that has ever fallen. */
  readonly #seen = new Map<string, { value: number; rises: number }>();
  #resets = 0;

  /** The path of one that has only risen. */
  get growing(): string | undefined {
    for (const [path, { rises }] of this.#seen) if (rises >= LEAST_RISES) return path;
    return undefined;
  }

  /** Looking takes a while, so unless it is `needed` it is done at the first resets and then ever more seldom. */
  afterReset(look: () => Record<string, number> | undefined, needed = false): void {
    const every = 2 ** Math.max(0, Math.floor(Math.log2(++this.#resets)) - 2);
    if (this.#resets % every !== 0 && !needed) return;
    for (const [path, value] of Object.entries(look() ?? {})) {
      const last = this.#seen.get(path) ?? { value, rises: 0 };
      this.#seen.set(path, { value, rises: value < last.value ? -Infinity : last.rises + Number(value > last.value) });
    }
  }
}
