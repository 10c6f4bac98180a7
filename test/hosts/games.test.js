import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { TERMINATED, TRUNCATED } from '../../dist/envs/group-state.js';
import { begin } from './support.js';

/** Plays slot 1 to its end, and gives each agent's number of moves, return and last observation. */
async function play(group, choose) {
  const { agents, ended, faults } = group.state;
  const results = Object.fromEntries(agents.map(({ spec }) => [spec.name, { moves: 0, total: 0 }]));
  for (let step = 0; !ended[1]; step++) {
    for (const agent of agents.filter(({ acting }) => acting[1])) {
      agent.action[0].data[1] = choose(agent, step);
      results[agent.spec.name].moves++;
    }
    await group.step([1]);
    assert.equal(faults[1], undefined);
    for (const { spec, reward } of agents) results[spec.name].total += reward[1];
  }
  return results;
}

const byName = ({ spec }) => ({ A: 1, B: 3, C: 2 })[spec.name];
const flags = ({ state }, name) => state.agents.map((agent) => agent[name][1]);

describe('PettingZoo', { concurrency: 2 }, () => {
  test('agents of a parallel game join and leave within one episode', async (t) => {
    const group = await begin(t, 'py:games.py:Relay', [0, 1]);
    assert.equal(group.source.multiAgent, true);
    for (let episode = 0; episode < 2; episode++) {
      assert.deepEqual([...flags(group, 'acting'), ...flags(group, 'truncated')], [1, 1, 0, 0, 0, 0]);
      assert.deepEqual([...group.state.agents[1].mask.subarray(4)], [0, 1, 0, 1]);
      assert.deepEqual(await play(group, byName), {
        A: { moves: 2, total: 2 },
        B: { moves: 5, total: 15 },
        C: { moves: 2, total: 4 },
      });
      assert.deepEqual([...flags(group, 'terminated'), ...flags(group, 'truncated')], [1, 0, 0, 0, 1, 1]);
      assert.deepEqual([...group.observation(1, 0), ...group.observation(1, 1)], [2, 5]);
      assert.equal(group.state.ended[1], TRUNCATED);
      assert.deepEqual(group.state.metrics[1], { 'A.steps': 2, 'B.steps': 5, 'C.steps': 5 });
      await group.reset([2], [1]);
    }
  });

  test('"__all__" ends the agents that are still playing', async (t) => {
    const group = await begin(t, 'py:games.py:EndsAll', [0, 1], { joins: false });
    assert.deepEqual((await play(group, byName)).B, { moves: 3, total: 9 });
    assert.deepEqual([...flags(group, 'terminated'), ...flags(group, 'truncated')], [1, 0, 0, 0, 1, 0]);
  });

  test('the same game in turns gives the same results', async (t) => {
    const group = await begin(t, 'py:games.py:turns', [0, 1]);
    const { A, B } = await play(group, byName);
    assert.deepEqual({ A, B }, { A: { moves: 2, total: 2 }, B: { moves: 5, total: 15 } });
    assert.equal(group.state.step[1], 7);
  });

  test('a player who is waiting when the episode is cut gets a final observation', async (t) => {
    const group = await begin(t, 'py:games.py:turns', [0], {}, { maxSteps: 2 });
    await group.step();
    await group.step();
    assert.deepEqual([...group.observation(0, 0), ...group.observation(0, 1)], [1, 1]);
  });

  test('in tic-tac-toe the reward goes to the right player', async (t) => {
    const group = await begin(t, 'py:pettingzoo.classic.tictactoe_v3:env', [0, 1]);
    const moves = [0, 3, 1, 4, 2];
    const results = await play(group, (agent, step) => {
      const legal = Array.from({ length: 9 }, (_, cell) => Number(!moves.slice(0, step).includes(cell)));
      assert.deepEqual(group.observation(1, step % 2, 0), legal);
      return moves[step];
    });
    assert.deepEqual(results, { player_1: { moves: 3, total: 1 }, player_2: { moves: 2, total: -1 } });
    assert.equal(group.state.ended[1], TERMINATED);
  });

  for (const factory of ['env', 'parallel_env']) {
    test(`paper beats rock in every round of ${factory}`, async (t) => {
      const group = await begin(t, `py:pettingzoo.classic.rps_v2:${factory}`, [0, 1], { max_cycles: 4 });
      const results = await play(group, ({ spec }) => Number(spec.name === 'player_1'));
      assert.deepEqual(results, { player_0: { moves: 4, total: -4 }, player_1: { moves: 4, total: 4 } });
    });
  }
});
