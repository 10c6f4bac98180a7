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

type Words = ReturnType<typeof wordsOf>;

/** A column here and in the pool, with `width` entries to a row. */
interface Route {
  from: Words;
  to: Words;
  width: number;
  role: string;
}

export class RecentSteps {
  /** By slot: the first of the steps here that belongs to its episode and has not been moved. */
  readonly #first: Int32Array;
  /** The rows from one step to the next. A power of two would put all of a slot's rows in the same few cache sets. */
  readonly #stride: number;
  readonly #columns: StepColumns;
  readonly #reward: Float64Array;
  readonly #routes: Route[];
  /** The moves that wait for `flush`, each as its first row here, its first row in the pool, and its number of rows. */
  readonly #moves: Int32Array;
  #movesEnd = 0;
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
    this.#columns.presumeBlank(pool.columns);
    this.#moves = new Int32Array(3 * agent.slots);
    this.#reward = new Float64Array(DEPTH * this.#stride);
    const routeOf = (source: NumberArray, target: NumberArray, size: number, role: string): Route => {
      const [from, to] = [wordsOf(source, size), wordsOf(target, size)];
      return { from, to, width: (size * from.length) / source.length, role };
    };
    this.#routes = [
      ...this.#columns.columns.map(({ data, size, role }, at) => routeOf(data, columns[at]!.data, size, role)),
      routeOf(this.#reward, pool.reward, 1, 'reward'),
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

  /** Has the next `flush` move the oldest `count` of a slot's rows to the pool, from `row` on. */
  move(slot: number, count: number, row: number): void {
    const moves = this.#moves;
    if (this.#movesEnd === moves.length) this.flush();
    moves[this.#movesEnd++] = this.#first[slot]! * this.#stride + slot;
    moves[this.#movesEnd++] = row;
    moves[this.#movesEnd++] = count;
    this.#first[slot]! += count;
  }

  /** Goes a column at a time, so that memory is read and written in order, and is fetched ahead. */
  flush(): void {
    for (const route of this.#routes) {
      if (!this.pool.columns.isBlank(route.role)) gather(route, this.#stride, this.#moves, this.#movesEnd);
    }
    this.#movesEnd = 0;
  }

  clear(): void {
    this.flush();
    this.#first.fill((this.#steps = 0));
  }
}

/** Copying four entries in each turn of a loop saves a third of the time. */
function gather({ from, to, width }: Route, stride: number, moves: Int32Array, movesEnd: number): void {
  const jump = stride * width;
  for (let move = 0; move < movesEnd; move += 3) {
    const start = moves[move]! * width;
    const at = moves[move + 1]! * width;
    const end = at + moves[move + 2]! * width;
    let entry = 0;
    for (; entry + 4 <= width; entry += 4) {
      for (let source = start + entry, target = at + entry; target < end; source += jump, target += width) {
        copyFour(from, source, 1, to, target, 1);
      }
    }
    for (; entry < width; entry++) {
      let source = start + entry;
      let target = at + entry;
      for (; target + 3 * width < end; source += 4 * jump, target += 4 * width) {
        copyFour(from, source, jump, to, target, width);
      }
      for (; target < end; source += jump, target += width) to[target] = from[source]!;
    }
  }
}

function copyFour(from: Words, source: number, sourceGap: number, to: Words, target: number, targetGap: number): void {
  const a = from[source]!;
  const b = from[source + sourceGap]!;
  const c = from[source + 2 * sourceGap]!;
  const d = from[source + 3 * sourceGap]!;
  to[target] = a;
  to[target + targetGap] = b;
  to[target + 2 * targetGap] = c;
  to[target + 3 * targetGap] = d;
}
