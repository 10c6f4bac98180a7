/** Lays whole episodes out as the table of one trajectories file: by step, and within a step by agent. */
import type { PolicyRef } from '../core/job.js';
import { TENSOR_ARRAYS, type NumberArray } from '../core/tensors.js';
import { TERMINATED, TRUNCATED } from '../envs/group-state.js';
import type { Leaf } from '../runs/trajectory-file.js';
import { fillBlank } from './step-columns.js';
import { rowBytesOf, TrailReader, type ColumnSpec, type PagePool, type Trail } from './trails.js';

const PART_BYTES = 16 * 2 ** 20;
const ORDER = [
  'policy',
  'policy_hash',
  'episode',
  'step',
  'agent',
  'opponent',
  'observation',
  'action',
  'reward',
  'terminated',
  'truncated',
];

/** A leaf being filled. One that only some rows have lists them in `present`. */
interface Strip extends Leaf {
  role: string;
  size: number;
  rows: number;
  present?: number[];
}

interface Seat {
  reader: TrailReader;
  /** For each column of the agent's pool, and for each of its observation. */
  strips: Strip[];
  finals: Strip[];
  /** The `present` lists that the agent's rows, and its last rows, are added to. */
  lists: number[][];
  finalList: number[];
}

export class Part {
  readonly capacity: number;
  /** The columns that have a field for each agent. */
  readonly byAgent: readonly string[];
  rows = 0;
  readonly #seats: Seat[];
  readonly #strips = new Map<string, Strip>();
  readonly #zeros: Int8Array;
  readonly #episode: Int32Array;
  readonly #agent: Int32Array;
  /** The rows that opponents played, and for each an index into their names. */
  readonly #opponents: { present: number[]; data: Int32Array; labels: string[] };
  readonly #terminated: Uint8Array;
  readonly #truncated: Uint8Array;
  #current = 0;
  /** The rows of the current episode that have been taken. */
  #taken = 0;

