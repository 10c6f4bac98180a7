/** What each role of an output implies, and which roles an output could have. */
import { choicesOf, type Field } from '../core/spaces.js';
import { sizeOf } from '../core/tensors.js';
import type { OutputDescription } from './description.js';
import { startsOf } from './limits.js';
import { sum } from './masks.js';
import { roleByName } from './names.js';
import type { Role } from './sidecar.js';

/** An output from which some of the action's fields are read, side by side. */
export interface Source {
  output: OutputDescription;
  role: Role;
  fields: readonly Field[];
}

export const SCORE_ROLES: readonly Role[] = ['logits', 'probabilities', 'qValues'];
export const DISCRETE_ROLES: readonly Role[] = [...SCORE_ROLES, 'index'];
export const ACTING_ROLES: readonly Role[] = [...DISCRETE_ROLES, 'action', 'mean', 'meanAndLogStd'];

export const isBox = ({ space }: Field): boolean => space.type === 'box';

/** How many of the output's values each field takes; undefined when they do not add up. */
export function widthsOf({ output, role, fields }: Source): number[] | undefined {
  if (DISCRETE_ROLES.includes(role) && fields.some(isBox)) return undefined;
  const widthOf = (field: Field, scoresForBit: number): number => {
    if (isBox(field)) return role === 'meanAndLogStd' ? field.size * 2 : field.size;
    if (role === 'action' || role === 'index') return field.size;
    return field.space.type === 'multiBinary' ? field.size * scoresForBit : sum(choicesOf(field.space));
  };
  return [1, 2]
    .map((scoresForBit) => fields.map((field) => widthOf(field, scoresForBit)))
    .find((widths) => sum(widths) === sizeOf(output.shape));
}

/** What the sidecar says an output is, or else the graph's structure, or else its name. */
export function statedRole({ name, shape, role, evident }: OutputDescription): Role | undefined {
  const stated = role ?? (evident === 'logProbability' ? 'ignore' : evident) ?? roleByName(name);
  return stated === 'value' && !role && sizeOf(shape) > 1 ? 'qValues' : stated;
}

/** The ways in which an output that the sidecar leaves open could give `fields`. */
export function possibleSources(output: OutputDescription, fields: readonly Field[]): Source[] {
  const fits = (role: Role): boolean => widthsOf({ output, role, fields }) !== undefined;
  const roles = fields.some(isBox) ? continuousRoles(output, fields) : discreteRoles(output, fields, fits);
  return roles.filter(fits).map((role) => ({ output, role, fields }));
}

function holdsWholeNumbers({ dtype, ending }: OutputDescription): boolean {
  return !dtype.startsWith('float') || ending === 'argmax' || ending === 'whole';
}

function continuousRoles(output: OutputDescription, fields: readonly Field[]): Role[] {
  if (output.scores || output.ending === 'argmax') return [];
  const ready = statedRole(output) === 'action' || holdsWholeNumbers(output);
  if (!fields.every(isBox)) return ready ? ['action', 'mean'] : ['mean', 'meanAndLogStd'];
  return ready ? ['action'] : output.ending === 'tanh' ? ['mean'] : ['mean', 'meanAndLogStd'];
}

function discreteRoles(output: OutputDescription, fields: readonly Field[], fits: (role: Role) => boolean): Role[] {
  const { ending, scores } = output;
  const bits = fields.every(({ space }) => space.type === 'multiBinary');
  const probabilities = ending === 'softmax' || (ending === 'sigmoid' && bits);
  if (scores) {
    const same = scores.choices.join() === fields.flatMap(({ space }) => choicesOf(space)).join();
    return same ? [probabilities ? 'probabilities' : 'qValues'] : [];
  }
  const stated = statedRole(output);
  if (holdsWholeNumbers(output) || (stated === 'action' && ending === 'other' && fits('action'))) {
    const fromZero = fields.every(({ space }) => startsOf(space).every((start) => start === 0));
    return fromZero || ending === 'argmax' ? ['index'] : ['index', 'action'];
  }
  return [probabilities ? 'probabilities' : stated && SCORE_ROLES.includes(stated) ? stated : 'logits'];
}
