/** Deadlines for promises that may never settle. One timer serves them all, as a timer for each step costs more. */
import { TICK_MS, ticksFor } from '../../core/ticks.js';

export interface Deadline {
  ticksLeft: number;
  expire(): void;
}

const pending = new Set<Deadline>();
let timer: NodeJS.Timeout | undefined;

function tick(): void {
  if (pending.size === 0) {
    clearInterval(timer);
    timer = undefined;
  }
  for (const deadline of pending) {
    if (--deadline.ticksLeft > 0) continue;
    pending.delete(deadline);
    deadline.expire();
  }
}

export function setDeadline(timeoutMs: number, expire: () => void): Deadline {
  const deadline = { ticksLeft: ticksFor(timeoutMs), expire };
  pending.add(deadline);
  timer ??= setInterval(tick, TICK_MS);
  return deadline;
}

/** False when it had already expired or been cleared. */
export function clearDeadline(deadline: Deadline): boolean {
  return pending.delete(deadline);
}

/** Settles as `work` does, or rejects with `late()` once the time is up. */
export function withDeadline<T>(work: PromiseLike<T>, timeoutMs: number, late: () => Error): Promise<T> {
  return new Promise((resolve, reject) => {
    const deadline = setDeadline(timeoutMs, () => reject(late()));
    void Promise.resolve(work)
      .then(resolve, reject)
      .finally(() => clearDeadline(deadline));
  });
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}