  /** `names` are those of the agents, where there can be several. */
  constructor(
    pools: readonly PagePool[],
    private readonly names: readonly string[] | undefined,
  ) {
    const kind = ({ layout }: PagePool, role: string): string =>
      JSON.stringify(layout.filter((spec) => spec.role === role).map(({ path, dtype, shape }) => [path, dtype, shape]));
    const roles = [...new Set(pools.flatMap(({ layout }) => layout.map(({ role }) => role)))];
    // Agents share a column if their values are of one kind. Otherwise it has a field for each of them.
    const shared = new Set(roles.filter((role) => new Set(pools.map((p) => kind(p, role))).size === 1));
    this.byAgent = roles.filter((role) => !shared.has(role));
    // Every row takes a few bytes in the fields of the other agents too.
    const nulls = pools.flatMap(({ layout }) => layout.filter(({ role }) => !shared.has(role))).length;
    this.capacity = Math.ceil(PART_BYTES / (Math.max(...pools.map(({ layout }) => rowBytesOf(layout))) + 8 * nulls));
    this.#zeros = new Int8Array(this.capacity);
    this.#episode = new Int32Array(this.capacity);
    this.#agent = new Int32Array(this.capacity);
    this.#opponents = { present: [], data: new Int32Array(this.capacity), labels: [] };
    this.#terminated = new Uint8Array(this.capacity);
    this.#truncated = new Uint8Array(this.capacity);

    const allFinals: number[] = [];
    this.#seats = pools.map((pool, index): Seat => {
      const ownRows: number[] = [];
      const finalList = shared.has('observation') ? allFinals : [];
      const strip = (spec: ColumnSpec, column: string, present?: number[]): Strip =>
        this.#strip([column, ...(shared.has(spec.role) ? [] : [names![index]!]), ...spec.path], spec, present);
      const strips = pool.layout.map((spec) => strip(spec, spec.role, shared.has(spec.role) ? undefined : ownRows));
      const observation = pool.layout.filter(({ role }) => role === 'observation');
      const finals = observation.map((spec) => strip(spec, 'final_observation', finalList));
      const lists = strips.some(({ present }) => present) ? [ownRows] : [];
      return { reader: new TrailReader(pool), strips, finals, lists, finalList };
    });
  }

  /** `trails` has one for each agent that acted. */
  begin(episode: number, trails: readonly (Trail | undefined)[]): void {
    this.#current = episode;
    this.#taken = 0;
    for (let agent = 0; agent < this.#seats.length; agent++) this.#seats[agent]!.reader.open(trails[agent]);
  }

  /** Takes what fits of the episode that was begun. True when that is all of it. */
  fill(): boolean {
    const seats = this.#seats;
    for (;;) {
      let step = Infinity;
      for (const { reader } of seats) if (reader.steps > 0) step = Math.min(step, reader.nextStep);
      if (step === Infinity) return true;
      for (let agent = 0; agent < seats.length; agent++) {
        const { reader } = seats[agent]!;
        if (reader.steps === 0 || reader.nextStep !== step) continue;
        if (this.rows === this.capacity) return false;
        const run = Math.min(reader.end - reader.at, reader.steps, this.capacity - this.rows);
        this.#take(agent, seats.length === 1 ? run : 1);
      }
    }
  }

  /** Valid until `clear`. */
  leaves(policy: PolicyRef): Leaf[] {
    const own = (name: string, dtype: Leaf['dtype'], data: NumberArray, labels?: readonly string[]): Leaf => {
      return { path: [name], dtype, shape: [], data, labels };
    };
    const rank = ({ path }: Leaf): number => ORDER.indexOf(path[0]!) + 1 || ORDER.length + 1;
    return [
      own('policy', 'int8', this.#zeros, [policy.name]),
      own('policy_hash', 'int8', this.#zeros, [policy.hash]),
      own('episode', 'int32', this.#episode),
      ...(this.names ? [own('agent', 'int32', this.#agent, this.names)] : []),
      ...(this.names ? [{ ...own('opponent', 'int32', this.#opponents.data), ...this.#opponents }] : []),
      own('terminated', 'bool', this.#terminated),
      own('truncated', 'bool', this.#truncated),
      ...this.#strips.values(),
    ].sort((a, b) => rank(a) - rank(b));
  }

  clear(): void {
    this.#terminated.fill(0, 0, this.rows);
    this.#truncated.fill(0, 0, this.rows);
    this.rows = this.#opponents.present.length = this.#opponents.labels.length = 0;
    for (const strip of this.#strips.values()) {
      strip.rows = 0;
      if (strip.present) strip.present.length = 0;
    }
  }

  #take(agent: number, count: number): void {
    const { reader, strips, finals, lists, finalList } = this.#seats[agent]!;
    const first = this.rows;
    const last = (this.rows += count) - 1;
    this.#episode.fill(this.#current, first, this.rows);
    if (this.names) this.#agent.fill(agent, first, this.rows);
    if (reader.trail.opponent !== undefined) this.#noteOpponent(reader.trail.opponent, first);
    for (const list of lists) list.push(first);
    if (this.names) copyRows(reader, strips, count);
    else this.#copyLoneRows(reader, strips, count);
    if (reader.steps > 0) return;
    this.#terminated[last] = reader.trail.ending & TERMINATED;
    this.#truncated[last] = reader.trail.ending & TRUNCATED;
    finalList.push(last);
    copyRows(reader, finals, 1);
  }

  /** A lone agent's steps are counted here, and its blank columns are blank here too. */
  #copyLoneRows(reader: TrailReader, strips: readonly Strip[], count: number): void {
    for (let column = 0; column < strips.length; column++) {
      const strip = strips[column]!;
      if (strip.role === 'step') countUp(strip.data as Int32Array, strip.rows, count, this.#taken);
      else if (!reader.pool.columns.isBlank(strip.role)) copyColumn(reader, column, strip, count);
      strip.rows += count;
    }
    this.#taken += count;
    reader.skip(count);
  }

  #noteOpponent(name: string, row: number): void {
    const { present, data, labels } = this.#opponents;
    if (!labels.includes(name)) labels.push(name);
    data[present.push(row) - 1] = labels.indexOf(name);
  }

  #strip(path: string[], { role, dtype, storage, shape, size }: ColumnSpec, present: number[] | undefined): Strip {
    const key = JSON.stringify(path);
    const strip = this.#strips.get(key) ?? {
      ...{ path, role, dtype, shape, size, present, rows: 0 },
      data: new TENSOR_ARRAYS[storage](this.capacity * size),
    };
    if (!this.names) fillBlank(role, strip.data);
    this.#strips.set(key, strip);
    return strip;
  }
}

function copyRows(reader: TrailReader, strips: readonly Strip[], count: number): void {
  for (let column = 0; column < strips.length; column++) {
    const strip = strips[column]!;
    copyColumn(reader, column, strip, count);
    strip.rows += count;
  }
  reader.skip(count);
}

function copyColumn({ arrays, at }: TrailReader, column: number, { data, size, rows }: Strip, count: number): void {
  data.set(arrays[column]!.subarray(at * size, (at + count) * size), rows * size);
}

function countUp(data: Int32Array, at: number, count: number, first: number): void {
  for (let index = 0; index < count; index++) data[at + index] = first + index;
}
