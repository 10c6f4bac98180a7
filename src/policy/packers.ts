/** Each packer fills one input of a request, for one agent in every slot of a group. */
import type { FailSlot } from '../core/actor.js';
import type { AgentColumns, Column, SlotList } from '../core/columns.js';
import { InputError } from '../core/errors.js';
import { choicesOf } from '../core/spaces.js';
import { sizeOf, type NumberArray } from '../core/tensors.js';
import type { ObservationFeed } from './feeds.js';
import { historyPlaces, isCategorical, stackPlaces } from './layout.js';
import { startsOf } from './limits.js';
import type { Masks } from './masks.js';

export interface Packer {
  pack(slots: SlotList, input: NumberArray, firstRow: number): void;
  forget?(slot: number): void;
}

/** From this many values on, a view and a memcpy beat a loop. */
const LEAST_MEMCPY_VALUES = 64;

function copy(from: NumberArray, start: number, count: number, to: NumberArray, at: number): void {
  if (count >= LEAST_MEMCPY_VALUES) to.set(from.subarray(start, start + count), at);
  else for (let j = 0; j < count; j++) to[at + j] = from[start + j]!;
}

/** Copies rows that are laid out by slot, as they are. */
class CopyPacker implements Packer {
  constructor(
    protected readonly data: NumberArray,
    protected readonly width: number,
  ) {}

  pack(list: SlotList, input: NumberArray, firstRow: number): void {
    const { data, width } = this;
    const { slots, count } = list;
    if (list.consecutive) return copy(data, slots[0]! * width, count * width, input, firstRow * width);
    for (let i = 0; i < count; i++) copy(data, slots[i]! * width, width, input, (firstRow + i) * width);
  }
}

/** Recurrent state: zeros at first, and then what the policy last gave for the slot. */
export class StatePacker extends CopyPacker {
  keep({ slots, count }: SlotList, output: NumberArray, firstRow: number): void {
    const { data, width } = this;
    for (let i = 0; i < count; i++) copy(output, (firstRow + i) * width, width, data, slots[i]! * width);
  }

  forget(slot: number): void {
    this.data.fill(0, slot * this.width, (slot + 1) * this.width);
  }
}

export function constantPacker(value: number, width: number): Packer {
  return { pack: ({ count }, input, firstRow) => input.fill(value, firstRow * width, (firstRow + count) * width) };
}

export function maskPacker(masks: Masks): Packer {
  const { width } = masks;
  return {
    pack(list, input, firstRow) {
      const mask = masks.of(list);
      for (let i = 0; i < list.count; i++) {
        const from = list.slots[i]! * width;
        for (let j = 0; j < width; j++) input[(firstRow + i) * width + j] = !mask || mask[from + j] ? 1 : 0;
      }
    },
  };
}

/** `(x - mean) / spread`, clipped to ±`clip`, for each value of a frame or of the whole input. */
interface Normalizer {
  ofStack: boolean;
  mean: Float64Array;
  spread: Float64Array;
  clip: number;
}

/**
 * Does once, for all groups, the work that depends only on shapes.
 *
 * @throws InputError when the statistics do not fit the observation.
 */
export function observationPacker(feed: ObservationFeed): (agent: AgentColumns, fail: FailSlot) => Packer {
  const { layout, spec } = feed;
  const normalizer = normalizerOf(feed);
  const shuffled =
    layout.transpose || (layout.depth > 1 && layout.stackAxis === 'last') ? historyPlaces(layout) : undefined;
  const places = shuffled?.some((place, at) => place !== at) ? shuffled : undefined;
  return (agent, fail) => {
    const columns = layout.fields.map(({ name }) => agent.observation.find(({ field }) => field.name === name)!);
    const [column] = columns as [Column];
    const holds = spec.dtype.startsWith('float') || spec.dtype === column.dtype;
    const plain = columns.length === 1 && holds && !layout.oneHot && layout.depth === 1 && !normalizer && !places;
    return plain
      ? new CopyPacker(column.data, column.field.size)
      : new FramePacker(feed, columns, agent.slots, fail, normalizer, places);
  };
}

function normalizerOf({ spec, layout, settings: { normalize } }: ObservationFeed): Normalizer | undefined {
  if (!normalize) return undefined;
  const { mean, std, epsilon = std ? 0 : 1e-8, clip = Infinity } = normalize;
  const spread = std?.map((value) => value + epsilon) ?? normalize.var!.map((value) => Math.sqrt(value + epsilon));
  const frameSize = sizeOf(layout.frameShape);
  const lengths = new Set([1, layout.frameShape.at(-1)!, frameSize, frameSize * layout.depth]);
  const misfit = [mean, spread].find(({ length }) => !lengths.has(length));
  if (misfit || spread.includes(0)) {
    const came = misfit
      ? `${misfit.length} values, and expected ${[...lengths].join(' or ')}`
      : 'a variance of 0 and no epsilon';
    throw new InputError(
      `The sidecar's \`normalize\` for the input ${spec.name} has ${came}. Are these this policy's statistics?`,
    );
  }
  const ofStack = Math.max(mean.length, spread.length) > frameSize;
  const places = ofStack ? stackPlaces(layout) : new Int32Array(frameSize).map((_, at) => at);
  const lay = (values: number[]): Float64Array => Float64Array.from(places, (place) => values[place % values.length]!);
  return { ofStack, mean: lay(mean), spread: lay(spread), clip };
}

