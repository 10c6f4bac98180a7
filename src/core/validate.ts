import { inspect } from 'node:util';
import type { z } from 'zod';
import { InputError } from './errors.js';
import { didYouMean } from './suggest.js';

type Path = readonly PropertyKey[];

const MAX_FAULTS = 20;
const TYPE_WORDS: Record<string, string> = { int: 'a whole number', record: 'keys with values' };

/**
 * `value` as `schema` parses it. `what` is the subject of the message, as in `The job file job.yaml`. Only strict
 * objects refuse a misspelt key.
 *
 * @throws InputError that lists the faults.
 */
export function validate<S extends z.ZodType>(schema: S, value: unknown, what: string): z.output<S> {
  // Most schemas are used once, and compiling one takes longer than using it.
  const result = schema.safeParse(value, { reportInput: true, jitless: true });
  if (result.success) return result.data;
  const faults = result.error.issues.flatMap((issue) => faultsOf(issue, [], schema));
  if (faults.length > MAX_FAULTS) faults.splice(MAX_FAULTS, Infinity, `…and ${faults.length - MAX_FAULTS} more.`);
  throw new InputError([`${what} is not valid:`, ...faults].join('\n  '));
}

function faultsOf(issue: z.core.$ZodIssue, parent: Path, schema: z.ZodType): string[] {
  const path = [...parent, ...issue.path];
  const at = (text: string, where = path): string =>
    (where.length > 0 ? `${where.map(String).join('.')}: ` : '') + text;
  const came = inspect(issue.input, { depth: 1, maxArrayLength: 5, maxStringLength: 60, breakLength: Infinity });
  switch (issue.code) {
    case 'unrecognized_keys': {
      const known = keysAt(schema, path);
      const hint = (key: string): string => didYouMean(key, known) || ` The keys are ${known.join(', ')}.`;
      return issue.keys.map((key) => at(`unknown key.${hint(key)}`, [...path, key]));
    }
    case 'invalid_value': {
      const values = issue.values.map(String);
      if (issue.input === undefined) return [at(`is missing; expected ${values.join(' or ')}.`)];
      const hint = typeof issue.input === 'string' ? didYouMean(issue.input, values) : '';
      return [at(`expected ${values.join(' or ')}, but got ${came}.${hint}`)];
    }
    case 'invalid_union': {
      // The branch of the value's own type is the one that was meant.
      const wrongType = (part: z.core.$ZodIssue): boolean => part.code === 'invalid_type' && part.path.length === 0;
      const meant = issue.errors.find((branch) => !branch.some(wrongType));
      if (meant) return meant.flatMap((part) => faultsOf(part, path, schema));
      const types = issue.errors.flat().flatMap((part) => (part.code === 'invalid_type' ? [part.expected] : []));
      return [at(types.length > 0 ? `expected ${types.join(' or ')}, but got ${came}.` : `${issue.message}.`)];
    }
    case 'invalid_type':
      if (issue.input === undefined) return [at('is missing.')];
      if (issue.input === null && path.length > 0) return [at('has no value. Give it one, or remove it.')];
      // A schema's own wording says more than the name of its type.
      if (issue.message.startsWith('expected ')) return [at(`${issue.message}, but got ${came}.`)];
      return [at(`expected ${TYPE_WORDS[issue.expected] ?? issue.expected}, but got ${came}.`)];
    case 'custom':
      return [at(issue.message)];
    default:
      return [at(`${issue.message.replace(/^Too \w+: /, '')}, but got ${came}.`)];
  }
}

/** The keys that the object at `path` may have. */
function keysAt(schema: z.core.$ZodType | undefined, path: Path): string[] {
  const def = (schema as z.core.$ZodTypes | undefined)?._zod.def;
  if (!def) return [];
  if ('innerType' in def) return keysAt(def.innerType, path);
  switch (def.type) {
    case 'object':
      return path.length === 0 ? Object.keys(def.shape) : keysAt(def.shape[String(path[0])], path.slice(1));
    case 'record':
      return keysAt(def.valueType, path.slice(1));
    case 'array':
      return keysAt(def.element, path.slice(1));
    case 'union':
      return [...new Set(def.options.flatMap((option) => keysAt(option, path)))];
    case 'pipe':
      return [...keysAt(def.in, path), ...keysAt(def.out, path)];
    case 'lazy':
      return keysAt(def.getter(), path);
    default:
      return [];
  }
}
