import type { AgentColumns, AgentSpec, Column, SlotList } from '../core/columns.js';
import { InputError } from '../core/errors.js';
import { choicesOf, describeSpace, fieldsOf, type Field } from '../core/spaces.js';
import type { NumberArray } from '../core/tensors.js';

export const EMPTY_MASK = 'The action mask allows no action.';

export function isMaskField({ path }: Field): boolean {
  return path.includes('action_mask');
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** How many entries a mask for these action fields has. */
export function optionsOf(fields: readonly Field[]): number {
  return sum(fields.flatMap(({ space }) => choicesOf(space)));
}

/** @throws InputError when the observation holds a mask of the wrong size. */
export function checkMask({ observationSpace, actionSpace }: AgentSpec): void {
  const given = sum(
    fieldsOf(observationSpace)
      .filter(isMaskField)
      .map(({ size }) => size),
  );
  const options = optionsOf(fieldsOf(actionSpace));
  if (given === 0 || options === 0 || given === options) return;
  throw new InputError(
    `The observation's action_mask has ${given} entries, but the action space ${describeSpace(actionSpace)} has ` +
      `${options} options. Give it one entry for each option of each choice, side by side.`,
  );
}

/** An agent's legal options, from its observation, from beside it, or both. Any number but 0 allows an option. */
export class Masks {
  /** The entries for each slot. */
  readonly width: number;
  readonly #columns: readonly Column[];
  #joined: Uint8Array | undefined;

  /** Without `beside`, only the observation's mask counts. */
  constructor(
    private readonly agent: AgentColumns,
    private readonly beside = true,
  ) {
    this.width = optionsOf(agent.action.map(({ field }) => field));
    this.#columns = this.width > 0 ? agent.observation.filter(({ field }) => isMaskField(field)) : [];
  }

  /** Valid for `slots`, and laid out by slot. Undefined when everything is legal. */
  of({ slots, count }: SlotList): NumberArray | undefined {
    const beside = this.beside ? this.agent.mask : undefined;
    if (this.#columns.length === 0) return beside;
    if (this.#columns.length === 1 && !beside) return this.#columns[0]!.data;
    const joined = (this.#joined ??= new Uint8Array(this.agent.slots * this.width));
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      let at = slot * this.width;
      for (const { data, field } of this.#columns) {
        for (let j = 0; j < field.size; j++, at++)
          joined[at] = data[slot * field.size + j] && beside?.[at] !== 0 ? 1 : 0;
      }
    }
    return joined;
  }

  /** Those of the slots in which the mask beside the observation rules out an option that `of` allows. */
  narrowedBeside(list: SlotList): number[] {
    const { width, agent } = this;
    const beside = agent.mask;
    if (!beside) return [];
    const own = this.of(list);
    const found: number[] = [];
    for (let i = 0; i < list.count; i++) {
      const slot = list.slots[i]!;
      const end = (slot + 1) * width;
      let at = slot * width;
      while (at < end && (beside[at] !== 0 || own?.[at] === 0)) at++;
      if (at < end) found.push(slot);
    }
    return found;
  }
}
