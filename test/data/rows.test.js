import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { CARTPOLE_POLICY, folder, runJob } from '../support/cli.js';
import { node, tensor, value, writeModel } from '../support/onnx.js';
import { assertNear, range, read, record } from './support.js';

/** A counter that reuses its one array. Odd seeds never end by themselves. */
const COUNTER = `export default () => {
  const observation = new Float32Array(1);
  let seed;
  return {
    observationSpace: { type: 'box', shape: [1], dtype: 'float32' },
    actionSpace: { type: 'dict', spaces: {
      move: { type: 'discrete', n: 4, start: -1 },
      push: { type: 'box', shape: [1], dtype: 'float32', low: -1, high: 1 },
    } },
    reset(given) {
      seed = given.seed;
      return { observation: observation.fill(0), info: { action_mask: [0, 1, 0, 1] } };
    },
    step: () => ({
      observation: observation.fill(observation[0] + 1),
      reward: 1,
      terminated: observation[0] === 3 && seed % 2 === 0,
      info: { action_mask: [0, 1, 0, 1] },
    }),
  };
};`;

/** Logits of 1e9, 0, 0, 0; a unit Gaussian; and a value of ten times the observation. */
const writePolicy = (path) =>
  writeModel(
    path,
    {
      inputs: [value('obs', ['batch', 1])],
      outputs: [value('move', ['batch', 4]), value('push', ['batch', 1]), value('value', ['batch', 1])],
      initializers: [
        tensor('zeros', [1, 4], [0, 0, 0, 0]),
        tensor('bias', [4], [1e9, 0, 0, 0]),
        tensor('zero', [1, 1], [0]),
        tensor('ten', [1, 1], [10]),
      ],
      nodes: [
        node('Gemm', ['obs', 'zeros', 'bias'], 'move'),
        node('MatMul', ['obs', 'zero'], 'push'),
        node('MatMul', ['obs', 'ten'], 'value'),
      ],
    },
    { sidecar: { outputs: { move: 'logits', push: 'mean', value: 'value' }, action: { logStd: [0] }, masks: 'apply' } },
  );

test('rows keep final observations, endings, and the action as it was sampled and as it was applied', async () => {
  const cwd = folder({ 'env.mjs': COUNTER });
  writePolicy(join(cwd, 'unit.onnx'));
  const flags = '--episodes 40 --max-steps 3 --actions sample --num-envs 6 --threads 1 --record';
  const { out, summary } = await runJob(`--env ./env.mjs --policy unit.onnx ${flags}`, { cwd });
  const { columns, trajectories } = await read('table', out);
  const first = (name) => columns[name].slice(0, 6);

  assert.deepEqual(
    columns.episode,
    range(120).map((row) => Math.floor(row / 3)),
  );
  assert.deepEqual(first('step'), [0, 1, 2, 0, 1, 2]);
  assert.deepEqual(first('observation').flat(), [0, 1, 2, 0, 1, 2]);
  assert.deepEqual(first('final_observation'), [null, null, [3], null, null, [3]]);
  assert.deepEqual(first('terminated'), [false, false, true, false, false, false]);
  assert.deepEqual(first('truncated'), [false, false, true, false, false, true]);
  assert.deepEqual(first('reward'), [1, 1, 1, 1, 1, 1]);
  assert.deepEqual(first('value'), [0, 10, 20, 0, 10, 20]);
  assert.deepEqual([columns.policy[0], columns.policy_hash[0]], ['unit', summary.policies[0].hash]);

  const returns = ({ rewards, terminations }) =>
    rewards.values.reduceRight((later, r) => [r + 0.9 * later[0], ...later], [terminations.values[2] ? 0 : 20]);
  assertNear(returns(trajectories[0]).slice(0, 3), [2.71, 1.9, 1]);
  assertNear(returns(trajectories[1]).slice(0, 3), [17.29, 18.1, 19]);
  assert.deepEqual(trajectories[1].observations.values.flat(), [0, 1, 2, 3]);

  const sampled = columns.sampled_action.map(({ push }) => push[0]);
  assert.ok(sampled.some((push) => Math.abs(push) > 1));
  assert.deepEqual(
    columns.action.map(({ push }) => push[0]),
    sampled.map((push) => Math.max(-1, Math.min(1, push))),
  );
  assert.deepEqual(new Set(columns.action.map(({ move }) => move)), new Set([0, 2]));
  assert.deepEqual(columns.mask, Array(120).fill([false, true, false, true]));
  assertNear(
    columns.log_probability,
    sampled.map((push) => -0.693147 - 0.918939 - (push * push) / 2),
  );
});

