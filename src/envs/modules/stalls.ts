/**
 * An asynchronous step that blocks the thread makes every other pending step late too, and would be lost among them.
 * A stretch in which the thread was busy and no step ended is charged to the step that ends next, and to no other.
 */
import { performance } from 'node:perf_hooks';

/** Anything shorter may be the loop's own work between steps. */
export const STALL_MS = 5;

/** For this thread: its stalls in all, and its busy time at the last mark. */
export const stalls = { totalMs: 0, markMs: 0 };

/** Notes that a step has just ended or begun, and returns how long the thread was busy since the last one did. */
export function mark(nowMs: number): number {
  const previousMs = stalls.markMs;
  stalls.markMs = nowMs - performance.nodeTiming.idleTime;
  return stalls.markMs - previousMs;
}
