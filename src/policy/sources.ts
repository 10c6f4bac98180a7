/** Decides from which outputs an agent's actions are read, and how. */
import type { ActionMode } from '../core/actor.js';
import type { AgentSpec } from '../core/columns.js';
import { InputError } from '../core/errors.js';
import { describeSpace, fieldsOf, type Field } from '../core/spaces.js';
import { sizeOf } from '../core/tensors.js';
import type { OutputDescription, PolicyDescription } from './description.js';
import { fieldsNamed } from './feeds.js';
import { namedFor } from './names.js';
import { refusal, type Reading } from './readings.js';
import {
  ACTING_ROLES,
  DISCRETE_ROLES,
  isBox,
  possibleSources,
  SCORE_ROLES,
  statedRole,
  widthsOf,
  type Source,
} from './roles.js';
import type { Role } from './sidecar.js';

const MEANINGS: Partial<Record<Role, string>> = {
  logits: 'holds logits',
  probabilities: 'holds probabilities',
  qValues: 'holds Q-values',
  index: 'counts the options from 0',
  action: 'is the action as the environment takes it',
  mean: "is the action's mean",
  meanAndLogStd: 'holds means and then log standard deviations',
};

/** @throws InputError when the outputs do not fit the action space, or fit it in several ways. */
export function planSources(description: PolicyDescription, agent: AgentSpec, mode: ActionMode): Source[] {
  return new SourcePlanner(description, agent, mode).sources;
}

export function readingOf({ output, role, fields }: Source, agent: AgentSpec): Reading {
  const field = fields.length < fieldsOf(agent.actionSpace).length ? fields[0]!.name : undefined;
  return {
    when: `${output.name} ${MEANINGS[role]}${field ? `, for ${field}` : ''}`,
    sidecar: { outputs: { [output.name]: field ? { role, field } : role } },
  };
}

/** The outputs that give a Gaussian's spread. */
export function spreadsOf({ outputs }: PolicyDescription): OutputDescription[] {
  const spreads = outputs.filter((output) => ['logStd', 'std'].includes(statedRole(output) ?? ''));
  return spreads.some(({ role }) => role) ? spreads.filter(({ role }) => role) : spreads;
}

class SourcePlanner {
  readonly sources: Source[] = [];
  readonly #fields: readonly Field[];

  constructor(
    private readonly description: PolicyDescription,
    private readonly agent: AgentSpec,
    private readonly mode: ActionMode,
  ) {
    this.#fields = fieldsOf(agent.actionSpace);
    // The most particular claims go first: a named field, all discrete fields, a Gaussian, and a ready action last.
    const breadth = ({ field, role }: OutputDescription): number =>
      field ? 0 : DISCRETE_ROLES.includes(role!) ? 1 : role === 'action' ? 3 : 2;
    const declared = description.outputs.filter(({ role }) => role && ACTING_ROLES.includes(role));
    for (const output of declared.sort((a, b) => breadth(a) - breadth(b))) this.#declare(output);

    // Likewise for what is inferred: an output named for a field, then one for all that are left, then one for each.
    for (const field of this.#left()) {
      this.#infer(
        [field],
        this.#open().filter(({ name }) => /\D/.test(field.name) && namedFor(name, field.name)),
      );
    }
    if (this.#left().length === 0 || this.#infer(this.#left(), this.#open())) return;
    for (const field of this.#left()) if (!this.#infer([field], this.#open())) throw this.#misfit();
  }

  #left(): Field[] {
    return this.#fields.filter((field) => !this.sources.some(({ fields }) => fields.includes(field)));
  }

  /** The outputs that could still hold an action. */
  #open(): OutputDescription[] {
    const { inputs, outputs } = this.description;
    const used = this.sources.flatMap(({ output }) => [output.name, output.scores?.output]);
    const spoken = [...used, ...outputs.filter(({ role }) => role).map(({ name }) => name)];
    const states = inputs.map(({ settings }) => settings.state);
    const open = outputs.filter(
      ({ name, scores }) => !spoken.includes(name) && !(scores && spoken.includes(scores.output)),
    );
    if (outputs.length === 1) return open;
    return open.filter(
      (output) => !states.includes(output.name) && ACTING_ROLES.includes(statedRole(output) ?? 'action'),
    );
  }

  #declare(output: OutputDescription): void {
    const role = output.role!;
    const left = this.#left();
    const wanted = output.field === undefined ? left : fieldsNamed(this.#fields, output.field, 'action');
    const fields = wanted.filter((field) => left.includes(field) && !(isBox(field) && DISCRETE_ROLES.includes(role)));
    // Scores or a mean beside the ready action are the same policy said twice.
    if (left.length === 0 && this.sources.every((source) => source.role !== role)) return;
    if (fields.length === 0 || !widthsOf({ output, role, fields })) {
      throw new InputError(
        `The sidecar says that the output ${output.name} ${MEANINGS[role]}, but its ${sizeOf(output.shape)} values do not ` +
          `fit ${left.length < this.#fields.length ? 'what other outputs leave of ' : ''}the action space, ` +
          `${describeSpace(this.agent.actionSpace)}. Was the policy trained on this environment?`,
      );
    }
    this.sources.push({ output, role, fields });
  }

  #infer(fields: readonly Field[], outputs: readonly OutputDescription[]): boolean {
    // A ready action that was picked from other options than the space has does not fit it either.
    const scoresFit = ({ name }: OutputDescription): boolean =>
      outputs.every((other) => other.scores?.output !== name || possibleSources(other, fields).length > 0);
    const possible = outputs.filter(scoresFit).flatMap((output) => possibleSources(output, fields));
    const least = Math.min(...possible.map((source) => this.#doubt(source)));
    const best = possible.filter((source) => this.#doubt(source) === least);
    if (best.length > 1) {
      throw refusal(
        `The model's outputs fit the action space, ${describeSpace(this.agent.actionSpace)}, in more than one way.`,
        best.map((source) => readingOf(source, this.agent)),
      );
    }
    this.sources.push(...best);
    return best.length > 0;
  }

  /** Lower for a source that suits the mode, follows the observation, and is shown to be one by its graph or name. */
  #doubt({ output, role, fields }: Source): number {
    const hasSpread = !!this.description.sidecar.action?.logStd || spreadsOf(this.description).length > 0;
    const continuous = fields.some(isBox);
    const canSample = continuous
      ? hasSpread || role === 'meanAndLogStd'
      : role === 'logits' || role === 'probabilities';
    const suits = this.mode === 'greedy' ? !output.random : canSample || output.random;
    const stated = statedRole(output);
    const preferred: readonly Role[] = !continuous ? SCORE_ROLES : this.mode === 'greedy' ? ['action'] : ['mean'];
    const shown = role === 'index' || stated === 'action' || (continuous && stated === 'mean');
    const byName = output.scores ? 0 : stated && preferred.includes(stated) ? 1 : shown ? 2 : stated ? 4 : 3;
    return (suits ? 0 : 32) + (output.constant ? 16 : 0) + (output.random ? 8 : 0) + byName;
  }

  #misfit(): InputError {
    const outputs = this.description.outputs.map(({ name, declared, scores }) =>
      scores ? `${scores.output} is picked from ${scores.choices.join(' and ')} options` : `${name} is ${declared}`,
    );
    return new InputError(
      `No output of the model fits the environment's action space, ${describeSpace(this.agent.actionSpace)}: ` +
        `${outputs.join('; ')}. Was the policy trained on this environment?`,
    );
  }
}
