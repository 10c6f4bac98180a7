/** Deadlines are counted in ticks of a timer rather than read off a clock: a frozen machine fails nothing on thawing. */
export const TICK_MS = 100;

/** The number of ticks after which at least `timeoutMs` has surely passed. */
export function ticksFor(timeoutMs: number): number {
  return Math.ceil(timeoutMs / TICK_MS) + 1;
}
