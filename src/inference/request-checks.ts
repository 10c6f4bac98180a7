/** Whether a request fits its model, and which of its rows are to blame when the model fails on it. */
import { InputError } from '../core/errors.js';
import type { Tensor, TensorSpec } from '../core/tensors.js';
import type { Model } from '../policy/model.js';
import { isOutOfMemory } from './devices.js';
import { ModelError } from './errors.js';
import type { Passes } from './passes.js';
import { sliceRows, type Rows } from './rows.js';
import { causeOf } from './session.js';

/** `error` is what `passes` threw on these rows. */
export function modelErrorOf(error: unknown, rows: Rows, passes: Passes, outputs: readonly string[]): ModelError {
  const cause = causeOf(error);
  const full = isOutOfMemory(cause);
  const advice = full ? ' The device has too little memory free for even the smallest pass.' : '';
  const fails = (some: Rows): boolean => {
    try {
      passes.run([some], outputs);
      return false;
    } catch {
      return true;
    }
  };
  return new ModelError(`The model failed: ${cause}${advice}`, failingRows(rows, 0, fails), full);
}

/** Halves rows that are known to fail until it has the ones to blame. If neither half fails alone, all are blamed. */
function failingRows(rows: Rows, first: number, fails: (rows: Rows) => boolean): number[] {
  const half = rows.count >> 1;
  const halves = half > 0 ? [[0, half] as const, [half, rows.count - half] as const] : [];
  const found = halves.flatMap(([start, count]) => {
    const part = sliceRows(rows, start, count);
    return fails(part) ? failingRows(part, first + start, fails) : [];
  });
  return found.length > 0 ? found : Array.from({ length: rows.count }, (_, row) => first + row);
}

/** Where in a request each of the model's inputs is. Frames may come as bytes for a model that takes float32. */
export function placesOfInputs(model: Model, given: readonly Tensor[], outputs: readonly string[]): number[] {
  const places = model.inputs.map((spec) =>
    given.findIndex(
      ({ name, dtype, shape }) =>
        name === spec.name &&
        (dtype === spec.dtype || (dtype === 'uint8' && spec.dtype === 'float32')) &&
        shape.length === spec.shape.length + 1 &&
        spec.shape.every((length, axis) => length === -1 || length === shape[axis + 1]),
    ),
  );
  if (places.includes(-1) || given.length !== places.length) {
    const got = given.map((tensor) => ({ ...tensor, shape: tensor.shape.slice(1) }));
    throw new InputError(`The policy takes rows of ${describe(model.inputs)}, but a request has ${describe(got)}.`);
  }
  if (outputs.length === 0 || !outputs.every((name) => model.outputs.some((output) => output.name === name))) {
    throw new InputError(
      `The policy gives ${describe(model.outputs)}, but a request asks for [${outputs.join(', ')}].`,
    );
  }
  return places;
}

function describe(specs: readonly TensorSpec[]): string {
  return specs.map(({ name, dtype, shape }) => `"${name}" ${dtype}[${shape.join(', ')}]`).join(', ') || 'nothing';
}
