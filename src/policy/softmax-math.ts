/**
 * `exp` and `log` for the values that a softmax meets, by a table and a short series, to within 1e-15. A call of
 * `Math.exp` or `Math.log` leaves compiled code, and for a small policy those calls cost a quarter of a forward pass.
 */

/** Entries for each unit, so that a series has to reach no further than 1/128. */
const DENSITY = 64;
const REACH = 24;
const EXPS = new Float64Array(DENSITY * REACH + 1).map((_, at) => Math.exp(-at / DENSITY));
const LOGS = new Float64Array(DENSITY * REACH + 1).map((_, at) => Math.log(at / DENSITY));

/** `Math.exp(-gap)` for a gap from 0 up, such as that between a logit and the largest. */
export function weightOf(gap: number): number {
  if (!(gap < REACH)) return Math.exp(-gap);
  const at = (gap * DENSITY + 0.5) | 0;
  const x = at / DENSITY - gap;
  const q = x * x;
  return EXPS[at]! * (1 + (x + q * (1 / 2 + x * (1 / 6) + q * (1 / 24 + x * (1 / 120)))));
}

/** `Math.log(total)` for a total from 1 up, such as a sum of those weights. */
export function logOf(total: number): number {
  if (!(total < REACH)) return Math.log(total);
  const at = (total * DENSITY + 0.5) | 0;
  const nearest = at / DENSITY;
  // Twice the inverse hyperbolic tangent of x is the logarithm of total / nearest.
  const x = (total - nearest) / (total + nearest);
  const q = x * x;
  return LOGS[at]! + x * (2 + q * (2 / 3 + q * (2 / 5)));
}
