/** One seat's part of a training fragment, for one group: rows are `step * width + slot`. */
import type { AgentColumns } from '../core/columns.js';
import { TENSOR_ARRAYS, tensorOf, type DType, type NumberArray, type Tensor } from '../core/tensors.js';
import { TERMINATED, TRUNCATED, type GroupState } from '../envs/group-state.js';
import type { PolicyBinding } from '../policy/bind.js';
import type { Member, Team } from './cast.js';
import { StepColumns, stepLayout } from './step-columns.js';

const OWN_COLUMNS = {
  reward: 'float32',
  terminated: 'bool',
  truncated: 'bool',
  valid: 'bool',
  first: 'bool',
  version: 'int32',
  episode: 'int32',
  step: 'int32',
} as const satisfies Record<string, DType>;

/**
 * Wherever the row after a valid one does not continue it, because the episode ended or failed or the fragment is full,
 * the observation that followed is kept as a final one.
 */
export class SeatFragment {
  readonly #agent: AgentColumns;
  readonly #columns: StepColumns;
  readonly #own: Record<keyof typeof OWN_COLUMNS, NumberArray>;
  /** By input: each slot's recurrent state before its first action in this fragment. */
  readonly #states = new Map<string, Tensor>();
  #finals: StepColumns;
  #finalRows: number[] = [];
  #episodes = { returns: [] as number[], lengths: [] as number[] };
  /** By slot: the row of the seat's last action in this fragment and episode, or -1. */
  readonly #lastRow: Int32Array;
  /** By slot: whether it has had a row in this fragment, and the seat's return and turns in the current episode. */
  readonly #begun: Uint8Array;
  readonly #returns: Float64Array;
  readonly #turns: Int32Array;
  /** By slot: whether the seat has ended, in an episode that others go on with. */
  readonly #out: Uint8Array;

  constructor(
    private readonly state: GroupState,
    readonly agentIndex: number,
    private readonly steps: number,
    private readonly width: number,
    private readonly multiAgent: boolean,
  ) {
    const rows = steps * width;
    this.#agent = state.agents[agentIndex]!;
    this.#columns = new StepColumns(stepLayout(this.#agent.spec), rows);
    this.#finals = new StepColumns(stepLayout(this.#agent.spec, ['observation']), 2 * width);
    const own = Object.entries(OWN_COLUMNS).map(([name, dtype]) => [name, new TENSOR_ARRAYS[dtype](rows)]);
    this.#own = Object.fromEntries(own) as Record<keyof typeof OWN_COLUMNS, NumberArray>;
    this.#lastRow = new Int32Array(width).fill(-1);
    this.#begun = new Uint8Array(width);
    this.#returns = new Float64Array(width);
    this.#turns = new Int32Array(width);
    this.#out = new Uint8Array(width);
  }

