/** A graph's own random numbers cost a job its reproducibility only if the job reads an output that has them. */
import type { ActionMode } from '../core/actor.js';
import type { ServedPolicy } from '../core/inference.js';
import type { PolicyDescription } from './description.js';
import { ACTING_ROLES, statedRole } from './roles.js';

type Served = ServedPolicy<PolicyDescription>;

/** The policy as it is for one who reads only `outputs`. */
export function asUsed(served: Served, outputs: readonly string[]): Served {
  const drawn = served.description.outputs.filter(({ name, random }) => random && outputs.includes(name));
  if (drawn.length === 0) return served;
  const names = drawn.map(({ name }) => `"${name}"`).join(', ');
  const note = `The graph draws its own random numbers for ${names}, which no seed fixes.`;
  return { ...served, reproducible: false, notes: [...served.notes, note] };
}

/** The outputs that a job may read, as far as one can tell with no environment. Greedy play takes none that is random. */
export function likelyOutputs({ inputs, outputs }: PolicyDescription, mode: ActionMode): string[] {
  const states = inputs.flatMap(({ settings }) => settings.state ?? []);
  const acting = outputs.filter((output) => !output.constant && ACTING_ROLES.includes(statedRole(output) ?? 'action'));
  const steady = acting.filter(({ name, random }) => !random && !states.includes(name));
  return [...states, ...(mode === 'greedy' && steady.length > 0 ? steady : outputs).map(({ name }) => name)];
}
