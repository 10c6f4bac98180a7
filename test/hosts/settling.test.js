import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { begin } from './support.js';

const box = (limit) => ({ type: 'box', shape: [1], dtype: 'float32', low: -limit, high: limit });
const CHANGED = /^The action space has changed to (Box|Discrete)/;

describe('spaces that a reset sets', { concurrency: 2 }, () => {
  test('are those of the job, and the reset that showed them moves no counter', async (t) => {
    for (const name of ['Assigns', 'Mutates', 'Computes', 'Undeclared', 'Hides', 'wrapped']) {
      const group = await begin(t, `py:settling.py:${name}`, [7], {}, { resetOptions: { limit: 5 } });
      assert.deepEqual(group.source.agents[0].actionSpace, box(5), name);
      group.agent.action[0].data[0] = 3;
      await group.step();
      assert.deepEqual([group.state.faults[0], group.agent.reward[0]], [undefined, 3], name);
      assert.equal(group.state.metrics[0].resets, 1, name);
    }
  });

  test('are found without options, when they are set through vars()', async (t) => {
    const { source } = await begin(t, 'py:settling.py:Updates', [0]);
    assert.deepEqual(source.agents[0].actionSpace, box(5));
  });

  test('an observation may take another shape, and other bounds in each episode', async (t) => {
    const group = await begin(t, 'py:settling.py:Sensor', [0, 1]);
    assert.deepEqual(group.state.faults, [undefined, undefined]);
    assert.deepEqual([group.observation(1, 0, 0), group.observation(1, 0, 1)], [[2], [1, 1, 1]]);
  });

  test('an episode with other actions than the job has fails', async (t) => {
    const { state } = await begin(t, 'py:settling.py:BySeed', [0, 1]);
    assert.equal(state.faults[0], undefined);
    assert.match(state.faults[1].message, CHANGED);
    const narrowed = await begin(t, 'py:settling.py:Narrows', [0]);
    await narrowed.step();
    assert.match(narrowed.state.faults[0].message, CHANGED);
  });

  test('a game has them for each agent', async (t) => {
    const { source, state } = await begin(t, 'py:settling.py:Game', [0, 1], {}, { resetOptions: { choices: 6 } });
    assert.deepEqual(
      source.agents.map(({ actionSpace }) => actionSpace.n),
      [6, 6, 6],
    );
    assert.equal(state.faults[0], undefined);
    assert.match(state.faults[1].message, CHANGED);
  });

  test("a vector environment that does not know of its members' fails", async (t) => {
    for (const holder of ['sync', 'async']) {
      const request = { resetOptions: { limit: 5 } };
      const { state } = await begin(t, 'py:settling.py:held', [0, 1], { name: 'Assigns', holder }, request);
      assert.match(state.faults[0].message, CHANGED);
    }
  });
});

test('a bare number is the observation of a Box of shape (1,)', async (t) => {
  const group = await begin(t, 'py:settling.py:Bare', [0]);
  assert.deepEqual(group.observation(), [3]);
  await group.step();
  assert.deepEqual(group.observation(), [4]);
});

test('action_masks may be a method, a property or an attribute, in wrappers and in vector environments', async (t) => {
  for (const [name, holder] of [
    ['Property', 'wrappers'],
    ['Attribute', 'wrappers'],
    ['Method', 'sync'],
    ['Attribute', 'sync'],
    ['Method', 'async'],
    ['Property', 'async'],
  ]) {
    const group = await begin(t, 'py:settling.py:held', [0, 1], { name, holder });
    assert.deepEqual([...group.agent.mask], [1, 0, 0, 0, 1, 0], `${name} in ${holder}`);
    await group.step();
    assert.deepEqual([...group.agent.mask], [0, 1, 0, 0, 0, 1], `${name} in ${holder}`);
  }
});

test('an attribute action_masks counts only while it can be a mask', async (t) => {
  for (const [holder, seeds] of [
    ['wrappers', [0, 1, 2, 3, 4, 5, 6]],
    ['sync', [0, 1]],
    ['async', [0, 1]],
  ]) {
    const group = await begin(t, 'py:settling.py:held', seeds, { name: 'NoMask', holder });
    const expectMasks = (mask) =>
      assert.deepEqual(
        [...group.agent.mask],
        seeds.flatMap(() => mask),
        holder,
      );
    expectMasks([0, 1, 0]);
    await group.step();
    expectMasks([1, 0, 1]);
    assert.deepEqual(group.state.faults.filter(Boolean), []);
  }
});

test("a mask's error names its source", async (t) => {
  const { state } = await begin(t, 'py:settling.py:Short', [0, 1]);
  assert.match(state.faults[0].message, /shape \(2,\)\. The mask is from action_masks\(\)/);
  assert.match(state.faults[1].message, /The mask is from info\["action_mask"\]/);
});
