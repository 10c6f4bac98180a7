import { InputError } from '../core/errors.js';
import type { TensorSpec } from '../core/tensors.js';
import type { GraphSource, Model } from '../policy/model.js';
import { fixFor } from './devices.js';
import { timed, type LoadOrder, type Plan } from './lane-calls.js';
import { Passes } from './passes.js';
import { outputsOf, probe, referenceOf, type Reference, type Verdict } from './probe.js';
import { differingOutput } from './samples.js';
import { causeOf, type Session } from './session.js';
import type { Sessions } from './sessions.js';
import { UNKNOWN_SPEED, warmUp } from './warm-up.js';

/** Past what rounding explains, even in half precision. */
const WRONG_TOLERANCE = 0.05;

export interface Findings {
  session: Session;
  plan: Plan;
  /** Missing when the model fails on every kind of seeded input. */
  reference?: Reference;
}

export function graphFor(model: Model, batching: Plan['batching']): GraphSource {
  return batching === 'single' ? model.single : model.batched!;
}

/** A plan that has not been timed yet. */
export function planFor(model: Model, device: string, { batching, reason }: Verdict): Plan {
  const { fixedRows } = model.description;
  // Served alone, a row would fill the whole batch, which is right only if the rows are known to stay apart.
  if (batching === 'single' && fixedRows > 1) {
    throw new InputError(
      `The model is fixed at a batch of ${fixedRows}, and cannot be widened because ${reason?.replace(/\.$/, '')}. ` +
        'Export it again with one row or a free batch axis. If its first axis is part of one observation, put ' +
        '`observation: { batched: false }` in the sidecar, MODEL.onnx.yaml beside the model.',
    );
  }
  const notes = [];
  if (reason)
    notes.push(`The policy is served a row at a time, which is slower, because ${reason.replace(/\.$/, '')}.`);
  return {
    ...UNKNOWN_SPEED,
    batching: device === 'cpu' || batching === 'single' ? batching : 'padded',
    reproducible: device === 'cpu',
    notes,
    threads: 1,
  };
}

/** Works out how to serve inputs of these shapes. Rows are always judged on the CPU, where equal means bit for bit. */
export async function examine(
  model: Model,
  specs: readonly TensorSpec[],
  { device, bytes }: LoadOrder,
  sessions: Sessions,
): Promise<Findings> {
  const { timings } = sessions;
  const steady = model.description.outputs.filter(({ random }) => !random).map(({ name }) => name);
  const names = model.outputs.map(({ name }) => name);
  const single = await sessions.of(model.single, 'cpu');
  const batched = model.batched && (await sessions.of(model.batched, 'cpu').catch(causeOf));
  const [reference, verdict] = await timed(timings, 'verify', (): [Reference | undefined, Verdict] => {
    const oneAtATime = (reason: string | undefined): Verdict => ({ batching: 'single', reason });
    let found: Reference;
    try {
      found = referenceOf(single, specs, names, steady, bytes);
    } catch (error) {
      return [undefined, oneAtATime(`it fails on trial inputs (${causeOf(error)})`)];
    }
    if (typeof batched === 'string')
      return [found, oneAtATime(`its graph does not load with several rows (${batched})`)];
    return [found, batched ? probe(batched, found) : oneAtATime(model.unbatchable)];
  });
  const plan = planFor(model, device, verdict);
  const session = await sessions.of(graphFor(model, plan.batching), device);
  if (!reference) return { session, plan };

  if (device !== 'cpu') {
    const passes = new Passes(session, plan.batching, plan.passRows);
    const outputs = await timed(timings, 'compare', () => outputsOf(passes, reference.inputs, reference)).catch(
      (error) => {
        const cause = causeOf(error);
        throw new InputError(`The policy runs on the CPU but not on ${device} (${cause}). ${fixFor(cause)}`);
      },
    );
    const differs = (tolerance: number): string | undefined => {
      const name = differingOutput(outputs, reference.outputs, tolerance);
      return name && `On ${device}, the output "${name}" differs from the CPU's by more than ${tolerance * 100}%.`;
    };
    const [wrong, imprecise] = [differs(WRONG_TOLERANCE), differs(reference.tolerance)];
    if (wrong) throw new InputError(`${wrong} The driver or one of its operators may be at fault. Use --device cpu.`);
    if (imprecise) plan.notes.push(`${imprecise} Part of the graph may be in half precision.`);
    plan.imprecise = imprecise !== undefined;
  }
  const speed = await timed(timings, 'warm-up', () => warmUp(session, plan.batching, reference));
  return { session, plan: { ...plan, ...speed, shapes: reference.shapes }, reference };
}
