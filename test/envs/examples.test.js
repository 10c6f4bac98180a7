/** Each example is a real game: one that a few lines of sense can win, from its observations alone. */
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { TERMINATED } from '../../dist/envs/group-state.js';
import { groupOf, open } from './group.js';

/** `choose` is given an agent's observation, its number and its last action. */
async function play(name, seed, choose) {
  const group = groupOf(await open(`../../examples/${name}.ts`));
  group.reset([seed]);
  while (!group.state.ended[0]) {
    group.state.agents.forEach(({ observation, action: [{ data }] }, agent) => {
      data[0] = choose(observation[0].data, agent, data[0]);
    });
    group.step();
  }
  assert.equal(group.state.faults[0], undefined);
  return group.state;
}

test('the maze is solved by keeping a hand on the wall', async () => {
  const follow = (seen, _, last) => [1, 0, 3, 2].map((turn) => (last + turn) % 4).find((move) => seen[2 + move]);
  for (let seed = 0; seed < 20; seed++) assert.deepEqual((await play('maze', seed, follow)).metrics[0], { success: 1 });
});

test('every ball in the frames can be caught', async () => {
  const track = (frame) => 1 + Math.sign((frame.indexOf(255) % 304) - ((frame.lastIndexOf(160) % 304) - 28));
  const state = await play('frames', 0, track);
  assert.deepEqual(state.agents[0].spec.observationSpace.shape, [240, 304]);
  assert.deepEqual([state.ended[0], state.metrics[0]], [TERMINATED, { caught: 10 }]);
});

test('in the arena, the same play beats a standing team from either side', async () => {
  const STAND = 42;
  const attack = (seen) => {
    const [ahead, left] = seen.subarray(56, 58);
    const steer = Math.max(-2, Math.min(2, Math.round(Math.atan2(left, ahead) * 6)));
    return 60 + (steer + 2) * 6 + (seen[6] > 0.5 ? 2 : 0);
  };
  for (const side of ['blue', 'red']) {
    let lead = 0;
    for (let seed = 0; seed < 100; seed++) {
      const choose = (seen, agent) => (agent < 3 === (side === 'blue') ? attack(seen) : STAND);
      const { agents, metrics } = await play('arena', seed, choose);
      assert.deepEqual(
        [agents.length, agents[0].observation[0].field.size, agents[0].spec.actionSpace.n],
        [6, 231, 90],
      );
      lead += (metrics[0].blueWon - metrics[0].redWon) * (side === 'blue' ? 1 : -1);
    }
    assert.ok(lead >= 20, `${side} leads by only ${lead}`);
  }
});
