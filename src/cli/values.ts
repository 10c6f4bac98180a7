/** How the text of a flag becomes a value. The job schema checks the result. */
import { inspect, isDeepStrictEqual } from 'node:util';
import { InvalidArgumentError } from 'commander';
import { numberIn } from '../core/numbers.js';

const WORDS = new Map(Object.entries({ true: true, True: true, false: false, False: false, null: null, None: null }));

/** `10000`, `10_000` or `1e4`. */
export function number(text: string): number {
  const value = numberIn(text);
  if (value === undefined) throw new InvalidArgumentError('Expected a number.');
  return value;
}

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    const value = number(text);
    if (Number.isInteger(value) && value >= least && value <= most) return value;
    throw new InvalidArgumentError(`Expected a whole number from ${least} to ${most}.`);
  };
}

export function list(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

/** `3,17,100-199`. */
export function seedList(text: string): number[] {
  return text.split(',').flatMap((part) => {
    const [, first, last = first] = /^\s*(\d+)(?:-(\d+))?\s*$/.exec(part) ?? [];
    const length = Number(last) - Number(first) + 1;
    if (!(length > 0 && length <= 1e6))
      throw new InvalidArgumentError('Expected seeds and ranges, such as 3,17,100-199.');
    return Array.from({ length }, (_, index) => Number(first) + index);
  });
}

/** `agents=file`, or `agents=file@weight`. */
export function opponent(text: string, earlier: Record<string, unknown[]> = {}): Record<string, unknown[]> {
  const [, seats, policy, weight = '1'] = /^([^=]+)=(.+?)(?:@([\d.]+))?$/s.exec(text) ?? [];
  if (seats === undefined) throw new InvalidArgumentError('Expected agents=file, such as "blue_*=old.onnx".');
  return { ...earlier, [seats]: [...(earlier[seats] ?? []), { policy, weight: number(weight) }] };
}

/** `name=value`, where the value is a number, a boolean, null or JSON if it looks like one, and otherwise text. */
export function pairs(text: string, earlier: Record<string, unknown> = {}): Record<string, unknown> {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new InvalidArgumentError('Expected name=value.');
  const parsed = valueOf(value);
  if (Object.hasOwn(earlier, name)) refuseAnother(name, earlier[name], parsed);
  return { ...earlier, [name]: parsed };
}

/** For a flag whose repeat could be taken to add a value, as that of --policy does, where it would drop the first. */
export function once<T>(parse: (text: string) => T): (text: string, earlier?: T) => T {
  return (text, earlier) => {
    const value = parse(text);
    if (earlier !== undefined) refuseAnother('This option', earlier, value);
    return value;
  };
}

function refuseAnother(subject: string, earlier: unknown, value: unknown): void {
  if (isDeepStrictEqual(earlier, value)) return;
  const show = (one: unknown): string => inspect(one, { maxArrayLength: 5, breakLength: Infinity });
  throw new InvalidArgumentError(`${subject} is given twice, as ${show(earlier)} and as ${show(value)}. Keep one.`);
}

function valueOf(text: string): unknown {
  if (WORDS.has(text)) return WORDS.get(text);
  // Leading zeros, or more digits than a number holds, mark an id.
  if (numberIn(text) !== undefined && !/^(0\d|\d{16,}$)/.test(text)) return number(text);
  if (!/^[[{"]/.test(text)) return text;
  try {
    return JSON.parse(text);
  } catch {
    throw new InvalidArgumentError('A value that starts with [, { or " must be JSON.');
  }
}
