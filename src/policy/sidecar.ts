/** The settings that say what a graph cannot. docs/policies.md is their reference. */
import { z } from 'zod';
import { numberIn } from '../core/numbers.js';
import { unquoted } from '../core/quoted.js';
import { validate } from '../core/validate.js';

const asNumber = (value: unknown): unknown => (typeof value === 'string' ? (numberIn(value) ?? value) : value);

/** One number for all values, or one for each. Lists may be nested, as NumPy's `tolist` gives them. */
const numbers = (number: z.ZodNumber) =>
  z.preprocess(
    (value): unknown[] | undefined => (value === undefined ? value : [value].flat(8).map(asNumber)),
    z.array(number).min(1),
  );

const normalize = z
  .strictObject({
    mean: numbers(z.number()),
    std: numbers(z.number().positive()).optional(),
    var: numbers(z.number().nonnegative()).optional(),
    epsilon: z.number().nonnegative().optional(),
    clip: z.number().positive().optional(),
  })
  .refine((given) => !given.std !== !given.var, 'give either std or var.');

const field = z.union([z.string(), z.int()]).transform(String);
const fields = z.array(field).min(1);

const input = z.strictObject({
  fields: fields.optional(),
  normalize: normalize.optional(),
  stack: z
    .strictObject({
      depth: z.int().min(1).max(1024),
      axis: z.enum(['first', 'last', 'new']),
      padding: z.enum(['zeros', 'repeat']),
    })
    .optional(),
  transpose: z.array(z.int().nonnegative()).optional(),
  divide: z.number().positive().optional(),
  batched: z.literal(false).optional(),
});

const otherInput = {
  mask: z.literal(true).optional(),
  state: z.string().optional(),
  constant: z.number().optional(),
};

const role = z.enum([
  'logits',
  'probabilities',
  'qValues',
  'index',
  'action',
  'mean',
  'meanAndLogStd',
  'logStd',
  'std',
  'value',
  'ignore',
]);

const schema = z.strictObject({
  observation: input.optional(),
  inputs: z
    .record(
      z.string(),
      input
        .extend(otherInput)
        .refine(
          (given) => Object.keys(given).length === 1 || !Object.keys(otherInput).some((key) => key in given),
          'mask, state and constant each stand alone.',
        ),
    )
    .optional(),
  outputs: z.record(z.string(), z.union([role, z.strictObject({ role, field: z.union([field, fields]) })])).optional(),
  action: z
    .strictObject({
      scaling: z.enum(['clip', 'rescale', 'fraction', 'tanh']).optional(),
      logStd: numbers(z.number()).optional(),
    })
    .optional(),
  masks: z.enum(['apply', 'ignore']).optional(),
  wrappers: z
    .strictObject({ needs: z.array(z.string()), includes: z.array(z.string()) })
    .partial()
    .optional(),
});

export type Sidecar = z.output<typeof schema>;
export type InputSettings = NonNullable<Sidecar['inputs']>[string];
export type Role = z.output<typeof role>;
export type Scaling = NonNullable<NonNullable<Sidecar['action']>['scaling']>;

/** `value` is what a file held; an empty file says nothing. */
export function parseSidecar(value: unknown, what: string): Sidecar {
  return validate(schema, unquoted(schema, value ?? {}), what);
}
