/** `stepwell check`, on sound environments and on broken ones. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { assertRefused, CARTPOLE_POLICY, folder, ROOT, stepwell } from '../support/cli.js';

/** Lasts ten steps. Its observation is `value`, an expression that sees `seed`, `step`, `own` and `shared`. */
const moduleOf = (value, onReset = '') => `
const shared = { seed: 0 };
export default () => {
  const own = { resets: 0 };
  let seed, step;
  const observe = () => [0.5, ${value}];
  return {
    observationSpace: { type: 'box', shape: [2], low: 0, high: 100 },
    actionSpace: { type: 'discrete', n: 2 },
    reset(given) {
      seed = given.seed;
      step = -1;
      ${onReset}
      return { observation: observe() };
    },
    step: () => (step++, { observation: observe(), reward: 1, terminated: step === 9 }),
  };
};`;

async function check(args, options) {
  const { code, stdout, stderr } = await stepwell(['check', ...args, '--json'], options);
  const report = JSON.parse(stdout || assert.fail(stderr));
  assert.equal(code, report.ok ? 0 : 1);
  const unusual = report.checks.filter(({ status }) => status === 'failed' || status === 'warning');
  return { ...report, unusual };
}

describe('stepwell check', { concurrency: 2 }, () => {
  test('passes a built-in and a policy that fits it, in words', async () => {
    const { code, stdout } = await stepwell(['check', 'CartPole-v1', '--policy', CARTPOLE_POLICY]);
    assert.equal(code, 0);
    assert.match(stdout, /^Observes box\[4\] float32, acts in discrete\(2\)/);
    const passed = [...stdout.matchAll(/^passed +(\w+)/gm)].map(([, name]) => name);
    assert.deepEqual(passed, ['episodes', 'seeding', 'reset', 'instances', 'policy', 'bounds']);
  });

  // An episode that takes over a second is cut off, as a whole game of frames may be on a slow machine.
  const frames = 'examples/frames.ts --env-arg balls=1';
  for (const env of ['examples/maze.ts', 'examples/arena.ts', frames, 'gym:CartPole-v1']) {
    test(`passes ${env}`, async () => {
      const { ok, unusual, notes } = await check(env.split(' '), { cwd: ROOT });
      assert.deepEqual([ok, unusual, notes], [true, [], []]);
    });
  }

  for (const [name, source, expected, message] of [
    [
      'a value out of bounds',
      moduleOf('seed === 2 && step === 6 ? 101 : seed'),
      { check: 'bounds', status: 'failed', seed: 2, step: 6 },
      /observation\[1\] is 101, .* from 0 to 100/,
    ],
    [
      'randomness that ignores the seed',
      moduleOf('step < 4 ? seed : Math.random()'),
      { check: 'seeding', status: 'failed', seed: 0, step: 4 },
      /Draw all randomness from the seed/,
    ],
    [
      'a seed that changes nothing',
      moduleOf('7'),
      { check: 'seeding', status: 'warning', seed: undefined, step: undefined },
      /Every seed gave the same episode/,
    ],
    [
      'state that survives reset',
      moduleOf('step < 7 ? seed : own.resets', 'own.resets++;'),
      { check: 'reset', status: 'failed', seed: 1, step: 7 },
      /At step 7 with seed 1, observation\[1\] was 1, then 2/,
    ],
    [
      'state that instances share',
      moduleOf('shared.seed', 'shared.seed = seed;'),
      { check: 'instances', status: 'failed', seed: 0, step: 0 },
      /observation\[1\] was 0, then 3/,
    ],
    [
      'NaN',
      moduleOf('seed === 3 && step === 5 ? NaN : seed'),
      { check: 'episodes', status: 'failed', seed: 3, step: 5 },
      /observation\[1\] is NaN/,
    ],
    [
      'a busy loop',
      moduleOf('seed === 1 && step === 2 ? (() => { for (;;); })() : seed'),
      { check: 'episodes', status: 'failed', seed: 1, step: 2 },
      /timed out/,
    ],
    [
      'a crash',
      moduleOf('seed', "if (seed === 4) process.kill(process.pid, 'SIGKILL');"),
      { check: 'episodes', status: 'failed', seed: 4, step: undefined },
      /Failed in reset with seed 4: .*SIGKILL/,
    ],
    [
      'episodes that never end',
      moduleOf('seed').replace('step === 9', 'false'),
      { check: 'episodes', status: 'warning', seed: undefined, step: undefined },
      /none ended/,
    ],
  ]) {
    test(`finds ${name}`, async () => {
      const timeout = name === 'a busy loop' ? ['--step-timeout', '1s'] : [];
      const { unusual } = await check(['env.mjs', ...timeout], { cwd: folder({ 'env.mjs': source }) });
      assert.deepEqual(
        unusual.map(({ check, status, seed, step }) => ({ check, status, seed, step })),
        [expected],
      );
      assert.match(unusual[0].message, message);
    });
  }

  test("finds a Python environment's use of NumPy's global generator", async () => {
    const source = `
import gymnasium as gym, numpy as np
class Env(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        np.random.seed(seed)
        return np.zeros(1, np.float32), {}
    def step(self, action):
        return np.zeros(1, np.float32), np.random.rand(), True, False, {}
`;
    const { unusual, notes } = await check(['py:env.py:Env'], { cwd: folder({ 'env.py': source }) });
    assert.deepEqual(
      unusual.map(({ check, step }) => [check, step]),
      [['instances', 0]],
    );
    assert.match(unusual[0].message, /reward was/);
    assert.match(notes.join(), /process of its own/);
  });

  test('says what a run would do about state that shows late', async () => {
    const source = moduleOf('step < 900 ? seed : own.resets', 'own.resets++;').replace('step === 9', 'step === 999');
    const { unusual, notes } = await check(['env.mjs', '--max-steps', '1000'], { cwd: folder({ 'env.mjs': source }) });
    assert.deepEqual([unusual[0].check, unusual[0].step], ['reset', 900]);
    assert.match(notes.join(), /at step 900 .* one instance plays all episodes in order/);
  });

  test('refuses a policy that does not fit, and a module that never loads', async () => {
    const maze = join(ROOT, 'examples/maze.ts');
    assertRefused(await stepwell(['check', maze, '--policy', CARTPOLE_POLICY]), /Policy cartpole/);
    const cwd = folder({ 'env.mjs': 'for (;;);' });
    assertRefused(await stepwell('check env.mjs --start-timeout 1s', { cwd }), /env\.mjs timed out/);
  });
});