/** Episodes of 1 to 150 steps. Some fail half way, and only late ones have a mask. */
const UNEVEN = `export default () => {
  let seed, steps;
  const info = () => (seed > 250 ? { action_mask: [1, steps % 2, 1] } : {});
  const observe = () => ({ where: [seed, steps, 0.5], marks: [seed % 256, steps, 7] });
  return {
    observationSpace: { type: 'dict', spaces: {
      where: { type: 'box', shape: [3], dtype: 'float32' },
      marks: { type: 'box', shape: [3], dtype: 'uint8' },
    } },
    actionSpace: { type: 'discrete', n: 3 },
    reset(given) {
      [seed, steps] = [given.seed, 0];
      return { observation: observe(), info: info() };
    },
    step(action) {
      if (++steps === 40 && seed % 50 === 3) throw new Error('It broke.');
      return { observation: observe(), reward: seed + steps / 3 + action, terminated: steps > (seed * 37) % 150, info: info() };
    },
  };
};`;

test('a wide group, which holds its last steps back, records what a narrow one does', async () => {
  const cwd = folder({ 'env.mjs': UNEVEN });
  const [wide, narrow] = await Promise.all(
    [200, 8].map(async (numEnvs) => {
      const { out } = await record({ env: './env.mjs', episodes: 400, numEnvs }, { cwd, code: 1 });
      return (await read('table', out)).columns;
    }),
  );
  assert.ok(narrow.step.length > 25_000 && narrow.mask.some(([, legal]) => !legal));
  assert.deepEqual(wide, narrow);
});

test("a wide group's rows are the same when they are more than its memory holds", async () => {
  const job = { env: 'Pendulum-v1', envArgs: { max_episode_steps: 8000 }, episodes: 160 };
  const [wide, narrow] = await Promise.all(
    [160, 40].map(async (numEnvs) => read('digests', (await record({ ...job, numEnvs })).out)),
  );
  assert.deepEqual(wide, narrow);
});

test('dtypes, shapes and open bounds reach pyarrow and NumPy', async () => {
  const { out } = await record({ env: './kinds.mjs', episodes: 2 });
  const { columns, types, about, trajectories } = await read('table', out);
  const tensorType = (type, shape) => `extension<arrow.fixed_shape_tensor[value_type=${type}, shape=[${shape}]]>`;
  assert.equal(types['observation.b'], tensorType('double', '2,3'));
  assert.equal(types['observation.2.0'], tensorType('int8', '3'));
  assert.equal(types['observation.10'], 'int64');
  assert.equal(types['action.0'], tensorType('int64', '2'));
  assert.deepEqual(columns.action[0], { 0: [-3, 7], 1: [0.1] });
  assert.equal(columns.final_observation[0], null);
  assert.equal(about.agents[0].observationSpace.spaces.b.low[0], '-Infinity');

  const rows = (dtype, shape, row) => ({ dtype, shape: [3, ...shape], values: range(3).map(row) });
  assert.deepEqual(trajectories[1].observations, {
    b: rows('float64', [2, 3], (step) => [
      [step, 0.5, '-inf'],
      [3, 4, 5],
    ]),
    10: rows('int64', [], (step) => step - 1),
    2: [
      rows('int8', [3], () => [1, 0, 1]),
      {
        half: rows('float16', [3], () => [0.0999755859375, -65504, 2 ** -24]),
        wide: rows('int64', [3], (step) => [1 - 2 ** 53, 2 ** 40 + step, -1]),
      },
    ],
    flags: rows('bool', [2], (step) => [true, step === 1]),
    huge: rows('uint64', [1], () => [2 ** 52]),
    'é.x': rows('int16', [], (step) => 0 - step),
  });
});

