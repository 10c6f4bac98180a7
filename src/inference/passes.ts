import { messageOf, StepwellError } from '../core/errors.js';
import { isOutOfMemory } from './devices.js';
import type { Plan } from './lane-calls.js';
import { copyRows, countRows, emptyRows, RowReader, sliceRows, type Rows } from './rows.js';
import type { Session } from './session.js';

/** The widest vector of float32 that a CPU works on. With whole vectors, no value takes the scalar code's rounding. */
export const PAD_ROWS = 16;
/** cuDNN plans anew whenever the size changes, so a GPU's passes shrink only after this many that were too large. */
const PASSES_BEFORE_SHRINKING = 32;

const padded = (count: number): number => Math.ceil(count / PAD_ROWS) * PAD_ROWS;

/** Puts any number of rows through a session, in passes of the sizes that a plan allows. */
export class Passes {
  /** What has changed since it was last emptied. */
  readonly notes: string[] = [];
  #passRows: number;
  #staging: Rows | undefined;
  #gpuRows = 0;
  #oversized = 0;

  constructor(
    readonly session: Session,
    readonly batching: Plan['batching'],
    passRows: number,
  ) {
    this.#passRows = batching === 'single' ? 1 : passRows;
  }

  /** Gives the outputs in one piece for each pass. All calls must have inputs of the same shapes, in the same order. */
  run(pieces: readonly Rows[], outputs: readonly string[]): Rows[] {
    const reader = new RowReader(pieces);
    const results: Rows[] = [];
    const { inputTypes } = this.session;
    const typed = pieces[0]!.tensors.every(({ name, dtype }) => dtype === inputTypes.get(name));
    for (let left = countRows(pieces); left > 0;) {
      const count = this.#countFor(left);
      const size = this.#sizeFor(count);
      const inputs = (typed && size === count && reader.view(count)) || this.#gather(reader, pieces[0]!, count, size);
      let result: Rows;
      try {
        result = this.session.run(inputs, outputs);
      } catch (error) {
        if (!isOutOfMemory(messageOf(error)) || !this.#shrinkFrom(size)) throw error;
        return this.run(pieces, outputs);
      }
      checkShapes(result, results[0]);
      results.push(sliceRows(result, 0, count));
      left -= count;
    }
    return results;
  }

  /** On the CPU the passes are of about one size, since a small last one would read all the weights for a few rows. */
  #countFor(left: number): number {
    if (left <= this.#passRows) return left;
    // The odd sizes of a trial must stay as they are.
    if (this.session.device !== 'cpu' || this.#passRows % PAD_ROWS !== 0) return this.#passRows;
    return padded(left / Math.ceil(left / this.#passRows));
  }

  #sizeFor(count: number): number {
    if (this.batching !== 'padded') return count;
    if (this.session.device === 'cpu') return padded(count);
    const size = Math.max(PAD_ROWS, 2 ** Math.ceil(Math.log2(count)));
    this.#oversized = size < this.#gpuRows ? this.#oversized + 1 : 0;
    const keep = this.#oversized > 0 && this.#oversized < PASSES_BEFORE_SHRINKING && size * 4 >= this.#gpuRows;
    if (!keep) this.#gpuRows = size;
    return Math.min(this.#gpuRows, this.#passRows);
  }

  #gather(reader: RowReader, like: Rows, count: number, size: number): Rows {
    if (!this.#staging || this.#staging.count < size) {
      const tensors = like.tensors.map((tensor) => ({ ...tensor, dtype: this.session.inputTypes.get(tensor.name)! }));
      // Batches grow a few rows at a time, and new memory costs several times the copy into it.
      this.#staging = emptyRows({ ...like, tensors }, 2 ** Math.ceil(Math.log2(size)));
    }
    const inputs = reader.copyTo(sliceRows(this.#staging, 0, size), count);
    // Padding repeats real rows: zeros, or what an earlier batch left, might be rows that the model fails on.
    for (let filled = count; filled < size; filled *= 2) {
      copyRows(sliceRows(inputs, 0, Math.min(filled, size - filled)), inputs, filled);
    }
    return inputs;
  }

  #shrinkFrom(size: number): boolean {
    // On the CPU, a pass below the padding would round differently.
    if (size <= (this.batching === 'padded' && this.session.device === 'cpu' ? PAD_ROWS : 1)) return false;
    this.#passRows = 2 ** (Math.ceil(Math.log2(size)) - 1);
    this.#staging = undefined;
    this.notes.push(`The device ran out of memory, so a pass now holds at most ${this.#passRows} rows.`);
    return true;
  }
}

function checkShapes({ count, tensors }: Rows, first: Rows | undefined): void {
  tensors.forEach(({ name, shape }, index) => {
    const expected = first?.tensors[index]!.shape ?? shape;
    if (
      shape.length === expected.length &&
      shape[0] === count &&
      shape.every((n, axis) => !axis || n === expected[axis])
    ) {
      return;
    }
    const wanted = [count, ...expected.slice(1)].join(', ');
    throw new StepwellError(`its output "${name}" has the shape [${shape.join(', ')}] where [${wanted}] was expected`);
  });
}
