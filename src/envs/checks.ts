/**
 * Checks of the plain data that an environment declares. They stand in for zod, which would take every thread that steps
 * longer to load than all the rest of its code.
 */
import { InputError } from '../core/errors.js';
import { didYouMean } from '../core/suggest.js';
import { show } from './show.js';

const MAX_FAULTS = 20;

/** Gives the value as a `T`, which it is unless a fault has been added. */
export type Check<T> = (value: unknown, path: string, faults: string[]) => T;
export type Checked<C> = C extends Check<infer T> ? T : never;

/** @throws InputError that lists the faults, with `what` for its subject. */
export function checked<T>(check: Check<T>, value: unknown, what: string): T {
  const faults: string[] = [];
  const result = check(value, '', faults);
  if (faults.length === 0) return result;
  if (faults.length > MAX_FAULTS) faults.splice(MAX_FAULTS, Infinity, `…and ${faults.length - MAX_FAULTS} more.`);
  throw new InputError([`${what} is not valid:`, ...faults].join('\n  '));
}

const below = (path: string, key: string | number): string => (path ? `${path}.${key}` : `${key}`);

function is<T>(expected: string, test: (value: unknown) => boolean, hint?: (value: unknown) => string): Check<T> {
  return (value, path, faults) => {
    if (test(value)) return value as T;
    const fault = value === undefined ? 'is missing.' : `expected ${expected}, but got ${show(value)}.`;
    faults.push(`${path && `${path}: `}${fault}${hint?.(value) ?? ''}`);
    return value as T;
  };
}

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
const record = is<never>('keys with values', isRecord);

export const anything: Check<unknown> = (value) => value;
export const flag = is<boolean>('true or false', (value) => typeof value === 'boolean');
export const text = is<string>('text', (value) => typeof value === 'string');
export const name = is<string>('a name', (value) => typeof value === 'string' && value !== '');
export const finite = is<number>('a number', Number.isFinite);
export const duration = is<number>('a number from 0', (value) => Number.isFinite(value) && (value as number) >= 0);

export function whole(least: number, most: number): Check<number> {
  const fits = (value: unknown): boolean => Number.isInteger(value) && Number(value) >= least && Number(value) <= most;
  return is(`a whole number from ${least} to ${most}`, fits);
}

export function oneOf<T extends string>(values: readonly T[]): Check<T> {
  const hint = (value: unknown): string => (typeof value === 'string' ? didYouMean(value, values) : '');
  return is(values.join(' or '), (value) => values.includes(value as T), hint);
}

export function optional<T>(check: Check<T>): Check<T | undefined> {
  return (value, path, faults) => (value === undefined ? undefined : check(value, path, faults));
}

export function listOf<T>(item: Check<T>, least = 0, most = Infinity): Check<T[]> {
  const fits = (value: unknown): value is unknown[] =>
    Array.isArray(value) && value.length >= least && value.length <= most;
  const size = most < Infinity ? ` of ${least} to ${most}` : least > 0 ? ` of ${least} or more` : '';
  const list = is<never>(`a list${size}`, fits);
  return (value, path, faults) =>
    fits(value) ? Array.from(value, (part, at) => item(part, below(path, at), faults)) : list(value, path, faults);
}

export function recordOf<T>(item: Check<T>): Check<Record<string, T>> {
  return (value, path, faults) =>
    isRecord(value)
      ? Object.fromEntries(Object.entries(value).map(([key, part]) => [key, item(part, below(path, key), faults)]))
      : record(value, path, faults);
}

/** Other keys are dropped, or with `strict` refused. */
export function objectOf<F extends Record<string, Check<unknown>>>(
  fields: F,
  { strict = false } = {},
): Check<{ [K in keyof F]: Checked<F[K]> }> {
  const known = Object.keys(fields);
  return (value, path, faults) => {
    if (!isRecord(value)) return record(value, path, faults);
    const entries = known.map((key) => [key, fields[key]!(value[key], below(path, key), faults)]);
    for (const key of strict ? Object.keys(value).filter((each) => !known.includes(each)) : []) {
      faults.push(`${below(path, key)}: unknown key.${didYouMean(key, known) || ` The keys are ${known.join(', ')}.`}`);
    }
    return Object.fromEntries(entries) as never;
  };
}
