import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { begin, groupIn, open } from './support.js';

const MIRROR = 'exec:./mirror.js';
const SUBSETS = [[1], [0, 2], [0, 1, 2, 3, 4], [2, 3], [0, 1, 3, 4], [4], [0, 1, 2, 3, 4]];

describe('bare messages', { concurrency: 2 }, () => {
  for (const bare of [true, undefined]) {
    for (const size of [3, 20_001]) {
      test(`rows of ${size} reach their slots ${bare ? 'with them' : 'in a program that does not ask for them'}`, async (t) => {
        const group = groupIn(t, await open(t, MIRROR, { args: { bare, size } }), 5);
        const expected = [0, 0, 0, 0, 0];
        const assertSeen = () =>
          expected.forEach((value, slot) => assert.deepEqual(group.observation(slot), Array(size).fill(value)));
        for (const [round, slots] of SUBSETS.entries()) {
          await group.reset(
            slots.map((slot) => (expected[slot] = 10 * round + slot)),
            slots,
          );
          assertSeen();
          for (const slot of slots) group.agent.action[0].data[slot] = expected[slot] += 100;
          await group.step(slots);
          assertSeen();
          assert.equal(group.agent.reward[slots[0]], Number(Boolean(bare) && round > 0));
        }
      });
    }
  }

  test('a step that cuts an episode has a header', async (t) => {
    const group = await begin(t, MIRROR, [0], { bare: true, size: 1 }, { maxSteps: 3 });
    const wasBare = [];
    for (let step = 0; step < 3; step++) wasBare.push(await group.step().then(() => group.agent.reward[0]));
    assert.deepEqual(wasBare, [0, 1, 0]);
  });

  for (const [fault, message] of [
    ['short', /bare result has 56 bytes, where 2 rows take 64/],
    ['kind', /does not repeat the kind and the rows/],
    ['unasked', /bare result to a request that had a header/],
  ]) {
    test(`a result that is ${fault} breaks the protocol`, async (t) => {
      const group = await begin(t, MIRROR, [0, 1], { bare: true, size: 1, fault });
      await group.reset([2, 3]);
      assert.match(group.state.faults[0].message, message);
    });
  }

  test("a Python host's first mask may come in any step", async (t) => {
    const group = await begin(t, 'py:counter.py:LateMask', [0, 1], { length: 9 });
    const masks = [];
    for (let step = 0; step < 5; step++) masks.push(await group.step([1]).then(() => group.agent.mask?.join('')));
    assert.deepEqual(masks, [undefined, undefined, '1101', '1111', '1101']);
    await group.reset([2], [1]);
    assert.deepEqual([group.agent.mask.join(''), ...group.observation(1)], ['1111', 0]);
  });

  test('a Python host does not write over an action that was kept', async (t) => {
    const group = await begin(t, 'py:counter.py:Keeper', [0], { length: 4 });
    for (const action of [1, 2, 3, 4]) {
      group.agent.action[0].data[0] = action;
      await group.step();
    }
    assert.equal(group.agent.reward[0], 10);
  });
});
