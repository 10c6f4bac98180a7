/**
 * Where one agent's rows wait until their episode has ended well and its turn has come. Memory is a fixed pool of
 * pages, each a few rows of every column. When the pool runs out, its rows move to disk.
 *
 *   a trail:  [ segment ] … [ segment ] [ page ] … [ page ]     the last row holds only the final observation
 *                     on disk               in the pool
 */
import { TENSOR_ARRAYS, type NumberArray } from '../core/tensors.js';
import type { SpillFile } from './spill.js';
import { StepColumns, type StepColumnSpec } from './step-columns.js';

/** Slots fill their pages in step, so a power of two would put all their next rows in the same few cache sets. */
const MAX_PAGE_ROWS = 127;
/** Leaving some pages free keeps the search for one short. */
const MOST_USED = 0.9;

export type ColumnSpec = Omit<StepColumnSpec, 'role'> & { role: string };

const scalar = (name: string, dtype: 'int32' | 'float64'): ColumnSpec => {
  return { name, role: name, path: [], dtype, storage: dtype, shape: [], size: 1 };
};

export function rowBytesOf(layout: readonly ColumnSpec[]): number {
  return layout.reduce((sum, { storage, size }) => sum + size * TENSOR_ARRAYS[storage].BYTES_PER_ELEMENT, 0);
}

/** One agent's rows in one attempt at an episode. */
export class Trail {
  readonly segments: { position: number; rows: number }[] = [];
  readonly pages: number[] = [];
  /** Those not yet read, the final observation included. Until it has an `ending`, its last page counts as full. */
  rows = 0;
  /** The bits of `GroupState.ended`, once it is complete. */
  ending = 0;
  /** Who played, if it was not the job's policy. */
  opponent: string | undefined;

  constructor(readonly spill: SpillFile) {}
}

export class PagePool {
  /** The agent's step columns, then `step` and `reward`. */
  readonly layout: readonly ColumnSpec[];
  readonly arrays: readonly NumberArray[];
  readonly columns: StepColumns;
  /** Written only where there are several agents: a lone one has a row for every step. */
  readonly step: Int32Array;
  readonly reward: Float64Array;
  readonly pageRows: number;
  readonly #owners: (Trail | undefined)[];
  #used = 0;
  /**
   * Pages are handed out in the order of their addresses, which keeps the rows of one step near each other. The search
   * starts again early if it can, so that memory which a run does not need is never touched.
   */
  #last = 0;
  #reach = 0;

  /** Takes `bytes`, or two rows for each of `slots` if that is more. Page 0 is for rows that nobody wants. */
  constructor(stepLayout: readonly StepColumnSpec[], slots: number, bytes: number) {
    this.layout = [...stepLayout, scalar('step', 'int32'), scalar('reward', 'float64')];
    const rows = bytes / rowBytesOf(this.layout);
    this.pageRows = Math.max(1, Math.min(MAX_PAGE_ROWS, Math.floor(rows / slots / 8)));
    const pages = Math.max(2 * slots + 4, Math.floor(rows / this.pageRows));
    this.arrays = this.allocate(pages * this.pageRows);
    this.columns = new StepColumns(stepLayout, pages * this.pageRows, this.arrays);
    this.columns.presumeBlank();
    this.step = this.arrays.at(-2) as Int32Array;
    this.reward = this.arrays.at(-1) as Float64Array;
    this.#owners = Array<undefined>(pages).fill(undefined);
  }

  allocate(rows: number): NumberArray[] {
    return this.layout.map(({ storage, size }) => new TENSOR_ARRAYS[storage](rows * size));
  }

  /** Whether the next `extend` moves rows to disk. */
  get crowded(): boolean {
    return this.#used >= MOST_USED * (this.#owners.length - 1);
  }

  /** Adds a page to a trail, and returns its first row. */
  extend(trail: Trail): number {
    const owners = this.#owners;
    if (this.crowded) for (const owner of new Set(owners)) if (owner) this.#spill(owner);
    let page = this.#last;
    do {
      if (page < this.#reach) page++;
      else page = this.#used < MOST_USED * this.#reach ? 1 : ++this.#reach;
    } while (owners[page]);
    owners[(this.#last = page)] = trail;
    this.#used++;
    trail.pages.push(page);
    trail.rows += this.pageRows;
    return page * this.pageRows;
  }

  release(page: number): void {
    this.#owners[page] = undefined;
    this.#used--;
  }

  /** An unfinished trail keeps its last page, where rewards are still to come. */
  #spill(trail: Trail): void {
    const { pageRows } = this;
    const pages = trail.pages.splice(0, trail.pages.length - (trail.ending ? 0 : 1));
    if (pages.length === 0) return;
    const left = trail.segments.reduce((count, { rows }) => count - rows, trail.rows);
    const rows = Math.min(left, pages.length * pageRows);
    const pieces = this.layout.flatMap(({ size }, column) =>
      pages.map((page, index) => {
        const end = page * pageRows + Math.min(pageRows, rows - index * pageRows);
        return this.arrays[column]!.subarray(page * pageRows * size, end * size);
      }),
    );
    trail.segments.push({ position: trail.spill.append(pieces), rows });
    for (const page of pages) this.release(page);
  }
}

/** Goes through a complete trail once, giving its pages back. Rows `at` to `end` of `arrays` are the next ones. */
export class TrailReader {
  arrays: readonly NumberArray[] = [];
  at = 0;
  end = 0;
  #trail: Trail | undefined;
  #page = 0;

  constructor(readonly pool: PagePool) {}

  /** The steps that are left, which the final observation is not. */
  get steps(): number {
    return this.#trail ? this.#trail.rows + this.end - this.at - 1 : 0;
  }

  get trail(): Trail {
    return this.#trail!;
  }

  get nextStep(): number {
    return this.arrays[this.arrays.length - 2]![this.at]!;
  }

  open(trail: Trail | undefined): void {
    this.#trail = trail;
    this.at = this.end = 0;
    this.skip(0);
  }

  skip(rows: number): void {
    const { pool } = this;
    const trail = this.#trail;
    if ((this.at += rows) < this.end) return;
    if (this.#page) pool.release(this.#page);
    this.#page = 0;
    if (!trail?.rows) return void (this.#trail = undefined);
    const segment = trail.segments.shift();
    this.arrays = segment ? pool.allocate(segment.rows) : pool.arrays;
    if (segment) trail.spill.read(segment.position, this.arrays);
    else this.#page = trail.pages.shift()!;
    this.at = this.#page * pool.pageRows;
    this.end = this.at + (segment?.rows ?? Math.min(pool.pageRows, trail.rows));
    trail.rows -= this.end - this.at;
  }
}
