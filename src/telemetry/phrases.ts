/** Quantities as results and explanations word them. Plain arithmetic, since the first `Intl` call takes 25 ms. */
import type { Cause } from '../core/timings.js';

const rounded = (value: number): string => `${Number(value.toPrecision(value < 10 ? 2 : 3))}`;
const grouped = (digits: string): string => digits.replace(/\B(?=(\d{3})+$)/g, ',');

export function duration(ms: number): string {
  if (ms < 0.01) return `${rounded(ms * 1000)} µs`;
  return ms < 1000 ? `${rounded(ms)} ms` : `${rounded(ms / 1000)} s`;
}

export const percent = (share: number): string => `${Math.round(share * 100)}%`;
export const times = (factor: number): string => `${rounded(factor)} times`;
export const megabytes = (bytes: number): string => `${Math.round(bytes / 1e6)} MB`;
export const whole = (value: number): string => grouped(`${Math.round(value)}`);

/** To at most so many significant digits, without an exponent. */
export function significant(value: number, digits: number): string {
  const near = Number(value.toPrecision(digits));
  if (!Number.isFinite(near) || Math.abs(near) >= 1e21) return `${near}`;
  const decimals = Math.min(100, Math.max(0, digits - 1 - Number(near.toExponential().split('e')[1])));
  const [units = '', fraction = ''] = near.toFixed(decimals).split('.');
  return `${grouped(units)}.${fraction}`.replace(/\.?0*$/, '');
}

/** 1,234,567 as 1.23M. */
export function compact(value: number): string {
  const near = Number(value.toPrecision(3));
  const thousands = Math.min(3, Math.floor(Math.log10(Math.max(1, near)) / 3));
  return `${significant(near / 1000 ** thousands, 3)}${['', 'K', 'M', 'B'][thousands]}`;
}

export const counted = (count: number, noun: string): string =>
  `${whole(count)} ${noun}${Math.round(count) === 1 ? '' : 's'}`;

/** Who waited for a core, by where a stage runs. */
export const RUNNER = { worker: 'the thread', host: 'the host process', inference: 'the forward pass' } as const;

/** A cause as the end of a sentence. */
export function describeCause({ kind, evidence }: Cause): string {
  return `${kind.replace('-', ' ').replace(/^[cg]pu/, (unit) => unit.toUpperCase())} (${evidence})`;
}
