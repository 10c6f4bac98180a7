/** Templates and habit put quotes round the numbers of a job file or a sidecar. */
import type { z } from 'zod';
import { numberIn } from './numbers.js';

const BOOLEANS = new Map(Object.entries({ true: true, false: false }));
const SPACE_NUMBERS = ['n', 'start', 'shape', 'low', 'high', 'nvec'];

/** Makes text a number or a boolean wherever the schema wants one. Where it takes text, as in `envArgs`, text stays. */
export function unquoted(schema: z.ZodType, file: unknown): unknown {
  const mend = (value: unknown, issue: z.core.$ZodIssue): unknown =>
    changedAt(value, issue.path, (found) => {
      if (issue.code === 'invalid_union') return issue.errors.flat().reduce(mend, found);
      if (issue.code !== 'invalid_type' || typeof found !== 'string') return found;
      if (issue.expected === 'number') return numberIn(found.trim()) ?? found;
      return issue.expected === 'boolean' ? (BOOLEANS.get(found.toLowerCase()) ?? found) : found;
    });
  return (schema.safeParse(file, { jitless: true }).error?.issues ?? []).reduce(mend, file);
}

/** The same for the spaces of a simulation's agents, which the job's schema does not look into. */
export function withUnquotedSpaces(value: unknown, key = ''): unknown {
  if (Array.isArray(value)) return value.map((item) => withUnquotedSpaces(item, key));
  if (typeof value === 'string' && SPACE_NUMBERS.includes(key)) return numberIn(value.trim()) ?? value;
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([name, part]) => [name, withUnquotedSpaces(part, name)]));
}

/** Copies what it changes, since a YAML alias can put the same list in two places. */
function changedAt(value: unknown, [key, ...rest]: PropertyKey[], change: (found: unknown) => unknown): unknown {
  if (key === undefined) return change(value);
  const old = (value as Record<PropertyKey, unknown>)[key];
  const changed = changedAt(old, rest, change);
  if (changed === old) return value;
  return Array.isArray(value) ? value.with(key as number, changed) : { ...(value as object), [key]: changed };
}
