import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { TERMINATED, TRUNCATED } from '../../dist/envs/group-state.js';
import { groupOf, open as openBuiltIn } from '../envs/group.js';
import { begin, finish, folderFor, groupIn, open, withVariables } from './support.js';

describe('a Python environment', { concurrency: 2 }, () => {
  test('gym:CartPole-v1 plays as the built-in does', async (t) => {
    const seeds = [0, 1, 2 ** 31 - 1];
    const builtIn = groupOf(await openBuiltIn('CartPole-v1'), 3);
    builtIn.reset(seeds);
    const hosted = await begin(t, 'gym:CartPole-v1', seeds);
    assert.deepEqual(await finish(hosted), await finish(builtIn));
    const { cpuMs, memoryBytes } = hosted.env.usage();
    assert.ok(cpuMs > 0 && (memoryBytes > 1e7 || process.platform !== 'linux'));
  });

  test('a time limit is a truncation, and arguments reach gym.make', async (t) => {
    const group = await begin(t, 'gym:Pendulum-v1', [0], { max_episode_steps: 4 });
    assert.equal((await finish(group))[0].rewards.length, 4);
    assert.equal(group.state.ended[0], TRUNCATED);
  });

  test('keeps final observations from a reused buffer, and gets its reset options whole each time', async (t) => {
    const group = await begin(
      t,
      'py:counter.py:Counter',
      [0, 1],
      { tells_resets: true },
      { resetOptions: { offset: 10 } },
    );
    for (const resets of [1, 2]) {
      const episode = { observations: [10, 11, 12, 13], rewards: [1, 1, 1] };
      assert.deepEqual(await finish(group), [episode, episode]);
      assert.deepEqual([...group.state.ended], [TERMINATED, TERMINATED]);
      assert.deepEqual(group.state.metrics[1], { count: 3, resets, won: 1 });
      await group.reset([2, 3]);
    }
  });

  test('touches only the slots that are asked for, and gives metrics at the step limit', async (t) => {
    const group = await begin(t, 'py:counter.py:Counter', [0, 1, 2, 3], { length: 9 }, { maxSteps: 2 });
    await group.step([0, 2]);
    assert.equal(group.state.metrics[2], undefined);
    await group.step([2, 3]);
    await group.reset([4], [0]);
    assert.deepEqual([...group.agent.observation[0].data], [0, 0, 2, 1]);
    assert.deepEqual(
      group.state.metrics.map((metrics) => metrics?.count),
      [undefined, undefined, 2, undefined],
    );
  });

  test('gets a new instance for each episode when it needs one', async (t) => {
    const group = await begin(t, 'py:counter.py:Hidden', [0], {}, { freshInstance: true });
    await group.reset([0]);
    assert.deepEqual((await finish(group))[0].rewards, [1, 1, 1]);
  });

  test("leaves a trial's host and instances to the next group, unless that must be kept apart", async (t) => {
    const source = await open(t, 'py:counter.py:Counter', { args: { length: 1, tells_resets: true } });
    const play = async (slots, options) => {
      const group = groupIn(t, source, slots, options);
      await group.reset([...Array(slots).keys()]);
      await finish(group);
      const { pid } = group.env;
      await group.env.close();
      return { pid, resets: group.state.metrics.map(({ resets }) => resets) };
    };
    const { pid } = await play(2, { trial: true });
    assert.deepEqual(await play(3, { trial: true }), { pid, resets: [2, 2, 1] });
    assert.deepEqual((await play(1, { freshInstance: true })).resets, [1]);
    assert.throws(() => process.kill(pid, 0), { code: 'ESRCH' });
  });

  test('is closed with its group', async (t) => {
    const log = join(folderFor(t), 'log');
    const { env } = await begin(t, 'py:counter.py:Closing', [0, 1], { log });
    await Promise.all([env.close(), env.close()]);
    assert.equal(readFileSync(log, 'utf8'), 'closed\nclosed\n');
  });

  test("has one math thread unless told otherwise, and not the cluster's secret", async (t) => {
    const variables = { OMP_NUM_THREADS: '', OPENBLAS_NUM_THREADS: '', MKL_NUM_THREADS: '3', STEPWELL_TOKEN: 'x' };
    const group = await withVariables(variables, () => begin(t, 'py:counter.py:Settings', [0]));
    await group.step();
    const { pid, ...seen } = group.state.metrics[0];
    assert.ok(pid > 0);
    assert.deepEqual(seen, { OMP_NUM_THREADS: 1, OPENBLAS_NUM_THREADS: 1, MKL_NUM_THREADS: 3, token: 0 });
  });

  test('places a single slow step', async (t) => {
    const args = { fault: 'sleep', seconds: 0.3, seed: 1 };
    const { state, step } = await begin(t, 'py:counter.py:Counter', [0, 1, 2], args);
    const beforeMs = performance.now();
    await step();
    const { startMs, endMs } = state.clock;
    assert.ok(endMs[1] - startMs[1] >= 300);
    const times = [beforeMs, startMs[0], endMs[0], startMs[1], endMs[1], startMs[2], endMs[2], performance.now()];
    assert.deepEqual(
      times,
      times.toSorted((a, b) => a - b),
    );
  });
});

