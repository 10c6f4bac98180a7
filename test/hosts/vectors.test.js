import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { begin, finish, open } from './support.js';

const observed = async (group) => (await finish(group)).map(({ observations }) => observations);
const EPISODES = [
  [30, 31, 32],
  [40, 41, 42, 43],
  [50, 51, 52, 53, 54],
];

describe('a VectorEnv', { concurrency: 2 }, () => {
  for (const [mode, kind] of [
    ['NextStep', 'wrapped'],
    ['SameStep', 'wrapped'],
    ['Disabled', 'wrapped'],
    ['SameStep', 'async'],
    ['NextStep', 'bare'],
  ]) {
    test(`${kind}, in mode ${mode}, gives whole episodes from their own seeds`, async (t) => {
      const group = await begin(t, 'py:vectors.py:seeded', [30, 40, 50], { mode, kind });
      assert.equal(group.source.fixedSlots, kind === 'bare' ? undefined : 3);
      assert.deepEqual(await observed(group), EPISODES);
      assert.deepEqual(
        group.state.metrics.map(({ count }) => count),
        [2, 3, 4],
      );
      await group.reset([50, 40, 30]);
      assert.deepEqual(await observed(group), EPISODES.toReversed());
    });
  }

  test('the seed picks among the members of a bare SyncVectorEnv', async (t) => {
    const group = await begin(t, 'py:vectors.py:mixed', [2, 5, 0, 1]);
    const lengths = async () => (await finish(group)).map(({ rewards }) => rewards.length);
    assert.deepEqual(await lengths(), [3, 3, 1, 2]);
    await group.reset([0, 1, 2, 3]);
    assert.deepEqual(await lengths(), [1, 2, 3, 1]);
  });

  test('a native one repeats a wave from the same seeds, and no start from others', async (t) => {
    const group = await begin(t, 'py:vectors.py:native', [0, 1, 2, 3]);
    const first = await observed(group);
    await group.reset([0, 1, 2, 3]);
    assert.deepEqual(await observed(group), first);
    await group.reset([1, 2, 3, 4]);
    assert.equal(new Set([...first, ...(await observed(group))].map(([start]) => start)).size, 8);
  });

  test('an episode that a reset of the others has spoiled fails', async (t) => {
    const group = await begin(t, 'py:vectors.py:native', [0, 1, 2, 3]);
    await group.reset([4], [0]);
    await group.step([0, 1]);
    assert.equal(group.state.faults[0], undefined);
    assert.match(group.state.faults[1].message, /without this episode/);
  });

  test('an exception makes suspects of its episodes, and convicts one that is alone', async (t) => {
    const group = await begin(t, 'py:vectors.py:seeded', [30, 40, 50], { mode: 'NextStep', fault: 'raise', seed: 40 });
    const kinds = () => group.state.faults.map((fault) => fault?.kind);
    await group.step();
    assert.deepEqual(kinds(), ['fatal', 'fatal', 'fatal']);
    for (const [seed, kind] of [
      [30, undefined],
      [40, 'error'],
    ]) {
      await group.reset([seed], [0]);
      await group.step([0]);
      assert.equal(kinds()[0], kind);
    }
  });

  test("the score is the game's own, or it is refused", async (t) => {
    for (const args of [{ wrappers: ['record', 'clip'] }, { wrappers: ['lives', 'clip'], bare: true }]) {
      const group = await begin(t, 'py:vectors.py:arcades', [0, 1], args);
      await finish(group);
      assert.deepEqual([...group.state.score], [70, 70]);
    }
    for (const wrappers of [['clip'], ['record', 'lives']]) {
      await assert.rejects(open(t, 'py:vectors.py:arcades', { args: { wrappers } }), /hides the game's own score/);
    }
  });
});
