/** Turns the outputs that actions are read from into a head for each of the action's fields. */
import type { ActionMode } from '../core/actor.js';
import type { AgentSpec } from '../core/columns.js';
import { InputError } from '../core/errors.js';
import { boundsOf, describeSpace, fieldsOf, type BoxSpace, type Field } from '../core/spaces.js';
import { sizeOf } from '../core/tensors.js';
import type { Ending, OutputDescription, PolicyDescription } from './description.js';
import { fieldsNamed } from './feeds.js';
import { optionsOf, sum } from './masks.js';
import { namedFor } from './names.js';
import { checkOrder } from './order.js';
import { refusal, type Reading } from './readings.js';
import { isBox, statedRole, widthsOf, type Source } from './roles.js';
import type { Scaling } from './sidecar.js';
import { planSources, readingOf, spreadsOf } from './sources.js';

/** Some values in each row of an output: row `r` has them from `r * stride + offset` on. */
export interface Span {
  output: string;
  offset: number;
  stride: number;
}

/** `step` is 0 when one number serves all of a field's values. */
export type Spread = { logStd: readonly number[] } | (Span & { log: boolean; step: 0 | 1 });

interface Common {
  field: Field;
  span: Span;
  /** Whether Stepwell draws the action, rather than take the likeliest or what the graph drew. */
  sample: boolean;
}

export interface ContinuousHead extends Common {
  kind: 'continuous';
  spread: Spread | undefined;
  scaling: Scaling;
}

export interface DiscreteHead extends Common {
  kind: 'logits' | 'probabilities' | 'qValues' | 'index' | 'action';
  /** Where the field's options start in a slot's mask. */
  maskOffset: number;
  /** Each bit has one score, that of being set. */
  scoredBits: boolean;
}

export type Head = ContinuousHead | DiscreteHead;

const SCALINGS: Record<Scaling, string> = {
  rescale: "it was trained to give -1 to 1, stretched to the bounds (SB3's SAC and TD3, RLlib's PPO)",
  fraction: 'it was trained to give 0 to 1, stretched to the bounds',
  tanh: 'tanh is applied to it before it is stretched to the bounds (a SAC actor that outputs its Gaussian)',
  clip: 'it goes to the environment as it is, clipped to the bounds',
};

const LIMITS: Partial<Record<Ending, string>> = {
  tanh: 'ends in Tanh',
  sigmoid: 'ends in Sigmoid',
  clamp: 'is clipped to ±1',
};

/** A head for each field of the action, in order. @throws InputError when the policy cannot act so in this space. */
export function planHeads(description: PolicyDescription, agent: AgentSpec, mode: ActionMode): Head[] {
  const all = fieldsOf(agent.actionSpace);
  if (description.sidecar.action && !all.some(isBox)) {
    throw new InputError(
      `The sidecar's \`action\` is for continuous actions, but the action space is ${describeSpace(agent.actionSpace)}.`,
    );
  }
  const sources = planSources(description, agent, mode);
  for (const { output, role, fields } of sources.filter((source) => !source.output.field)) {
    checkOrder(agent.actionSpace, fields, `output ${output.name}`, (field) => ({
      outputs: { [output.name]: { role, field } },
    }));
  }
  // A spread's values lie in the same order as the means.
  const ordered = sources.length === 1 ? sources[0]!.fields : all;
  const boxes = ordered.filter(isBox).map(({ name }) => all.find((field) => field.name === name)!);
  return all.map((field, place): Head => {
    const source = sources.find(({ fields }) => fields.some(({ name }) => name === field.name))!;
    const { output, role } = source;
    if (output.random && mode === 'greedy') {
      throw new InputError(
        `The graph draws random numbers for its output ${output.scores?.output ?? output.name}, so it cannot act greedily. ` +
          'Export it in evaluation mode and with deterministic=True, or use --actions sample.',
      );
    }
    const at = source.fields.findIndex(({ name }) => name === field.name);
    const widths = widthsOf(source)!;
    const span = { output: output.name, offset: sum(widths.slice(0, at)), stride: sum(widths) };
    const drawn = output.random && (!!output.scores || !['logits', 'probabilities', 'meanAndLogStd'].includes(role));
    const common = { field, span, sample: mode === 'sample' && !drawn };
    if (isBox(field)) return continuousHead(description, source, common, boxes);

    const kind = role === 'mean' || role === 'meanAndLogStd' ? 'logits' : (role as DiscreteHead['kind']);
    if (common.sample && kind !== 'logits' && kind !== 'probabilities') throw cannotSample(source, agent);
    const scoredBits = field.space.type === 'multiBinary' && widths[at] === field.size;
    return { ...common, kind, maskOffset: optionsOf(all.slice(0, place)), scoredBits };
  });
}

function cannotSample(source: Source, agent: AgentSpec): InputError {
  const { name, scores } = source.output;
  const problem = `The output ${scores?.output ?? name} has no probabilities to sample from. Use --actions greedy, or export the policy's logits.`;
  return scores ? refusal(problem, [readingOf({ ...source, role: 'logits' }, agent)]) : new InputError(problem);
}

