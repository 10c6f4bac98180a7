/** Each chooser picks one field of an agent's action, in every slot of a group, from a reply's outputs. */
import type { FailSlot } from '../core/actor.js';
import type { Column, SlotList } from '../core/columns.js';
import { choicesOf, type BoxSpace } from '../core/spaces.js';
import type { NumberArray, Tensor } from '../core/tensors.js';
import type { ContinuousHead, DiscreteHead, Head } from './heads.js';
import { limitsOf, startsOf } from './limits.js';
import { EMPTY_MASK } from './masks.js';
import { normalLogDensity, type Noise } from './noise.js';
import { logOf, weightOf } from './softmax-math.js';

export interface Chooser {
  /** `mask` is laid out by slot, as `Masks` gives it. */
  choose(slots: SlotList, outputs: readonly Tensor[], firstRow: number, mask: NumberArray | undefined): void;
}

export interface ChooserContext {
  action: Column;
  /** The names of a reply's outputs. */
  outputs: readonly string[];
  maskWidth: number;
  noise: Noise;
  fail: FailSlot;
  /** When recording: where the field's log-probability is added, and where a continuous field's sample goes. */
  logProbability?: Float64Array;
  sampled?: NumberArray;
}

export function chooserOf(head: Head, context: ChooserContext): Chooser {
  if (head.kind === 'continuous') return new Gaussian(head, context);
  return head.kind === 'index' || head.kind === 'action' ? new Ready(head, context) : new Categorical(head, context);
}

function holds({ span }: Head, value: number): string {
  return `The policy's output ${span.output} holds ${value}`;
}

abstract class Discrete implements Chooser {
  protected readonly choices: readonly number[];
  protected readonly starts: readonly number[];
  protected readonly output: number;

  constructor(
    protected readonly head: DiscreteHead,
    protected readonly context: ChooserContext,
  ) {
    this.choices = choicesOf(head.field.space);
    this.starts = startsOf(head.field.space);
    this.output = context.outputs.indexOf(head.span.output);
  }

  choose(
    { slots, count }: SlotList,
    outputs: readonly Tensor[],
    firstRow: number,
    mask: NumberArray | undefined,
  ): void {
    const values = outputs[this.output]!.data as NumberArray;
    const { offset, stride } = this.head.span;
    for (let i = 0; i < count; i++) this.chooseRow(slots[i]!, values, (firstRow + i) * stride + offset, mask);
  }

  protected abstract chooseRow(slot: number, values: NumberArray, at: number, mask: NumberArray | undefined): void;
}

/** The graph has already chosen. */
class Ready extends Discrete {
  protected chooseRow(slot: number, values: NumberArray, at: number, mask: NumberArray | undefined): void {
    const { head, choices, starts } = this;
    const { action, fail, maskWidth, logProbability } = this.context;
    let maskAt = slot * maskWidth + head.maskOffset;
    for (let choice = 0; choice < choices.length; choice++) {
      const value = values[at + choice]!;
      const option = head.kind === 'index' ? value : value - starts[choice]!;
      if (!(Number.isInteger(option) && option >= 0 && option < choices[choice]!)) {
        return fail(slot, `${holds(head, value)}, which is not one of the action's ${choices[choice]} options.`);
      }
      if (mask?.[maskAt + option] === 0) {
        return fail(
          slot,
          `${holds(head, value)}, which the action mask forbids. Export the policy's logits, so that they can be masked.`,
        );
      }
      action.data[slot * choices.length + choice] = option + starts[choice]!;
      maskAt += choices[choice]!;
    }
    if (logProbability) logProbability[slot] = NaN;
  }
}

class Categorical extends Discrete {
  /** One choice's scores as logits, with -Infinity where the mask forbids. */
  readonly #scores = new Float64Array(this.choices.reduce((most, options) => Math.max(most, options), 0));
  readonly #weights = new Float64Array(this.#scores.length);