test('agents with different spaces, who come and go at different times, share one table', async () => {
  const { out, episodes } = await record({ env: './relay.mjs', episodes: 1, opponents: { scout: 'random' } });
  const { columns, trajectories } = await read('table', out);
  assert.deepEqual(columns.step, [0, 1, 1, 2, 3, 4]);
  assert.deepEqual(columns.agent, ['scout', 'scout', 'pilot', 'pilot', 'pilot', 'pilot']);
  assert.deepEqual(columns.reward, [1, 1, 102, 3, 4, 5]);
  assert.deepEqual(columns.opponent, ['random', 'random', null, null, null, null]);
  assert.deepEqual([episodes[0].return, trajectories[0].opponent, trajectories[1].opponent], [114, 'random', null]);
  assert.deepEqual(columns.terminated, [false, true, false, false, false, false]);
  assert.deepEqual(columns.truncated, [false, false, false, false, false, true]);
  assert.deepEqual(columns.observation[2], { scout: null, pilot: [1, 1, 1, 1] });
  assert.deepEqual(columns.action[1], { scout: 0, pilot: null });
  assert.deepEqual(columns.final_observation.slice(1, 3), [{ scout: [2, 2, 2], pilot: null }, null]);
  assert.deepEqual(
    trajectories.map(({ agent, observations: { dtype, shape }, masks }) => [agent, dtype, shape, masks?.shape]),
    [
      ['scout', 'float32', [3, 3], [2, 1]],
      ['pilot', 'int32', [5, 2, 2], undefined],
    ],
  );
});

test("in a game of turns, a reward goes to the agent's last row", async () => {
  const { out } = await record({ env: 'py:./scripted.py:make', episodes: 1 });
  const { columns, trajectories } = await read('table', out);
  assert.deepEqual(columns.action, [0, 3, 1, 4, 2]);
  assert.deepEqual(
    columns.mask.map((mask) => mask.indexOf(true)),
    [0, 3, 1, 4, 2],
  );
  assert.deepEqual(
    trajectories.map(({ agent, rewards, terminations }) => [agent, rewards.values, terminations.values]),
    [
      ['player_1', [0, 0, 1], [false, false, true]],
      ['player_2', [0, -1], [false, true]],
    ],
  );
  for (const { observations } of trajectories) {
    assert.equal(observations.observation.values.at(-1).flat(2).filter(Boolean).length, 5);
  }
});

test('replaying the actions in Gymnasium gives the observations', async () => {
  const job = `--env CartPole-v1 --policy ${CARTPOLE_POLICY} --policy random --episodes 30 --seed 7 --max-steps 500`;
  const builtIn = await runJob(`${job} --threads 2 --record`);
  const hosted = await record({ env: 'gym:Pendulum-v1', episodes: 5 });
  assert.equal(await read('replay', [builtIn.out, 'CartPole-v1', 1e-5]), builtIn.summary.steps);
  assert.equal(await read('replay', [hosted.out, 'Pendulum-v1', 0]), 1000);
});

test("several agents' rows come back in order from disk, and from episodes that fill more than a file", async () => {
  const { out } = await record({
    env: './relay.mjs',
    envArgs: { length: 10_000, width: 600 },
    episodes: 4,
    numEnvs: 4,
  });
  assert.deepEqual(
    await read('relays', out),
    range(4).flatMap((episode) => [
      [episode, 'scout', 4000, 4000],
      [episode, 'pilot', 9999, 50_005_099],
    ]),
  );
});
