/** The policy `random`: what Gymnasium's `space.sample()` would give, within the mask. */
import type { Actor, Binding, FailSlot } from '../core/actor.js';
import type { AgentColumns, AgentSpec, Column, SlotList } from '../core/columns.js';
import { choicesOf, type BoxSpace } from '../core/spaces.js';
import type { NumberArray } from '../core/tensors.js';
import { limitsOf, startsOf } from './limits.js';
import { checkMask, EMPTY_MASK, Masks, optionsOf } from './masks.js';
import { Noise } from './noise.js';

type Draw = (slots: SlotList, mask: NumberArray | undefined) => void;

export function bindRandom(spec: AgentSpec): Binding {
  checkMask(spec);
  return { inputs: [], outputs: [], createActor };
}

function createActor(agent: AgentColumns, agentIndex: number, fail: FailSlot): Actor {
  const noise = new Noise(agent.slots, agentIndex);
  const masks = new Masks(agent);
  const draws = agent.action.map((column, at) => {
    const maskOffset = optionsOf(agent.action.slice(0, at).map(({ field }) => field));
    const { space } = column.field;
    return space.type === 'box'
      ? drawBox(column, space, noise)
      : drawChoices(column, noise, maskOffset, masks.width, fail);
  });
  return {
    begin: (slot, seed) => noise.seed(slot, seed),
    forget() {},
    pack() {},
    act(slots) {
      const mask = masks.of(slots);
      for (const draw of draws) draw(slots, mask);
    },
  };
}

function drawChoices(
  { field, data }: Column,
  noise: Noise,
  maskOffset: number,
  maskWidth: number,
  fail: FailSlot,
): Draw {
  const choices = choicesOf(field.space);
  const starts = startsOf(field.space);
  return ({ slots, count }, mask) => {
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      let maskAt = slot * maskWidth + maskOffset;
      for (let choice = 0; choice < choices.length; choice++) {
        const options = choices[choice]!;
        const uniform = noise.uniform(slot);
        const option = mask ? legalOption(mask, maskAt, options, uniform) : Math.floor(uniform * options);
        if (option < 0) fail(slot, EMPTY_MASK);
        data[slot * choices.length + choice] = option + starts[choice]!;
        maskAt += options;
      }
    }
  };
}

/** -1 when no option is legal. */
function legalOption(mask: NumberArray, at: number, options: number, uniform: number): number {
  let legal = 0;
  for (let option = 0; option < options; option++) if (mask[at + option] !== 0) legal++;
  let skip = Math.floor(uniform * legal);
  for (let option = 0; option < options; option++) if (mask[at + option] !== 0 && skip-- === 0) return option;
  return -1;
}

/** Uniform between two bounds, exponential away from one, and normal with none. */
function drawBox({ field, data }: Column, space: BoxSpace, noise: Noise): Draw {
  const { low, high } = limitsOf(space);
  const whole = !space.dtype.startsWith('float');
  const { size } = field;
  return ({ slots, count }) => {
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      for (let j = 0; j < size; j++) {
        const from = low[j]!;
        const to = whole ? high[j]! + 1 : high[j]!;
        let value;
        if (from > -Infinity && to < Infinity) value = from + noise.uniform(slot) * (to - from);
        else if (from > -Infinity) value = from - Math.log(noise.uniform(slot));
        else if (to < Infinity) value = to + Math.log(noise.uniform(slot));
        else value = noise.normal(slot);
        data[slot * size + j] = whole ? Math.floor(value) : value;
      }
    }
  };
}