function continuousHead(description: PolicyDescription, source: Source, common: Common, boxes: readonly Field[]): Head {
  const { field, span } = common;
  const beside = { ...span, offset: span.offset + field.size, log: true, step: 1 as const };
  const spread = source.role === 'meanAndLogStd' ? beside : spreadOf(description, field, boxes);
  if (common.sample && !spread) {
    throw refusal(
      `The output ${source.output.name} has no standard deviation to sample with. Use --actions greedy, or export one.`,
      [{ when: 'it is a Gaussian with a fixed spread (write your own values)', sidecar: { action: { logStd: [0] } } }],
    );
  }
  const spreadOutput = description.outputs.find(({ name }) => spread && 'output' in spread && name === spread.output);
  return { ...common, kind: 'continuous', spread, scaling: scalingOf(description, source, field, spreadOutput) };
}

function spreadOf(description: PolicyDescription, field: Field, boxes: readonly Field[]): Spread | undefined {
  const placeIn = (fields: readonly Field[], length: number, what: string): { offset: number; step: 0 | 1 } => {
    const sizes = fields.map(({ size }) => size);
    if (length === 1) return { offset: 0, step: 0 };
    if (length === sum(sizes)) return { offset: sum(sizes.slice(0, fields.indexOf(field))), step: 1 };
    throw new InputError(`${what} has ${length} values, but the action has ${sum(sizes)} continuous ones.`);
  };
  const given = description.sidecar.action?.logStd;
  if (given) {
    const { offset, step } = placeIn(boxes, given.length, "The sidecar's action.logStd");
    return { logStd: Array.from({ length: field.size }, (_, at) => given[offset + at * step]!) };
  }
  const coveredBy = ({ name, field: declared }: OutputDescription): readonly Field[] => {
    const named =
      declared === undefined ? boxes.filter((box) => namedFor(name, box.name)) : fieldsNamed(boxes, declared, 'action');
    return named.length > 0 ? named : boxes;
  };
  const [output, ...others] = spreadsOf(description).filter((candidate) => coveredBy(candidate).includes(field));
  if (!output) return undefined;
  const roleOf = (candidate: OutputDescription): 'std' | 'logStd' =>
    statedRole(candidate) === 'std' ? 'std' : 'logStd';
  if (others.length > 0) {
    throw refusal(
      "Several outputs could be the action's spread.",
      [output, ...others].map((other) => ({
        when: `it is ${other.name}`,
        sidecar: { outputs: { [other.name]: roleOf(other) } },
      })),
    );
  }
  const stride = sizeOf(output.shape);
  const place = placeIn(coveredBy(output), stride, `The output ${output.name}`);
  return { output: output.name, stride, log: roleOf(output) === 'logStd', ...place };
}

function scalingOf(
  description: PolicyDescription,
  { output, role }: Source,
  field: Field,
  spread?: OutputDescription,
): Scaling {
  const { low, high } = boundsOf(field.space as BoxSpace);
  const bounded = low.every(Number.isFinite) && high.every(Number.isFinite);
  const given = description.sidecar.action?.scaling;
  if (given && given !== 'clip' && !bounded) {
    throw new InputError(`The sidecar's action.scaling is ${given}, but the action space has no bounds to stretch to.`);
  }
  if (given === 'tanh' && output.ending === 'tanh') {
    throw new InputError(
      `The sidecar's action.scaling is tanh, but the output ${output.name} already ends in Tanh. Use rescale.`,
    );
  }
  if (given || !bounded) return given ?? 'clip';

  const squashed = output.ending === 'tanh' || output.ending === 'clamp';
  // SAC's mark is a spread that follows the observation, or a squashed action beside the mean.
  const likeSac =
    (spread && !spread.constant) ||
    description.outputs.some((other) => other.ending === 'tanh' && statedRole(other) === 'action');
  const maySquash = !squashed && role !== 'action' && likeSac;
  const runsFrom = (least: number): boolean =>
    low.every((bound) => bound === least) && high.every((bound) => bound === 1);
  const scalings: Scaling[] = [];
  if (!runsFrom(-1) && (squashed || maySquash)) scalings.push('rescale');
  if (!runsFrom(0) && output.ending === 'sigmoid') scalings.push('fraction');
  if (maySquash) scalings.push('tanh');
  if (scalings.length === 0) return 'clip';
  const readings = [...scalings, 'clip' as const].map((scaling): Reading => ({
    when: SCALINGS[scaling],
    sidecar: { action: { scaling } },
  }));
  const shows = LIMITS[output.ending] ?? 'is the mean of a Gaussian';
  throw refusal(
    `The output ${output.name} ${shows}, and the graph does not say how it maps to the action's bounds, ${low[0]} to ${high[0]}.`,
    readings,
  );
}
