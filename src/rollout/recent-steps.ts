/**
 * A lone agent's last few steps in every slot of a group, on their way to the trails. A step goes in as one block of
 * each column, and a slot's rows go out together. Writing each row straight to its trail misses the cache once for
 * every column, which takes longer than a step of CartPole does.
 *
 *   a column:  [ oldest step: slot 0, slot 1, …, padding ] … [ newest step: slot 0, slot 1, …, padding ]
 */
import type { AgentColumns, SlotList } from '../core/columns.js';
import type { NumberArray } from '../core/tensors.js';
import type { Member } from './cast.js';
import { StepColumns, wordsOf } from './step-columns.js';
import { rowBytesOf, type PagePool } from './trails.js';

const DEPTH = 32;
/** With fewer slots the trails' next rows stay in the cache, and a wider row fills whole lines of it by itself. */
const LEAST_SLOTS = 64;
const MAX_ROW_BYTES = 128;

/** A column here and in the pool, with `width` entries to a row. */
interface Route {
  from: Int32Array | Uint8Array;
  to: Int32Array | Uint8Array;
  width: number;
  isMask: boolean;
}

export class RecentSteps {
  /** By slot: the first of the steps here that belongs to its episode and has not been moved. */
  readonly #first: Int32Array;
  /** The rows from one step to the next. A power of two would put all of a slot's rows in the same few cache sets. */
  readonly #stride: number;
  readonly #columns: StepColumns;
  readonly #reward: Float64Array;
  readonly #routes: Route[];
  #steps = 0;

  static paysFor(agent: AgentColumns, pool: PagePool): boolean {
    return agent.slots >= LEAST_SLOTS && rowBytesOf(pool.layout) <= MAX_ROW_BYTES;
  }

  constructor(
    private readonly agent: AgentColumns,
    private readonly pool: PagePool,
  ) {
    const { columns } = pool.columns;
    this.#first = new Int32Array(agent.slots);
    this.#stride = (agent.slots + 16) | 1;
    this.#columns = new StepColumns(columns, DEPTH * this.#stride);
    this.#columns.presumeNoMask(pool.columns);
    this.#reward = new Float64Array(DEPTH * this.#stride);
    const routeOf = (source: NumberArray, target: NumberArray, size: number, isMask = false): Route => {
      const [from, to] = [wordsOf(source, size), wordsOf(target, size)];
      return { from, to, width: (size * from.length) / source.length, isMask };
    };
    this.#routes = [
      ...this.#columns.columns.map(({ data, size, role }, at) =>
        routeOf(data, columns[at]!.data, size, role === 'mask'),
      ),
      routeOf(this.#reward, pool.reward, 1),
    ];
  }

  /** Every slot's rows must then be moved, and `clear` called, before the next step. */
  get full(): boolean {
    return this.#steps === DEPTH;
  }

  /** These slots start an episode with the next step. */
  begin({ slots, count }: SlotList): void {
    for (let index = 0; index < count; index++) this.#first[slots[index]!] = this.#steps;
  }

  put(member: Member): void {
    this.#columns.putBySlot(member, this.#steps * this.#stride);
  }

  /** Completes the step that was put. */
  putRewards(): void {
    this.#reward.set(this.agent.reward, this.#steps++ * this.#stride);
  }

  rowsOf(slot: number): number {
    return this.#steps - this.#first[slot]!;
  }

  /** Moves the oldest `count` of a slot's rows to the pool, from `row` on. */
  move(slot: number, count: number, row: number): void {
    const stride = this.#stride;
    const first = this.#first[slot]! * stride + slot;
    this.#first[slot]! += count;
    for (const { from, to, width, isMask } of this.#routes) {
      if (!isMask || this.pool.columns.hasMasks)
        gather(from, first * width, stride * width, to, row * width, width, count);
    }
  }

  clear(): void {
    this.#first.fill((this.#steps = 0));
  }
}

/** Copies `count` rows that lie `stride` apart to consecutive ones. */
function gather(
  from: Route['from'],
  start: number,
  stride: number,
  to: Route['to'],
  at: number,
  width: number,
  count: number,
): void {
  const end = at + count * width;
  for (let entry = 0; entry < width; entry++) {
    for (let source = start + entry, target = at + entry; target < end; source += stride, target += width) {
      to[target] = from[source]!;
    }
  }
}
