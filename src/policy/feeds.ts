/** Decides what each of a model's inputs is fed. */
import type { AgentSpec } from '../core/columns.js';
import { InputError } from '../core/errors.js';
import { describeSpace, fieldsOf, type Field } from '../core/spaces.js';
import { didYouMean } from '../core/suggest.js';
import { sizeOf, type TensorSpec } from '../core/tensors.js';
import type { InputDescription, PolicyDescription } from './description.js';
import { fitLayout, type Layout } from './layout.js';
import { isMaskField, optionsOf } from './masks.js';
import { looksLikeMask, looksLikeState, namedFor } from './names.js';
import { checkOrder } from './order.js';
import { refusal, type Reading } from './readings.js';
import type { InputSettings, Sidecar } from './sidecar.js';

/** `spec` is the input as a request holds it. */
export type Feed = { spec: TensorSpec } & (
  | { kind: 'observation'; layout: Layout; settings: InputSettings }
  | { kind: 'state'; output: string }
  | { kind: 'mask' }
  | { kind: 'constant'; value: number }
);
export type ObservationFeed = Extract<Feed, { kind: 'observation' }>;

/** The two ways in which frames are commonly stacked. */
const STACKINGS = [
  { by: "Stable-Baselines3's VecFrameStack", axis: 'last', padding: 'zeros' },
  { by: "Gymnasium's FrameStackObservation", axis: 'new', padding: 'repeat' },
] as const;

/** A feed for each input, in order. @throws InputError when the inputs do not fit, or fit in several ways. */
export function planFeeds(description: PolicyDescription, agent: AgentSpec): Feed[] {
  const options = optionsOf(fieldsOf(agent.actionSpace));
  for (const input of description.inputs) checkInferredState(description, input, agent);
  const others = description.inputs.map((input) => otherFeed(input, options));
  const observing = description.inputs.filter((_, at) => !others[at]);
  const planner = new ObservationPlanner(description, agent, observing);
  return description.inputs.map((input, at) => others[at] ?? planner.feedOf(input));
}

/** The fields that a sidecar names. A name stands for one, or for all those inside a Dict or Tuple. */
export function fieldsNamed(fields: readonly Field[], name: string | readonly string[], what: string): Field[] {
  if (typeof name !== 'string') return name.flatMap((each) => fieldsNamed(fields, each, what));
  const found = fields.filter((field) => `${field.name}.`.startsWith(`${name}.`));
  if (found.length > 0) return found;
  const names = fields.map((field) => field.name).filter(Boolean);
  const known = names.length > 0 ? `its fields are ${names.join(', ')}` : 'it is not a Dict or a Tuple';
  throw new InputError(`The sidecar names the field ${name} of the ${what}, but ${known}.${didYouMean(name, names)}`);
}

/** An output `next_state` may continue an input `state`, or may predict the observation's field of that name. */
function checkInferredState(
  { sidecar }: PolicyDescription,
  { name, settings }: InputDescription,
  agent: AgentSpec,
): void {
  const inferred = settings.state !== undefined && !sidecar.inputs?.[name];
  if (!inferred || !fieldsOf(agent.observationSpace).some((field) => field.name === name)) return;
  throw refusal(`The model's input ${name} looks like recurrent state, but the observation has a field of that name.`, [
    { when: 'it takes that field', sidecar: { inputs: { [name]: { fields: [name] } } } },
    { when: `it is continued by the output ${settings.state}`, sidecar: { inputs: { [name]: settings } } },
  ]);
}

function otherFeed({ name, dtype, shape, declared, settings }: InputDescription, options: number): Feed | undefined {
  const spec = { name, dtype, shape: shape.map(Math.abs) };
  if (settings.state !== undefined) return { spec, kind: 'state', output: settings.state };
  if (settings.constant !== undefined) return { spec, kind: 'constant', value: settings.constant };
  const fits = sizeOf(shape) === options;
  if (settings.mask && !fits) {
    throw new InputError(
      `The sidecar makes the input ${name}, ${declared}, the action mask, but the action space has ${options} options.`,
    );
  }
  return settings.mask || (fits && looksLikeMask(name) && !settings.fields) ? { spec, kind: 'mask' } : undefined;
}

class ObservationPlanner {
  readonly #fields: readonly Field[];
  readonly #layouts = new Map<InputDescription, Layout>();

  constructor(
    private readonly description: PolicyDescription,
    private readonly agent: AgentSpec,
    private readonly inputs: readonly InputDescription[],
  ) {
    this.#fields = fieldsOf(agent.observationSpace);
    // Names go first, as they leave fewer fields for sizes to choose between.
    for (const input of inputs) {
      const given = input.settings.fields && fieldsNamed(this.#fields, input.settings.fields, 'observation');
      const [layout] = this.#fitting(input, given ? [given] : this.#namedFor(input));
      if (layout) this.#layouts.set(input, layout);
      else if (given) throw this.#misfit(input, [given]);
    }
    for (const input of inputs) if (!this.#layouts.has(input)) this.#layouts.set(input, this.#bySize(input));
  }

  feedOf(input: InputDescription): Feed {
    const { name, settings } = input;
    const layout = this.#layouts.get(input)!;
    this.#checkValues(input, layout);
    if (!settings.fields) {
      const sidecarFor = (fields: string[]): Sidecar => this.#sidecarFor(input, { ...settings, fields });
      checkOrder(this.agent.observationSpace, layout.fields, `input ${name}`, sidecarFor);
    }
    // The server widens bytes to floats, so frames cross the wire at a quarter of the size.
    const bytes =
      input.dtype === 'float32' && !settings.normalize && layout.fields.every(({ dtype }) => dtype === 'uint8');
    return {
      spec: { name, dtype: bytes ? 'uint8' : input.dtype, shape: layout.shape },
      kind: 'observation',
      layout,
      settings,
    };
  }

  #fitting({ shape, settings }: InputDescription, candidates: readonly Field[][]): Layout[] {
    return candidates.flatMap((fields) => (fields.length > 0 && fitLayout(fields, shape, settings)) || []);
  }

  #namedFor({ name }: InputDescription): Field[][] {
    const exact = this.#fields.filter((field) => `${field.name}.`.startsWith(`${name}.`));
    const similar = this.#fields.filter((field) => /\D/.test(field.name) && namedFor(name, field.name));
    return [exact, similar.length === 1 ? similar : []];
  }

