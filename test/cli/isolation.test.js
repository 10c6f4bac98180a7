import assert from 'node:assert/strict';
import { test } from 'node:test';
import { CARTPOLE_POLICY, folder, runJob } from '../support/cli.js';
import { Cluster } from '../support/cluster.js';
import { counter } from '../support/modules.js';

/** The counter, with its step count kept at `place` instead of in the instance. */
const sharing = (place, options) =>
  counter({ length: '50', top: 'let shared;', ...options })
    .replace('let seed, step;', 'let seed;')
    .replace(/(?<!\n {4})\bstep\b(?!\()|(?<=\n {6})step\b/g, place);

for (const [name, source, reproducible] of [
  ['at the top of its file', sharing('shared'), true],
  ['in a global', sharing('globalThis.count'), true],
  ['at the top of its file, with unseeded noise', sharing('shared').replace('[shared, 0', '[Math.random(), 0'), false],
  [
    'at the top of its file, where the seed that is timed fails',
    sharing('shared', { onStep: "if (seed >= 200) throw new Error('no');" }),
    true,
  ],
]) {
  test(`a module that keeps its state ${name} still scores right`, async () => {
    const cwd = folder({ 'env.mjs': source });
    const { summary } = await runJob('--env ./env.mjs --policy random --episodes 200', { cwd });
    assert.deepEqual([summary.policies[0].ci95, summary.reproducible], [[50, 50], reproducible]);
  });
}

test('a close that ends its thread costs no episode', async () => {
  const cwd = folder({ 'env.mjs': counter().replace('reset(given)', 'close() { process.exit(1); }, reset(given)') });
  const { summary, stderr } = await runJob('--env ./env.mjs --policy random --episodes 20', { cwd });
  assert.equal(summary.policies[0].meanReturn, 5);
  assert.match(stderr, /In close, the environment ended its thread/);
});

test("two jobs on one thread do not disturb each other's global state", async (t) => {
  const cluster = await Cluster.start({ workers: 1, envs: folder({ 'env.mjs': sharing('globalThis.count') }) });
  t.after(() => cluster.stop());
  const job = ['--env', './env.mjs', '--policy', CARTPOLE_POLICY, '--episodes', '200', '--seed'];
  for (const { summary } of await Promise.all(['1', '2'].map((seed) => cluster.submit([...job, seed])))) {
    assert.deepEqual(summary.policies[0].ci95, [50, 50]);
  }
});