describe('spaces', { concurrency: 2 }, () => {
  test('every kind goes both ways, with the types of sample(), and a kept action stays as it was', async (t) => {
    const group = await begin(t, 'py:shapes.py:Echo', [0, 1, 2]);
    const { observation, action, spec } = group.agent;
    assert.deepEqual(
      observation.map(({ field }) => field.name),
      ['10', '2.0', '2.1', 'b', 'half', 'pixels', 'wide'],
    );
    assert.deepEqual(spec.observationSpace.order, ['b', '10', '2', 'half', 'pixels', 'wide']);
    const { low, high } = spec.observationSpace.spaces.b;
    assert.deepEqual([...low, ...high], [-Infinity, 0, 1, Infinity]);

    const values = [-1, 1, 1, 0.25, 0.5, 255, 2 ** 50 - 1];
    action.forEach(({ data, field }, column) => data.fill(values[column], 2 * field.size));
    await group.step([0, 2]);
    for (const { data } of action) data.fill(0);
    await group.step([0, 2]);
    assert.deepEqual(group.state.faults, [undefined, undefined, undefined]);
    observation.forEach(({ field }, column) => {
      assert.deepEqual(group.observation(2, 0, column), Array(field.size).fill(values[column]));
      assert.deepEqual(group.observation(0, 0, column), Array(field.size).fill(0));
    });
  });

  for (const pixels of [256, 0.5]) {
    test(`${pixels} is not squeezed into uint8`, async (t) => {
      const { state } = await begin(t, 'py:shapes.py:Echo', [0], { pixels });
      assert.match(state.faults[0].message, new RegExp(`observation.pixels to be uint8.* holds ${pixels}`));
    });
  }

  test('a mask in info is laid out in key order, and lasts one step', async (t) => {
    const group = await begin(t, 'py:shapes.py:InfoMask', [0, 1]);
    assert.deepEqual([...group.agent.mask], [...Array(9).fill(1), ...[1, 0, 0, 0, 1], ...[0, 1, 0, 1]]);
    await group.step();
    assert.deepEqual([...group.agent.mask], Array(18).fill(1));
  });

  test('action_masks() is found beneath wrappers', async (t) => {
    const group = await begin(t, 'py:shapes.py:wrapped_mask', [0]);
    assert.deepEqual([...group.agent.mask], [1, 0, 0]);
    group.agent.action[0].data[0] = -1;
    await group.step();
    assert.deepEqual([...group.agent.mask], [0, 1, 0]);
  });
});

describe('the score of a wrapped game', { concurrency: 2 }, () => {
  const GAMES = [
    [['halve'], 2, NaN, [100, 101, 102]],
    [['record', 'halve'], 2, 20, [100, 101, 102]],
    [['clip', 'record'], 2, 20, [100, 101, 102]],
    [['lives', 'clip'], 7, 70, [100, 101, 103, 104, 106, 107]],
    // The idle step after the second life ends the game.
    [['lives'], 6, 60, [100, 101, 103, 104, 105]],
    [['record', 'give up'], 7, 30, [100, 101, 102, 103]],
  ];

  test('is taken beneath the wrappers that are known to change it, over all lives', async (t) => {
    const games = GAMES.map((game) => game.slice(0, 2));
    const group = await begin(t, 'py:shapes.py:next_arcade', Array(games.length).fill(100), { games });
    const played = await finish(group);
    assert.deepEqual(
      games.map((game, slot) => [...game, group.state.score[slot], played[slot].observations]),
      GAMES,
    );
  });

  test('a lost life is flagged, and a game that is cut short does not leak into the next', async (t) => {
    const group = await begin(t, 'py:shapes.py:arcade', [100], { wrappers: ['lives', 'clip'] }, { maxSteps: 3 });
    const lives = [];
    for (let step = 0; step < 3; step++) {
      await group.step();
      lives.push(group.state.newLife?.[0] ?? 0);
    }
    assert.deepEqual(lives, [0, 1, 0]);
    assert.equal(group.state.score[0], 40);
    await group.reset([200]);
    assert.deepEqual(group.observation(), [200]);
  });
});