  #bySize(input: InputDescription): Layout {
    const taken = [...this.#layouts.values()].flatMap(({ fields }) => fields);
    const left = this.#fields.filter((field) => !taken.includes(field));
    const last = this.#layouts.size === this.inputs.length - 1 || left.length === 1;
    const together = last ? [left, left.filter((field) => !isMaskField(field))] : [];
    const [whole] = this.#fitting(input, together);
    if (whole) return whole;
    const apart = left.map((field) => [field]);
    const singles = this.#fitting(input, apart);
    if (singles.length === 0) throw this.#misfit(input, [...together, ...apart]);
    if (singles.length === 1) return singles[0]!;
    throw refusal(
      `Several fields of the observation fit the model's input ${input.name}, ${input.declared}.`,
      singles.map(({ fields: [field] }) => ({
        when: `it takes ${field!.name}`,
        sidecar: this.#sidecarFor(input, { fields: [field!.name] }),
      })),
    );
  }

  #misfit(input: InputDescription, candidates: readonly Field[][]): InputError {
    const { name, declared, shape, settings } = input;
    const applied = ['fields', 'stack', 'transpose'].filter((key) => key in settings).join(', ');
    const batched =
      this.description.rowAxis === 'none' && this.#fitting({ ...input, shape: shape.slice(1) }, candidates).length > 0;
    const problem =
      `The model's input ${name}, ${declared}, does not fit the environment's observation, ` +
      `${describeSpace(this.agent.observationSpace)}${applied && `, with the sidecar's ${applied}`}. ` +
      (batched
        ? `If it is fixed at a batch of ${shape[0]}, export it again with one row or a free batch axis.`
        : 'Was the policy trained on this environment, with the same wrappers?');
    const readings = [...this.#stackings(input, candidates), ...this.#otherReadings(input)];
    const { fixedRows } = this.description;
    if (fixedRows > 1 && this.#fitting({ ...input, shape: [fixedRows, ...shape] }, candidates).length > 0) {
      const when = `its first axis is no batch of ${fixedRows}, but part of one observation`;
      readings.push({ when, sidecar: this.#sidecarFor(input, { batched: false }) });
    }
    return readings.length > 0 ? refusal(problem, readings) : new InputError(problem);
  }

  #stackings(input: InputDescription, [fields]: readonly Field[][]): Reading[] {
    const depth = sizeOf(input.shape) / (fields ?? []).reduce((size, field) => size + field.size, 0);
    if (input.settings.stack || !Number.isInteger(depth) || depth < 2) return [];
    return STACKINGS.flatMap(({ by, axis, padding }) => {
      const stack = { depth, axis, padding };
      if (!fitLayout(fields!, input.shape, { ...input.settings, stack })) return [];
      return {
        when: `it was trained on ${depth} frames stacked by ${by}`,
        sidecar: this.#sidecarFor(input, { stack }),
      };
    });
  }

  /** What an input may be, other than an observation. */
  #otherReadings({ name, shape }: InputDescription): Reading[] {
    if (name === this.inputs[0]!.name) return [];
    const states = this.description.outputs.filter(
      (output) => !output.scores && sizeOf(output.shape) === sizeOf(shape),
    );
    const reading = (when: string, settings: InputSettings): Reading => ({
      when,
      sidecar: { inputs: { [name]: settings } },
    });
    return [
      ...states.map(({ name: state }) => reading(`it is recurrent state, continued by the output ${state}`, { state })),
      ...(looksLikeState(name) && states.length > 0
        ? []
        : [reading('it always holds the same number', { constant: 0 })]),
    ];
  }

  #checkValues(input: InputDescription, { fields }: Layout): void {
    const { name, dtype, declared, settings } = input;
    if (!dtype.startsWith('float')) {
      if (!settings.normalize && fields.every((field) => !field.dtype.startsWith('float'))) return;
      throw new InputError(
        `The model's input ${name}, ${declared}, takes whole numbers, but the observation, ` +
          `${describeSpace(this.agent.observationSpace)}, ${settings.normalize ? 'is normalised' : 'has fractions'}. ` +
          'Was the policy trained on this environment, with the same wrappers?',
      );
    }
    if (input.scalesPixels || settings.divide || settings.normalize || !fields.some(isImage)) return;
    throw refusal(`The model's input ${name} takes an image as floats, and the graph does not show at what scale.`, [
      { when: 'it was trained on pixels from 0 to 1', sidecar: this.#sidecarFor(input, { divide: 255 }) },
      { when: 'it was trained on pixels from 0 to 255', sidecar: this.#sidecarFor(input, { divide: 1 }) },
    ]);
  }

  #sidecarFor({ name }: InputDescription, settings: InputSettings): Sidecar {
    return this.inputs.length === 1 ? { observation: settings } : { inputs: { [name]: settings } };
  }
}

function isImage({ space, size }: Field): boolean {
  if (space.type !== 'box' || space.dtype !== 'uint8' || space.shape.length < 2) return false;
  // A small grid with no stated bound is a board.
  return space.high === undefined ? size > 64 : [space.high].flat().includes(255);
}
