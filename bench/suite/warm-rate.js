import { explain } from '../../dist/index.js';

/** The shares of a job's steps between which it is timed. */
const WARM = { from: 0.5, to: 0.9 };

/**
 * A finished run's rate once its environments are made and its code is compiled, and before they run out of episodes.
 * That is how the peers are timed.
 */
export async function warmRate(dir) {
  const { stepsPerSecond: rates } = (await explain(dir)).timeline;
  const total = rates.reduce((sum, rate) => sum + rate);
  let done = 0;
  const warm = rates.filter((rate) => (done += rate) > WARM.from * total && done - rate < WARM.to * total);
  return warm.reduce((sum, rate) => sum + rate) / warm.length;
}