  override choose(list: SlotList, outputs: readonly Tensor[], firstRow: number, mask: NumberArray | undefined): void {
    const { head, choices } = this;
    const weighed = head.sample || this.context.logProbability !== undefined;
    const plain = choices.length === 1 && !mask && !head.scoredBits && (!weighed || head.kind === 'logits');
    if (!plain) return super.choose(list, outputs, firstRow, mask);

    const values = outputs[this.output]!.data as NumberArray;
    const first = firstRow * head.span.stride + head.span.offset;
    if (choices[0] === 2) this.#chooseOfTwo(list, values, first);
    else this.#chooseOfMany(list, values, first, weighed);
  }

  /** The better of two is a coin toss to a branch predictor, so this never branches on it. */
  #chooseOfTwo({ slots, count }: SlotList, values: NumberArray, first: number): void {
    const { noise, logProbability } = this.context;
    const action = this.context.action.data;
    const { sample } = this.head;
    const { stride } = this.head.span;
    const start = this.starts[0]!;
    for (let i = 0, at = first; i < count; i++, at += stride) {
      const slot = slots[i]!;
      const lead = values[at + 1]! - values[at]!;
      // NaN and infinities are for the careful path to sort out.
      if (lead - lead !== 0) {
        this.chooseRow(slot, values, at, undefined);
        continue;
      }
      const best = +(lead > 0);
      let chosen = best;
      if (sample || logProbability) {
        const gap = Math.abs(lead);
        const lesser = weightOf(gap);
        if (sample) chosen = +(noise.uniform(slot) * (1 + lesser) >= best * lesser + (1 - best));
        if (logProbability) logProbability[slot]! -= (chosen ^ best) * gap + logOf(1 + lesser);
      }
      action[slot] = chosen + start;
    }
  }

  #chooseOfMany({ slots, count }: SlotList, values: NumberArray, first: number, weighed: boolean): void {
    const action = this.context.action.data;
    const options = this.choices[0]!;
    const start = this.starts[0]!;
    const { stride } = this.head.span;
    for (let i = 0, at = first; i < count; i++, at += stride) {
      const slot = slots[i]!;
      let best = 0;
      let top = values[at]!;
      for (let option = 1; option < options; option++) {
        const value = values[at + option]!;
        if (value <= top) continue;
        // A NaN stays on top once it is there.
        top = Math.max(top, value);
        best = option;
      }
      if (top - top !== 0) this.chooseRow(slot, values, at, undefined);
      else action[slot] = (weighed ? this.#weigh(slot, values, at, options, best) : best) + start;
    }
  }

  protected chooseRow(slot: number, values: NumberArray, at: number, mask: NumberArray | undefined): void {
    const { head, choices } = this;
    const { action, fail, maskWidth, logProbability } = this.context;
    const scores = this.#scores;
    const probabilities = head.kind === 'probabilities';
    let maskAt = slot * maskWidth + head.maskOffset;
    for (let choice = 0; choice < choices.length; choice++) {
      const options = choices[choice]!;
      let best = 0;
      let legal = 0;
      for (let option = 0; option < options; option++) {
        const given = values[head.scoredBits ? at : at + option]!;
        const value = head.scoredBits && option === 0 ? (probabilities ? 1 - given : 0) : given;
        const score = probabilities ? Math.log(value) : value;
        if (!(score < Infinity)) return fail(slot, `${holds(head, given)}.`);
        const allowed = !mask || mask[maskAt + option] !== 0;
        scores[option] = allowed ? score : -Infinity;
        if (allowed) legal++;
        if (scores[option]! > scores[best]!) best = option;
      }
      if (legal === 0) return fail(slot, EMPTY_MASK);
      if (scores[best] === -Infinity)
        return fail(slot, `The policy's output ${head.span.output} gives no legal action any chance.`);
      const chosen = head.sample || logProbability ? this.#weigh(slot, scores, 0, options, best) : best;
      action.data[slot * choices.length + choice] = chosen + this.starts[choice]!;
      at += head.scoredBits ? 1 : options;
      maskAt += options;
    }
  }

  /** Draws an option, or keeps `best`, and records its log-probability. */
  #weigh(slot: number, logits: NumberArray, at: number, options: number, best: number): number {
    const { noise, logProbability } = this.context;
    const weights = this.#weights;
    const top = logits[at + best]!;
    let total = 0;
    for (let option = 0; option < options; option++) total += weights[option] = weightOf(top - logits[at + option]!);
    let chosen = best;
    if (this.head.sample) {
      let left = noise.uniform(slot) * total;
      for (let option = 0; option < options && left >= 0; option++) {
        left -= weights[option]!;
        if (left < 0) chosen = option;
      }
    }
    if (logProbability)
      logProbability[slot]! -= this.head.kind === 'qValues' ? NaN : top - logits[at + chosen]! + logOf(total);
    return chosen;
  }
}

