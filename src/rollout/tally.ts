import type { AgentColumns, SlotList } from '../core/columns.js';
import type { EpisodeBlock } from '../core/episodes.js';
import { FAILED, TERMINATED, TRUNCATED, type GroupState } from '../envs/group-state.js';
import type { Lineup } from './cast.js';

/** Checks what a group's environments return, and adds up each episode in progress. */
export class Tally {
  readonly #returns: Float64Array[];
  readonly #turns: Int32Array[];

  constructor(
    private readonly state: GroupState,
    private readonly multiAgent: boolean,
  ) {
    this.#returns = state.agents.map(() => new Float64Array(state.slots));
    this.#turns = state.agents.map(() => new Int32Array(state.slots));
  }

  begin(slot: number): void {
    for (let agent = 0; agent < this.#returns.length; agent++)
      this.#returns[agent]![slot] = this.#turns[agent]![slot] = 0;
  }

  /** Call before a step, while `acting` still says who takes part in it. */
  countTurns({ slots, count }: SlotList): void {
    if (!this.multiAgent) return;
    for (const [agent, turns] of this.#turns.entries()) {
      const { acting } = this.state.agents[agent]!;
      for (let index = 0; index < count; index++) turns[slots[index]!]! += acting[slots[index]!]!;
    }
  }

  addRewards({ slots, count }: SlotList): void {
    for (const [position, agent] of this.state.agents.entries()) {
      const { reward } = agent;
      if (addEach(reward, this.#returns[position]!, slots, count)) continue;
      for (const slot of slots.subarray(0, count)) {
        if (!Number.isFinite(reward[slot])) this.#fail(slot, 'step', agent, `reward is ${reward[slot]}`);
      }
    }
  }

  checkObservations({ slots, count }: SlotList, phase: 'reset' | 'step'): void {
    for (const agent of this.state.agents) {
      for (const { field, dtype, data } of agent.observation) {
        if (dtype !== 'float32' && dtype !== 'float64') continue;
        // One pass over the whole range spares the work for each slot, and nearly always finds nothing.
        if (count === 0 || !mayHoldNaN(data, slots[0]! * field.size, (slots[count - 1]! + 1) * field.size)) continue;
        for (const slot of slots.subarray(0, count)) {
          const offset = slot * field.size;
          const at =
            agent.acting[slot]! | agent.terminated[slot]! | agent.truncated[slot]!
              ? findNaN(data, offset, offset + field.size)
              : -1;
          const name = ['observation', ...field.path].join('.');
          if (at >= 0) this.#fail(slot, phase, agent, `${name}[${at - offset}] is NaN`);
        }
      }
    }
  }

  /** Writes the result of the episode that has ended well in `slot`. With several agents, its return is the sum over the job's own. */
  write(slot: number, block: EpisodeBlock, { players }: Lineup): void {
    const { state } = this;
    const index = state.episode[slot]! - block.first;
    let sum = 0;
    for (let agent = 0; agent < players.length; agent++)
      if (!players[agent]!.opponent) sum += this.#returns[agent]![slot]!;
    block.returns[index] = Number.isNaN(state.score[slot]) ? sum : state.score[slot]!;
    block.lengths[index] = state.step[slot]!;
    block.terminated[index] = state.ended[slot]! & TERMINATED ? 1 : 0;
    block.truncated[index] = state.ended[slot]! & TRUNCATED ? 1 : 0;
    const metrics = state.metrics[slot];
    if (!metrics && !this.multiAgent) return;
    const results = state.agents.map(
      ({ spec }, agent) =>
        [
          spec.name,
          {
            return: this.#returns[agent]![slot]!,
            length: this.#turns[agent]![slot]!,
            opponent: players[agent]!.opponent,
          },
        ] as const,
    );
    block.details.set(index, { metrics, agents: this.multiAgent ? Object.fromEntries(results) : undefined });
  }

  #fail(slot: number, phase: 'reset' | 'step', agent: AgentColumns, problem: string): void {
    if (this.state.ended[slot] === FAILED) return;
    const message = this.multiAgent ? `${agent.spec.name}'s ${problem}` : problem;
    this.state.fail(slot, { kind: 'error', phase, message });
  }
}

/** True when all were finite. With no call in it, the loop keeps its arrays in registers. */
function addEach(rewards: Float64Array, returns: Float64Array, slots: Int32Array, count: number): boolean {
  let sum = 0;
  for (let index = 0; index < count; index++) {
    const slot = slots[index]!;
    const reward = rewards[slot]!;
    sum += reward;
    returns[slot]! += reward;
  }
  return Number.isFinite(sum);
}

/** Adding takes a third of the time that testing each value does. Opposite infinities raise a false alarm. */
function mayHoldNaN(data: ArrayLike<number>, start: number, end: number): boolean {
  let sum = 0;
  let at = start;
  for (; at + 8 <= end; at += 8) {
    const first = data[at]! + data[at + 1]! + (data[at + 2]! + data[at + 3]!);
    sum += first + (data[at + 4]! + data[at + 5]! + (data[at + 6]! + data[at + 7]!));
  }
  for (; at < end; at++) sum += data[at]!;
  return Number.isNaN(sum);
}

function findNaN(data: ArrayLike<number>, start: number, end: number): number {
  for (let index = start; index < end; index++) if (Number.isNaN(data[index])) return index;
  return -1;
}