function normalize({ mean, spread, clip }: Normalizer, value: number, at: number): number {
  const scaled = (value - mean[at]!) / spread[at]!;
  return scaled > clip ? clip : scaled < -clip ? -clip : scaled;
}

/** Images get a loop that sees one kind of array and writes four values at once, which takes half the time. */
function shuffleBytes(from: Uint8Array, places: Int32Array, to: Uint8Array): void {
  const words = new DataView(to.buffer, to.byteOffset, to.length);
  const size = places.length;
  let at = 0;
  for (; at + 4 <= size; at += 4) {
    const low = from[places[at]!]! | (from[places[at + 1]!]! << 8);
    words.setInt32(at, low | (from[places[at + 2]!]! << 16) | (from[places[at + 3]!]! << 24), true);
  }
  for (; at < size; at++) to[at] = from[places[at]!]!;
}

/**
 * Joins, encodes, normalises, stacks and reorders. Each slot has a history, unless there is no stacking:
 *
 *   oldest frame | … | newest frame
 */
class FramePacker implements Packer {
  readonly #parts: { column: Column; oneHot?: { choices: readonly number[]; starts: readonly number[] } }[];
  readonly #frameSize: number;
  readonly #size: number;
  readonly #history: NumberArray;
  /** 0 until a slot's first observation. */
  readonly #started: Uint8Array;
  /** Whether a value may be too large for the input's dtype. */
  readonly #narrows: boolean;

  constructor(
    private readonly feed: ObservationFeed,
    columns: readonly Column[],
    slots: number,
    private readonly fail: FailSlot,
    private readonly normalizer: Normalizer | undefined,
    private readonly places: Int32Array | undefined,
  ) {
    const { layout, spec } = feed;
    this.#parts = columns.map((column) => {
      const { space } = column.field;
      const encoded = layout.oneHot && isCategorical(column.field);
      return { column, oneHot: encoded ? { choices: choicesOf(space), starts: startsOf(space) } : undefined };
    });
    this.#frameSize = sizeOf(layout.frameShape);
    this.#size = this.#frameSize * layout.depth;
    const bytes = !normalizer && columns.every(({ dtype }) => dtype === 'uint8');
    const History = bytes ? Uint8Array : spec.dtype === 'float32' && !normalizer ? Float32Array : Float64Array;
    this.#history = new History(this.#size * (layout.depth > 1 ? slots : 1));
    this.#started = new Uint8Array(slots);
    this.#narrows = !spec.dtype.startsWith('float') && columns.some(({ dtype }) => dtype !== spec.dtype);
  }

  forget(slot: number): void {
    this.#started[slot] = 0;
  }

  pack({ slots, count }: SlotList, input: NumberArray, firstRow: number): void {
    const history = this.#history;
    const size = this.#size;
    const frameSize = this.#frameSize;
    const stacked = size > frameSize;
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      const oldest = stacked ? slot * size : 0;
      const newest = oldest + size - frameSize;
      if (stacked) history.copyWithin(oldest, oldest + frameSize, oldest + size);
      this.#readFrame(slot, newest);
      if (stacked && this.#started[slot] === 0) {
        this.#started[slot] = 1;
        if (this.feed.settings.stack!.padding === 'zeros') history.fill(0, oldest, newest);
        else for (let at = oldest; at < newest; at += frameSize) history.copyWithin(at, newest, newest + frameSize);
      }
      this.#writeRow(slot, oldest, input, (firstRow + i) * size);
    }
  }

  #readFrame(slot: number, start: number): void {
    const history = this.#history;
    let at = start;
    for (const { column, oneHot } of this.#parts) {
      const { size } = column.field;
      if (!oneHot) {
        copy(column.data, slot * size, size, history, at);
        at += size;
        continue;
      }
      for (let choice = 0; choice < size; choice++) {
        const value = column.data[slot * size + choice]!;
        const option = value - oneHot.starts[choice]!;
        const options = oneHot.choices[choice]!;
        if (option < 0 || option >= options)
          this.fail(slot, `The observation holds ${value}, which is outside its space.`);
        for (let j = 0; j < options; j++) history[at++] = j === option ? 1 : 0;
      }
    }
    const { normalizer } = this;
    if (!normalizer || normalizer.ofStack) return;
    for (let j = 0; j < this.#frameSize; j++) history[start + j] = normalize(normalizer, history[start + j]!, j);
  }

  #writeRow(slot: number, oldest: number, input: NumberArray, at: number): void {
    const history = this.#history;
    const size = this.#size;
    const { places, normalizer } = this;
    if (normalizer?.ofStack) {
      for (let j = 0; j < size; j++) input[at + j] = normalize(normalizer, history[oldest + (places?.[j] ?? j)]!, j);
    } else if (places && history instanceof Uint8Array && input instanceof Uint8Array) {
      shuffleBytes(history.subarray(oldest, oldest + size), places, input.subarray(at, at + size));
    } else if (places) {
      for (let j = 0; j < size; j++) input[at + j] = history[oldest + places[j]!]!;
    } else {
      copy(history, oldest, size, input, at);
    }
    for (let j = 0; this.#narrows && j < size; j++) {
      const value = history[oldest + (places?.[j] ?? j)]!;
      if (input[at + j] === value) continue;
      const { name, dtype } = this.feed.spec;
      return this.fail(slot, `The observation holds ${value}, which the policy's input ${name} (${dtype}) cannot.`);
    }
  }
}
