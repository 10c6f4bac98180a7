import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { Pcg64 } from '../../dist/envs/builtins/pcg64.js';
import { TERMINATED, TRUNCATED } from '../../dist/envs/group-state.js';
import { groupOf, open } from './group.js';

const recorded = JSON.parse(readFileSync(new URL('recorded/gymnasium.json', import.meta.url), 'utf8'));

function assertClose(actual, expected, tolerance) {
  const close = actual.every((value, i) => Math.abs(value - expected[i]) <= tolerance);
  assert.ok(close && actual.length === expected.length, `${actual} is not within ${tolerance} of ${expected}`);
}

test("the generator gives NumPy's draws, bit for bit", () => {
  const random = new Pcg64();
  for (const [seed, expected] of Object.entries(recorded.draws)) {
    random.seed(Number(seed));
    const draws = Array.from({ length: 1000 }, () => random.uniform(0, 1));
    assert.deepEqual([...draws.slice(0, 3), draws[999]], expected);
  }
});

for (const { env, args, resetOptions, low, high, episodes } of recorded.cases) {
  test(`${env} follows Gymnasium with ${JSON.stringify({ ...args, ...resetOptions })}`, async () => {
    const source = await open(env, { args, resetOptions });
    const { observationSpace, actionSpace } = source.agents[0];
    const numbers = (bounds) => bounds.map((bound) => Number(bound.replace('inf', 'Infinity')));
    assert.deepEqual([observationSpace.low, observationSpace.high], [numbers(low), numbers(high)]);

    // NumPy takes the sine of Acrobot's first angles in float32, to within one unit in the last place.
    const tolerance = env === 'Acrobot-v1' ? 1e-7 : 0;
    const group = groupOf(source, episodes.length);
    assert.equal(group.reset(episodes.map(({ seed }) => seed)), undefined);
    episodes.forEach(({ first }, slot) => assertClose(group.observation(slot), first, tolerance));

    const returns = episodes.map(() => 0);
    let running = [...episodes.keys()];
    for (let step = 0; running.length > 0; step++) {
      for (const slot of running) {
        const digit = Number(episodes[slot].actions[step] ?? assert.fail(`episode ${slot} runs on`));
        group.agent.action[0].data[slot] = actionSpace.n ? digit : (digit / 4.5 - 1) * actionSpace.high[0];
      }
      group.step(running);
      for (const slot of running) returns[slot] += group.agent.reward[slot];
      running = running.filter((slot) => !group.state.ended[slot]);
    }
    episodes.forEach((episode, slot) => {
      assert.equal(group.state.step[slot], episode.actions.length);
      assert.equal(group.state.ended[slot], episode.terminated * TERMINATED + episode.truncated * TRUNCATED);
      assertClose(group.observation(slot), episode.last, tolerance);
      assertClose([returns[slot]], [episode.return], 1e-8);
    });
  });
}

test('max_episode_steps -1 lifts the time limit', async () => {
  const group = groupOf(await open('Pendulum-v1', { args: { max_episode_steps: -1 } }));
  group.reset([0]);
  while (!group.state.ended[0] && group.state.step[0] < 300) group.step();
  assert.equal(group.state.ended[0], 0);
});

for (const [env, request, message] of [
  ['CartPole-v1', { args: { suton_barto_reward: true } }, /no argument .* Did you mean sutton_barto_reward\?/],
  ['CartPole-v1', { args: { sutton_barto_reward: 'no' } }, /must be true or false, but is 'no'/],
  ['CartPole-v1', { args: { max_episode_steps: 0 } }, /whole number from 1/],
  ['CartPole-v1', { resetOptions: { x_init: 1 } }, /no reset option "x_init".* It takes low, high/],
  ['CartPole-v1', { resetOptions: { low: 1 } }, /low \(1\) .* above high \(0.05\)/],
  ['Pendulum-v1', { args: { g: NaN } }, /must be a finite number/],
  ['Pendulum-v1', { resetOptions: { y_init: -1 } }, /must not be negative/],
  ['cartpole', {}, /Did you mean CartPole-v1\?\nThe built-ins are CartPole-v1, Acrobot-v1/],
  ['Pendulm-v1', {}, /Did you mean Pendulum-v1\?/],
  ['LunarLander-v3', {}, /use gym:LunarLander-v3/],
  ['./maze.py', {}, /py:\.\/maze\.py:make/],
  ['./group', {}, /Did you mean \.\/group\.js\?/],
  ['constructor', {}, /Unknown environment/],
]) {
  test(`${env} with ${JSON.stringify(request)} is refused`, () =>
    assert.rejects(open(env, request), { name: 'InputError', message }));
}
