/**
 * Finds out whether a graph's rows can share a pass. Nothing here may depend on timing or on the machine's load: the
 * verdict decides how results are rounded, so every server must reach the same one.
 */
import { byteLengthOf, type TensorSpec } from '../core/tensors.js';
import type { Plan } from './lane-calls.js';
import { PAD_ROWS, Passes } from './passes.js';
import { joinRows, repeatRows, type Rows } from './rows.js';
import { areIdentical, differingOutput, hasFullPrecision, hasNaN, SAMPLE_KINDS, sampleRows } from './samples.js';
import { causeOf, type Session } from './session.js';

/** Pass sizes that leave every kind of remainder, and move each row to other places and other neighbours. */
const TRIAL_ROWS = { free: [1, 3, 10], padded: [3, PAD_ROWS + 5] };

/** Some inputs, and what the original graph makes of each row alone on the CPU. */
export interface Reference {
  inputs: Rows;
  /** Of all the outputs. */
  names: readonly string[];
  /** Of those that are compared: all that are not random. */
  steady: readonly string[];
  outputs: Rows;
  /** Of a row of each output in `names`. */
  shapes: (readonly number[])[];
  /** How far rounding may take an output, as a share of its size. */
  tolerance: number;
}

export interface Verdict {
  batching: Plan['batching'];
  /** Why it is `single`. Completes a sentence. */
  reason?: string | undefined;
}

/** Runs for all outputs, so that each one's shape is checked, and gives those that can be compared. */
export function outputsOf(passes: Passes, inputs: Rows, { names, steady }: Reference): Rows {
  return only(steady, joinRows(passes.run([inputs], names)));
}

function only(names: readonly string[], { count, tensors }: Rows): Rows {
  return { count, tensors: tensors.filter(({ name }) => names.includes(name)) };
}

/** @throws what the model throws, when it fails on every kind of input. */
export function referenceOf(
  single: Session,
  specs: readonly TensorSpec[],
  names: readonly string[],
  steady: readonly string[],
  modelBytes: number,
): Reference {
  const rowBytes = specs.reduce((sum, spec) => sum + byteLengthOf(spec), 0);
  const count = modelBytes > 2 ** 24 ? 23 : modelBytes > 2 ** 21 || rowBytes > 2 ** 13 ? 47 : 95;
  const passes = new Passes(single, 'single', 1);
  let best: Reference | undefined;
  let failure: unknown;
  for (const kind of SAMPLE_KINDS) {
    const inputs = sampleRows(specs, count, kind);
    try {
      const all = joinRows(passes.run([inputs], names));
      const outputs = only(steady, all);
      const shapes = all.tensors.map(({ shape }) => shape.slice(1));
      const reference = { inputs, names, steady, outputs, shapes, tolerance: hasFullPrecision(outputs) ? 1e-3 : 2e-2 };
      // NaN equals NaN whatever went wrong, so it proves nothing.
      if (!hasNaN(outputs)) return reference;
      best ??= reference;
    } catch (error) {
      failure = error;
    }
  }
  if (best) return best;
  throw failure;
}

/** Compares a graph with a free row axis, on one thread of the CPU, with the original and with itself. */
export function probe(batched: Session, reference: Reference): Verdict {
  const { inputs } = reference;
  const run = (batching: Plan['batching'], passRows: number): Rows =>
    outputsOf(new Passes(batched, batching, passRows), inputs, reference);
  const isSteady = (batching: 'free' | 'padded', whole: Rows): boolean => {
    for (const passRows of TRIAL_ROWS[batching]) if (!areIdentical(run(batching, passRows), whole)) return false;
    return true;
  };
  if (reference.steady.length === 0) {
    return { batching: 'single', reason: 'all its outputs are random, so nothing can show that its rows stay apart' };
  }
  try {
    const whole = run('free', inputs.count);
    const differing = differingOutput(whole, reference.outputs, reference.tolerance);
    if (differing) return { batching: 'single', reason: `its output "${differing}" changes when rows share a pass` };
    // An action index hides the rounding that went into it until two actions nearly tie, so padding is the safe choice.
    if (hasFullPrecision(whole) && isSteady('free', whole)) return { batching: 'free' };
    if (isSteady('padded', run('padded', inputs.count))) return { batching: 'padded' };
    return { batching: 'single', reason: "a row's outputs change slightly with the other rows of its pass" };
  } catch (error) {
    return { batching: 'single', reason: `it fails on several rows at once (${causeOf(error)})` };
  }
}

/** Whether `other` can stand in for `session`. How work is split between threads changes with the size of a pass. */
export function givesSameBits(
  other: Session,
  session: Session,
  { batching, passRows }: Plan,
  reference: Reference,
): boolean {
  const { inputs } = reference;
  const run = (on: Session, count: number): Rows =>
    outputsOf(new Passes(on, batching, passRows), repeatRows(inputs, count), reference);
  const expected = run(session, inputs.count);
  for (const count of [1, 3, inputs.count, passRows]) {
    if (!areIdentical(run(other, count), repeatRows(expected, count))) return false;
  }
  return true;
}
