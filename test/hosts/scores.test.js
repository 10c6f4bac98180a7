import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { TERMINATED } from '../../dist/envs/group-state.js';
import { begin, finish } from './support.js';

const sum = (values) => values.reduce((a, b) => a + b, 0);

/** Each slot's return, as the loop takes it. */
async function returnsOf(group) {
  const played = await finish(group);
  return played.map(({ rewards }, slot) => (isNaN(group.state.score[slot]) ? sum(rewards) : group.state.score[slot]));
}

/** Plays each of `[game, ...wrappers]` for two episodes, and expects the return beside it. */
async function expectReturns(t, table) {
  const games = table.map(([game]) => game);
  const seeds = games.map(() => 0);
  const group = await begin(t, 'py:scores.py:next_game', seeds, { games });
  for (let episode = 0; episode < 2; episode++) {
    if (episode > 0) await group.reset(seeds);
    const returns = await returnsOf(group);
    assert.deepEqual(
      games.map((game, slot) => [game, returns[slot]]),
      table,
    );
  }
  return group;
}

describe("a wrapper's view of an episode is its score", { concurrency: 2 }, () => {
  test('when the game calls its own step or reset', (t) =>
    expectReturns(t, [
      [['Rewinds', 'record'], 6],
      [['Rewinds', 'clip', 'record'], 6],
      [['Settles', 'record', 'halve'], 4],
      [['Settles', 'normalise'], 4],
      [['LooksAhead', 'record'], 6],
    ]));

  test('when a wrapper above resets, copies or replaces what it wraps', (t) =>
    expectReturns(t, [
      [['Plain', 'record', 'halve', 'Restarts'], 6],
      [['Plain', 'record', 'halve', 'TwoGames'], 12],
      [['Plain', 'record', 'halve', 'Undoes'], 6],
      [['Plain', 'Swaps', 'halve'], 6],
      [['Plain', 'Monitor', 'halve'], 3],
      [['Shelf', 'Browses', 'halve'], 15],
      [['Plain', 'record', 'halve', 'limit'], 4],
    ]));

  test('when a wrapper ends it early, which costs the environment no extra reset', async (t) => {
    const { state } = await expectReturns(t, [
      [['Plain', 'record', 'halve', 'Quits'], 4],
      [['Plain', 'record', 'halve', 'QuitsSeeded'], 4],
    ]);
    assert.deepEqual(state.metrics, Array(2).fill({ resets: 2, 'own resets': 2 }));
  });

  test('when a reward is an array, a tensor or another kind of number', (t) =>
    expectReturns(t, [
      ...['array', 'matrix', 'no axes', 'float32', 'list', 'fraction', 'tensor', 'tensor of one'].map((reward) => [
        [reward],
        6,
      ]),
      [['array', 'record'], 6],
      [['array', 'clip'], 6],
      [['pair', 'record', 'add up'], 15],
    ]));

  test('a reward that is not one number is named', async (t) => {
    const games = [['pair'], ['pair', 'record'], ['text']];
    const { state, step } = await begin(t, 'py:scores.py:next_game', [0, 0, 0], { games });
    await step();
    assert.deepEqual(
      state.faults.map(({ message }) => /^Expected the reward to be one number, but it is (.*?)\./.exec(message)?.[1]),
      ['ndarray of shape (2,)', 'ndarray of shape (2,)', "'2'"],
    );
  });

  for (const mode of ['NextStep', 'SameStep', 'Disabled']) {
    test(`in a vector environment in mode ${mode}`, async (t) => {
      for (const args of [
        { outer: ['record'] },
        { outer: ['record', 'clip'] },
        { inner: ['Rewinds', 'record as stats', 'clip'], outer: ['record'] },
        { inner: ['Plain', 'record as stats', 'clip'], remote: true },
      ]) {
        const group = await begin(t, 'py:scores.py:lanes', [0, 1], { mode, ...args });
        assert.deepEqual(await returnsOf(group), [6, 8], JSON.stringify(args));
        await group.reset([1, 0]);
        assert.deepEqual(await returnsOf(group), [8, 6], JSON.stringify(args));
      }
    });
  }

  test('in a vector environment whose episodes are cut short', async (t) => {
    const inner = ['Plain', 'record', 'clip'];
    for (const args of [{ outer: ['record', 'clip'] }, { inner }, { inner, remote: true }]) {
      const group = await begin(t, 'py:scores.py:lanes', [0, 1], { mode: 'SameStep', ...args }, { maxSteps: 2 });
      await group.step();
      await group.step();
      assert.deepEqual([...group.state.score], [4, 4], JSON.stringify(args));
    }
  });

  test('a score that another process has already forgotten is not guessed', async (t) => {
    const args = { mode: 'SameStep', inner: ['Plain', 'record', 'clip', 'limit'], remote: true };
    const { state, step } = await begin(t, 'py:scores.py:lanes', [0, 1], args);
    await step();
    await step();
    assert.match(state.faults[0].message, /ClipReward, which hides the game's own score/);
  });

  test('in a game of several agents', async (t) => {
    for (const [name, expected] of [
      ['ArrayRelay', [4, 10, 6]],
      ['doubled_turns', [8, 20, 0]],
    ]) {
      const { state, step } = await begin(t, `py:scores.py:${name}`, [0]);
      const returns = [0, 0, 0];
      while (!state.ended[0]) {
        await step();
        state.agents.forEach(({ reward }, agent) => (returns[agent] += reward[0]));
      }
      assert.deepEqual([state.faults[0], returns], [undefined, expected]);
    }
  });
});

test('an array of one is a flag or a metric', async (t) => {
  const { state, step } = await begin(t, 'py:scores.py:Wins', [0]);
  await step();
  assert.deepEqual([state.ended[0], state.metrics[0]], [TERMINATED, { is_success: 1, depth: 2 }]);
});

test("a traceback shows the host's frames when the error arose in them", async (t) => {
  const { state, step } = await begin(t, 'py:scores.py:OddInfo', [0]);
  await step();
  assert.match(state.faults[0].detail, /stepwell\/host\/values\.py", line \d+, in metrics_of/);
});
