/** What an environment gave at each step of an episode, kept so that a later playing can be compared with it. */
import { createHash } from 'node:crypto';
import { boundsOf, describeSpace } from '../core/spaces.js';
import type { AgentSpec, Column } from '../core/columns.js';
import type { NumberArray } from '../core/tensors.js';
import { TERMINATED, TRUNCATED, type GroupState } from '../envs/group-state.js';

/** Larger fields, such as frames, are kept as a digest, which can say that they differ but not where. */
const MAX_KEPT_VALUES = 256;

/** All that one reset or step gave in one slot, by the names that messages use. */
export type Snapshot = Map<string, number | boolean | string | NumberArray | undefined>;

function nameOf(state: GroupState, agent: AgentSpec, ...path: string[]): string {
  return `${state.agents.length > 1 ? `${agent.name}'s ` : ''}${path.join('.')}`;
}

function valuesOf({ data, field }: Column, slot: number): NumberArray {
  return data.subarray(slot * field.size, (slot + 1) * field.size);
}

export function snapshotOf(state: GroupState, slot: number): Snapshot {
  const snapshot: Snapshot = new Map();
  for (const { spec, acting, observation, reward } of state.agents) {
    snapshot.set(nameOf(state, spec, 'turn to act'), acting[slot] === 1);
    for (const column of acting[slot] ? observation : []) {
      const values = valuesOf(column, slot);
      const kept = values.length > MAX_KEPT_VALUES ? createHash('sha1').update(values).digest('hex') : values.slice();
      snapshot.set(nameOf(state, spec, 'observation', ...column.field.path), kept);
    }
    if (state.step[slot]! > 0) snapshot.set(nameOf(state, spec, 'reward'), reward[slot]);
  }
  snapshot.set('terminated', (state.ended[slot]! & TERMINATED) !== 0);
  snapshot.set('truncated', (state.ended[slot]! & TRUNCATED) !== 0);
  return snapshot;
}

/** The first thing that differs, as in "observation[2] was 0, then 1". */
export function differenceOf(before: Snapshot, after: Snapshot): string | undefined {
  for (const [name, first] of before) {
    const second = after.get(name);
    if (typeof first === 'object' && typeof second === 'object') {
      const at = first.findIndex((value, i) => value !== second[i]);
      if (at >= 0) return `${name}[${at}] was ${first[at]}, then ${second[at]}`;
    } else if (first !== second) {
      return typeof first === 'string' ? `${name} changed` : `${name} was ${String(first)}, then ${String(second)}`;
    }
  }
  return undefined;
}

/** Finds observations outside their box. The loop leaves those alone, since some well-known environments give them. */
export class BoundsAudit {
  readonly #bounds = new WeakMap<Column, ReturnType<typeof boundsOf>>();

  breachIn(state: GroupState, slot: number): string | undefined {
    for (const { spec, acting, observation } of state.agents) {
      for (const column of acting[slot] ? observation : []) {
        const { space, path } = column.field;
        if (space.type !== 'box') continue;
        if (!this.#bounds.has(column)) this.#bounds.set(column, boundsOf(space));
        const { low, high } = this.#bounds.get(column)!;
        const values = valuesOf(column, slot);
        const at = values.findIndex((value, i) => value < low[i]! || value > high[i]!);
        if (at < 0) continue;
        const name = nameOf(state, spec, 'observation', ...path);
        return `${name}[${at}] is ${values[at]}, but its space, ${describeSpace(space)}, holds values from ${low[at]} to ${high[at]}`;
      }
    }
    return undefined;
  }
}
