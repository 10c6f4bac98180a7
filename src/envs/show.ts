import { inspect } from 'node:util';

/** A value from a user's code, short enough for a message of one line. */
export function show(value: unknown): string {
  const text = inspect(value, {
    depth: 1,
    maxArrayLength: 6,
    maxStringLength: 40,
    compact: true,
    breakLength: Infinity,
  });
  const line = text.replace(/\s*\n\s*/g, ' ');
  return line.length > 120 ? `${line.slice(0, 119)}…` : line;
}
