/** How a policy was understood, in words. */
import type { InputDescription, OutputDescription } from './description.js';
import type { Feed, ObservationFeed } from './feeds.js';
import type { Head } from './heads.js';
import { statedRole } from './roles.js';
import type { SideMasks } from './side-masks.js';

const ENDINGS = {
  tanh: 'Tanh',
  clamp: 'a clip to ±1',
  sigmoid: 'Sigmoid',
  softmax: 'Softmax',
  argmax: 'a choice',
} as Record<string, string | undefined>;

const SCALINGS = {
  clip: 'clipped to the bounds',
  rescale: 'stretched from ±1 to the bounds',
  fraction: 'stretched from 0..1 to the bounds',
  tanh: 'through tanh, and stretched to the bounds',
};

const listed = (clauses: (string | false | undefined)[]): string => clauses.filter(Boolean).join(', ');

/** What is known of an input before any environment is. */
export function describeInput({ settings, scalesPixels }: InputDescription): string {
  const { state, ...others } = settings;
  return listed([
    state !== undefined && `state, continued by ${state}`,
    Object.keys(others).length > 0 && `has settings for ${Object.keys(others).join(', ')}`,
    scalesPixels && 'divided by 255 in the graph',
  ]);
}

export function describeOutput(output: OutputDescription): string {
  const { role, field, evident, scores, ending } = output;
  const by = role ? 'settings' : evident ? 'structure' : 'name';
  const stated = role ?? evident ?? statedRole(output);
  return listed([
    scores
      ? `what ${scores.output} is picked from`
      : stated && `${stated}${field ? ` for ${[field].flat().join(' + ')}` : ''} (by its ${by})`,
    ENDINGS[ending] && `ends in ${ENDINGS[ending]}`,
    output.random && 'random',
    output.constant && 'constant',
  ]);
}

export function describeFeed(feed: Feed): string {
  const { name } = feed.spec;
  switch (feed.kind) {
    case 'observation':
      return `${name} gets ${describeObservation(feed)}`;
    case 'state':
      return `${name} gets zeros, and then the last ${feed.output}`;
    case 'mask':
      return `${name} gets the action mask`;
    case 'constant':
      return `${name} gets ${feed.value}`;
  }
}

function describeObservation({ layout, settings }: ObservationFeed): string {
  const { normalize, stack, divide = 1 } = settings;
  return listed([
    layout.fields.map(({ name }) => name).join(' + ') || 'the observation',
    layout.oneHot && 'one-hot',
    normalize && 'normalised',
    stack && `stacked ${stack.depth} deep (axis ${stack.axis}, padding ${stack.padding})`,
    layout.transpose && `transposed [${layout.transpose.join(', ')}]`,
    divide !== 1 && `divided by ${divide}`,
  ]);
}

export function describeSideMasks(use: SideMasks): string {
  const fates = {
    apply: 'is applied',
    ignore: 'is ignored',
    undecided: 'gets the job refused, until the sidecar has `masks: apply` or `masks: ignore`',
  };
  return `a mask beside the observation, if there is one, ${fates[use]}`;
}

export function describeHead(head: Head): string {
  const { field, span, sample } = head;
  const subject = field.name || 'the action';
  if (head.kind === 'continuous') {
    const spread = head.spread && 'output' in head.spread ? head.spread.output : 'the settings';
    const drawn = sample ? `drawn from a Gaussian around ${span.output}, with its spread from ${spread}` : span.output;
    return `${subject} is ${drawn}, ${SCALINGS[head.scaling]}`;
  }
  if (head.kind === 'index') return `${subject} is ${span.output}, counted from the space's start`;
  if (head.kind === 'action') return `${subject} is ${span.output}, as it is`;
  return `${subject} is ${sample ? 'drawn from' : 'the best legal one by'} the ${head.kind} in ${span.output}`;
}
