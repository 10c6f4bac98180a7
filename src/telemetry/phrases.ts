/** Quantities as explanations word them. Plain arithmetic, since a thread's first `Intl` call takes milliseconds. */
import type { Cause } from '../core/timings.js';

const rounded = (value: number): string => `${Number(value.toPrecision(value < 10 ? 2 : 3))}`;

export function duration(ms: number): string {
  if (ms < 0.01) return `${rounded(ms * 1000)} µs`;
  return ms < 1000 ? `${rounded(ms)} ms` : `${rounded(ms / 1000)} s`;
}

export const percent = (share: number): string => `${Math.round(share * 100)}%`;
export const times = (factor: number): string => `${rounded(factor)} times`;
export const megabytes = (bytes: number): string => `${Math.round(bytes / 1e6)} MB`;
export const whole = (value: number): string => `${Math.round(value)}`.replace(/\B(?=(\d{3})+$)/g, ',');
export const counted = (count: number, noun: string): string =>
  `${whole(count)} ${noun}${Math.round(count) === 1 ? '' : 's'}`;

/** Who waited for a core, by where a stage runs. */
export const RUNNER = { worker: 'the thread', host: 'the host process', inference: 'the forward pass' } as const;

/** A cause as the end of a sentence. */
export function describeCause({ kind, evidence }: Cause): string {
  return `${kind.replace('-', ' ').replace(/^[cg]pu/, (unit) => unit.toUpperCase())} (${evidence})`;
}
