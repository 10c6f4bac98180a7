/** The policy `random`: what Gymnasium's `space.sample()` would give, within the mask. */
import type { Actor, Binding, FailSlot } from '../core/actor.js';
import type { AgentColumns, AgentSpec, Column, SlotList } from '../core/columns.js';
import { choicesOf, type BoxSpace } from '../core/spaces.js';
import type { NumberArray } from '../core/tensors.js';
import { limitsOf, startsOf } from './limits.js';
import { checkMask, EMPTY_MASK, Masks, optionsOf } from './masks.js';
import { Noise, normalLogDensity } from './noise.js';

/** Draws one field of the action. */
type Draw = (slots: SlotList, mask: NumberArray | undefined) => void;

interface Context {
  noise: Noise;
  maskWidth: number;
  fail: FailSlot;
  /** When recording: where each field's log-probability is added. */
  logProbability: Float64Array | undefined;
}

/** With `record`, actors have `decisions`. */
export function bindRandom(spec: AgentSpec, { record = false } = {}): Binding {
  checkMask(spec);
  return { inputs: [], outputs: [], createActor: (agent, index, fail) => createActor(agent, index, fail, record) };
}

function createActor(agent: AgentColumns, agentIndex: number, fail: FailSlot, record: boolean): Actor {
  const noise = new Noise(agent.slots, agentIndex);
  const masks = new Masks(agent);
  const logProbability = record ? new Float64Array(agent.slots) : undefined;
  const context = { noise, maskWidth: masks.width, fail, logProbability };
  const draws = agent.action.map((column, at) => {
    const maskOffset = optionsOf(agent.action.slice(0, at).map(({ field }) => field));
    const { space } = column.field;
    return space.type === 'box' ? drawBox(column, space, context) : drawChoices(column, maskOffset, context);
  });
  return {
    decisions: logProbability && { sampled: agent.action, logProbability, value: logProbability.map(() => NaN) },
    begin: (slot, seed) => noise.seed(slot, seed),
    forget() {},
    pack() {},
    act(list) {
      for (let i = 0; logProbability && i < list.count; i++) logProbability[list.slots[i]!] = 0;
      const mask = masks.of(list);
      for (const draw of draws) draw(list, mask);
    },
  };
}

function drawChoices({ field, data }: Column, maskOffset: number, context: Context): Draw {
  const { noise, maskWidth, fail, logProbability } = context;
  const choices = choicesOf(field.space);
  const starts = startsOf(field.space);
  return ({ slots, count }, mask) => {
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      let maskAt = slot * maskWidth + maskOffset;
      for (let choice = 0; choice < choices.length; choice++) {
        const options = choices[choice]!;
        let legal = options;
        for (let at = 0; mask && at < options; at++) if (mask[maskAt + at] === 0) legal--;
        if (legal === 0) fail(slot, EMPTY_MASK);
        let option = Math.floor(noise.uniform(slot) * legal);
        // So far it counts only legal options, so each illegal one up to it moves it on.
        for (let at = 0; mask && legal > 0 && at <= option; at++) if (mask[maskAt + at] === 0) option++;
        data[slot * choices.length + choice] = option + starts[choice]!;
        if (logProbability) logProbability[slot]! -= Math.log(legal);
        maskAt += options;
      }
    }
  };
}

/** Uniform between two bounds, exponential away from one, and normal with none. */
function drawBox({ field, data }: Column, space: BoxSpace, { noise, logProbability }: Context): Draw {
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
        let logDensity;
        if (to - from < Infinity) {
          value = from + noise.uniform(slot) * (to - from);
          logDensity = logProbability && to > from ? -Math.log(to - from) : 0;
        } else if (from > -Infinity || to < Infinity) {
          logDensity = Math.log(noise.uniform(slot));
          value = from > -Infinity ? from - logDensity : to + logDensity;
        } else {
          value = noise.normal(slot);
          logDensity = normalLogDensity(value);
        }
        data[slot * size + j] = whole ? Math.floor(value) : value;
        if (logProbability) logProbability[slot]! += whole && to - from === Infinity ? NaN : logDensity;
      }
    }
  };
}
