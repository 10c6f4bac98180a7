import { clockMs, type Plan } from './lane-calls.js';
import { PAD_ROWS, Passes } from './passes.js';
import { outputsOf, type Reference } from './probe.js';
import { repeatRows, rowBytesOf, type Rows } from './rows.js';
import { areIdentical } from './samples.js';
import type { Session } from './session.js';

/**
 * On the CPU, a few hundred rows pay for reading the weights and still leave activations in the cache. Only a tiny
 * network gains from more, until the fixed cost of a pass is small beside this.
 */
const CPU_ROWS = 256;
const CPU_PASS_MS = 0.5;
const MOST_ROWS = 4096;
const MOST_PASS_BYTES = 2 ** 27;
/** A GPU's passes are warmed up, and allowed to grow, until one takes this long. */
const GPU_PASS_MS = 20;
/** The best of a few timings is taken, as far as this allows. */
const TIMING_MS = 10;

export type Speed = Pick<Plan, 'passRows' | 'rowMs' | 'oneRowMs'>;

/** What stands in for a measurement until a model's shapes are known. */
export const UNKNOWN_SPEED: Speed = { passRows: CPU_ROWS, rowMs: 0.001, oneRowMs: 0 };

/** Runs the sizes that will be served, so that no request pays for allocation or compiling, and times them. */
export function warmUp(session: Session, batching: Plan['batching'], reference: Reference): Speed {
  const { inputs, names } = reference;
  const time = (count: number): number => {
    const passes = new Passes(session, batching, Math.max(count, PAD_ROWS));
    const rows = [repeatRows(inputs, count)];
    // The first pass of a size on a GPU compiles.
    if (session.device !== 'cpu') passes.run(rows, names);
    let bestMs = Infinity;
    for (let tries = 0, spentMs = 0; tries < 3 && spentMs < TIMING_MS; tries++) {
      const startMs = clockMs();
      passes.run(rows, names);
      spentMs += clockMs() - startMs;
      bestMs = Math.min(bestMs, clockMs() - startMs);
    }
    return bestMs;
  };
  const oneRowMs = time(1);
  if (batching === 'single') return { passRows: 1, oneRowMs, rowMs: oneRowMs };

  const fitting = 2 ** Math.floor(Math.log2(MOST_PASS_BYTES / rowBytesOf(inputs)));
  const mostRows = Math.max(PAD_ROWS, Math.min(MOST_ROWS, fitting));
  const cpu = session.device === 'cpu';
  let rows = Math.min(cpu ? 2 * PAD_ROWS : PAD_ROWS, mostRows);
  let passMs = time(rows);
  while (rows < mostRows && passMs < (cpu ? CPU_PASS_MS : GPU_PASS_MS)) passMs = time((rows *= 2));
  // The floor keeps noise from making a row seem free.
  const rowMs = Math.max(passMs - oneRowMs, passMs / 10) / (rows - 1);
  const usualRows = Math.min(CPU_ROWS, mostRows);
  if (rows <= usualRows) return { passRows: usualRows, oneRowMs, rowMs };
  if (!cpu) return { passRows: rows, oneRowMs, rowMs };

  // The size came from timing, so it must be one that changes no result.
  const many = repeatRows(inputs, rows);
  const inPassesOf = (passRows: number): Rows => outputsOf(new Passes(session, batching, passRows), many, reference);
  const steady = areIdentical(inPassesOf(rows), inPassesOf(usualRows));
  return { passRows: steady ? rows : usualRows, oneRowMs, rowMs };
}