/** A Gaussian with independent values, or just its mean. */
class Gaussian implements Chooser {
  readonly #bounds: Record<'low' | 'high', Float64Array>;
  readonly #means: number;
  readonly #spreads: number;

  constructor(
    private readonly head: ContinuousHead,
    private readonly context: ChooserContext,
  ) {
    const { field, span, spread } = head;
    this.#bounds = limitsOf(field.space as BoxSpace);
    this.#means = context.outputs.indexOf(span.output);
    this.#spreads = spread && 'output' in spread ? context.outputs.indexOf(spread.output) : -1;
  }

  choose({ slots, count }: SlotList, outputs: readonly Tensor[], firstRow: number): void {
    const { head } = this;
    const { action, fail, noise, logProbability, sampled } = this.context;
    const { low, high } = this.#bounds;
    const { sample, scaling, span } = head;
    const { size, dtype } = head.field;
    const whole = !dtype.startsWith('float');
    const means = outputs[this.#means]!.data as NumberArray;
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      const row = firstRow + i;
      for (let j = 0; j < size; j++) {
        const mean = means[row * span.stride + span.offset + j]!;
        const logStd = sample || logProbability ? this.#logStd(outputs, row, j) : 0;
        const deviate = sample ? noise.normal(slot) : 0;
        // Rounded as it is recorded, so that a learner computes the same log-probability from the record.
        const drawn = sample ? Math.fround(mean + Math.exp(logStd) * deviate) : mean;
        if (!Number.isFinite(drawn)) {
          fail(
            slot,
            Number.isFinite(mean) ? `The policy's log standard deviation is ${logStd}.` : `${holds(head, mean)}.`,
          );
          break;
        }
        let value = scaling === 'tanh' ? Math.tanh(drawn) : drawn;
        if (logProbability) {
          const distance = sample ? (drawn - mean) * Math.exp(-logStd) : 0;
          const squeeze = scaling === 'tanh' ? logTanhSlope(drawn) : 0;
          logProbability[slot]! += normalLogDensity(distance) - logStd - squeeze;
          sampled![slot * size + j] = value;
        }
        if (scaling !== 'clip')
          value = low[j]! + (scaling === 'fraction' ? value : (value + 1) / 2) * (high[j]! - low[j]!);
        if (whole) value = Math.round(value);
        action.data[slot * size + j] = value < low[j]! ? low[j]! : value > high[j]! ? high[j]! : value;
      }
    }
  }

  /** NaN when the policy has no spread. */
  #logStd(outputs: readonly Tensor[], row: number, at: number): number {
    const { spread } = this.head;
    if (!spread || 'logStd' in spread) return spread?.logStd[at] ?? NaN;
    const value = (outputs[this.#spreads]!.data as NumberArray)[
      row * spread.stride + spread.offset + at * spread.step
    ]!;
    return spread.log ? value : Math.log(value);
  }
}

/** `log(1 - tanh(x)²)`, in a form that stays finite where `tanh` rounds to 1. */
function logTanhSlope(x: number): number {
  return 2 * (Math.LN2 - Math.abs(x) - Math.log1p(Math.exp(-2 * Math.abs(x))));
}
