import assert from 'node:assert/strict';
import { test } from 'node:test';
import { AgentColumns, SlotList } from '../../dist/core/columns.js';
import { StepColumns, stepLayout } from '../../dist/rollout/step-columns.js';
import { range } from './support.js';

const box = (dtype, size) => ({ type: 'box', shape: [size], dtype });
const SPEC = {
  name: 'agent',
  observationSpace: { type: 'tuple', spaces: [box('uint8', 3), box('float64', 2), box('int16', 200)] },
  actionSpace: { type: 'tuple', spaces: [{ type: 'discrete', n: 3 }, box('float64', 2)] },
};

function memberIn(slots) {
  const agent = new AgentColumns(SPEC, 6);
  for (const { data } of [...agent.observation, ...agent.action]) data.set(range(data.length, 1));
  const decisions = { sampled: agent.action, logProbability: Float64Array.from(range(6, -9)), value: agent.reward };
  const acting = new SlotList(6);
  for (const slot of slots) acting.push(slot);
  return { agent, actor: { decisions }, acting };
}

const rowOf = (data, size, row) => [...data.subarray(row * size, (row + 1) * size)];

for (const slots of [range(3, 2), [0, 2, 5]]) {
  test(`slots ${slots} go to the rows that were asked for`, () => {
    const member = memberIn(slots);
    const { agent, actor } = member;
    const fields = [...agent.observation, ...agent.action, ...agent.action].map(({ data }) => data);
    const sources = [...fields, actor.decisions.logProbability, actor.decisions.value, new Uint8Array(18).fill(1)];
    const ways = [
      [(built) => built.append(member, 4), (slot) => 4 + slots.indexOf(slot)],
      [(built) => built.putBySlot(member, 3), (slot) => 3 + slot],
      [(built) => built.put(member, Int32Array.of(9, 8, 7, 6, 5, 4)), (slot) => 9 - slot],
    ];
    const built = new StepColumns(stepLayout(SPEC), 10);
    for (const [copy, rowFor] of ways) {
      for (const { data } of built.columns) data.fill(0);
      copy(built);
      for (const [at, { name, data, size }] of built.columns.entries()) {
        const expected = range(10).map(() => Array(size).fill(0));
        for (const slot of slots) expected[rowFor(slot)] = rowOf(sources[at], size, slot);
        assert.deepEqual([...data], expected.flat(), name);
      }
    }
  });
}

test('a value that comes late is kept, and leaves nothing behind in a row that is used again', () => {
  const built = new StepColumns(stepLayout(SPEC, ['value']), 2);
  const [valued, unvalued] = [memberIn([0]), memberIn([0])];
  valued.actor.decisions.value.fill(2.5);
  unvalued.actor.decisions.value.fill(NaN);
  built.presumeBlank();
  built.append(unvalued, 0);
  built.append(valued, 1);
  assert.deepEqual([...built.columns[0].data], [NaN, 2.5]);
  built.append(unvalued, 1);
  assert.deepEqual([...built.columns[0].data], [NaN, NaN]);
});

test('a mask that comes late is kept, and leaves nothing behind in a row that is used again', () => {
  const built = new StepColumns(stepLayout(SPEC, ['mask']), 2);
  const [masked, unmasked] = [memberIn([0]), memberIn([0])];
  built.presumeBlank();
  built.append(masked, 0);
  masked.agent.mask = new Uint8Array(18).fill(1, 1);
  built.append(masked, 1);
  assert.deepEqual([...built.columns[0].data], [1, 1, 1, 0, 1, 1]);
  built.append(unmasked, 1);
  assert.deepEqual([...built.columns[0].data], [1, 1, 1, 1, 1, 1]);
});