  /** The seat has chosen its actions at `step`. */
  acted(step: number, team: Team, member: Member, isRunning: (slot: number) => boolean): void {
    const { state } = this;
    const { valid, first, version, episode, step: stepOf } = this.#own;
    const { slots, count } = member.acting;
    const base = step * this.width;
    if (count > 0) this.#columns.putBySlot(member, base);
    for (let index = 0; index < count; index++) {
      const slot = slots[index]!;
      if (!isRunning(slot)) continue;
      valid[base + slot] = 1;
      first[base + slot] = this.#turns[slot] === 0 || state.newLife?.[slot] ? 1 : 0;
      version[base + slot] = team.version ?? 0;
      episode[base + slot] = state.episode[slot]!;
      stepOf[base + slot] = state.step[slot]!;
      if (!this.#begun[slot]) this.#keepState(team, slot, member.firstRow + (member.packed?.indexOf(slot) ?? index));
      this.#begun[slot] = 1;
    }
  }

  /** The slot's environment has taken `step`, and did not fail. */
  stepped(step: number, slot: number): void {
    if (this.#out[slot]) return void (this.state.ended[slot] && this.#restart(slot));
    const agent = this.#agent;
    const own = this.#own;
    const row = step * this.width + slot;
    if (own.valid[row]) {
      this.#lastRow[slot] = row;
      this.#turns[slot]!++;
    }
    // What a seat earns while others move belongs to its last action, if that is still at hand.
    const target = this.#lastRow[slot]! >= 0 ? this.#lastRow[slot]! : row;
    own.reward[target]! += agent.reward[slot]!;
    this.#returns[slot]! += agent.reward[slot]!;

    const ended = this.state.ended[slot]!;
    const terminated = this.multiAgent ? agent.terminated[slot]! : ended & TERMINATED;
    const truncated = this.multiAgent ? agent.truncated[slot]! || (ended && !terminated) : ended & TRUNCATED;
    if (!terminated && !truncated) return;
    if (this.#turns[slot]! > 0) {
      own.terminated[target] = terminated ? 1 : 0;
      own.truncated[target] = truncated ? 1 : 0;
      this.#keepFinal(slot, target);
      const score = this.multiAgent ? NaN : this.state.score[slot]!;
      this.#episodes.returns.push(Number.isNaN(score) ? this.#returns[slot]! : score);
      this.#episodes.lengths.push(this.#turns[slot]!);
    }
    this.#restart(slot);
    this.#out[slot] = ended ? 0 : 1;
  }

  /** The slot's episode failed in `step`, which is left out. The row before it is truncated. */
  dropped(step: number, slot: number): void {
    const failedRow = step * this.width + slot;
    const last = this.#lastRow[slot]!;
    if (last >= 0) {
      this.#own.truncated[last] = 1;
      // The environment may have spoilt its own copy of the last good observation.
      this.#keepFinal(slot, last, this.#own.valid[failedRow] ? failedRow : undefined);
    }
    this.#own.valid[failedRow] = 0;
    for (const { data, size } of this.#columns.columns) data.fill(0, failedRow * size, (failedRow + 1) * size);
    this.#restart(slot);
  }

  /** Ends the fragment. The tensors are views, good until `clear`. */
  finish(): Tensor[] {
    const { steps, width } = this;
    for (let slot = 0; slot < width; slot++) if (this.#lastRow[slot]! >= 0) this.#keepFinal(slot, this.#lastRow[slot]!);
    const count = this.#finalRows.length;
    const list = (name: string, dtype: 'int32' | 'float64', values: number[]): Tensor => ({
      name,
      dtype,
      shape: [values.length],
      data: new TENSOR_ARRAYS[dtype](values),
    });
    return [
      ...this.#columns.columns.map(({ name, storage, shape, data }) => ({
        name,
        dtype: storage,
        shape: [steps, width, ...shape],
        data,
      })),
      ...Object.entries(OWN_COLUMNS).map(([name, dtype]) => ({
        name,
        dtype,
        shape: [steps, width],
        data: this.#own[name as keyof typeof OWN_COLUMNS],
      })),
      ...this.#states.values(),
      ...this.#finals.columns.map(({ name, storage, shape, size, data }) => ({
        name: `final_${name}`,
        dtype: storage,
        shape: [count, ...shape],
        data: data.subarray(0, count * size),
      })),
      list('final_index', 'int32', this.#finalRows),
      list('episode_return', 'float64', this.#episodes.returns),
      list('episode_length', 'int32', this.#episodes.lengths),
    ];
  }

  clear(): void {
    const arrays = [...this.#columns.columns, ...this.#states.values()].map(({ data }) => data as NumberArray);
    for (const data of [...arrays, ...Object.values(this.#own), this.#begun]) data.fill(0);
    this.#lastRow.fill(-1);
    this.#finalRows = [];
    this.#episodes = { returns: [], lengths: [] };
  }

  /** Makes room for the policy's recurrent state, if it has any. */
  expectStates({ feeds = [] }: Partial<PolicyBinding>): void {
    for (const { kind, spec } of feeds) {
      const shape = [this.width, ...spec.shape];
      if (kind === 'state')
        this.#states.set(spec.name, tensorOf({ name: `state.${spec.name}`, dtype: spec.dtype, shape }));
    }
  }

  #keepState({ request }: Team, slot: number, row: number): void {
    for (const [name, { data }] of this.#states) {
      const size = data.length / this.width;
      const input = request!.inputs.find((tensor) => tensor.name === name)!.data as NumberArray;
      (data as NumberArray).set(input.subarray(row * size, (row + 1) * size), slot * size);
    }
  }

  /** The final observation is the environment's current one, or that of `fromRow`. */
  #keepFinal(slot: number, row: number, fromRow?: number): void {
    const at = this.#finalRows.push(row) - 1;
    const old = this.#finals.columns;
    if (old.some(({ data, size }) => data.length < (at + 1) * size)) {
      this.#finals = new StepColumns(old, 2 * at);
      for (const [index, { data }] of old.entries()) this.#finals.columns[index]!.data.set(data);
    }
    if (fromRow === undefined) return this.#finals.putObservation(this.#agent, slot, at);
    for (const [index, { data, size }] of this.#finals.columns.entries()) {
      data.set(this.#columns.columns[index]!.data.subarray(fromRow * size, (fromRow + 1) * size), at * size);
    }
  }

  #restart(slot: number): void {
    this.#lastRow[slot] = -1;
    this.#returns[slot] = this.#turns[slot] = this.#out[slot] = 0;
  }
}
