import assert from 'node:assert/strict';
import { test } from 'node:test';
import { folder, runJob } from '../support/cli.js';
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
    'at the top of its file, where a trial fails',
    sharing('shared', { onStep: "if (seed >= 200) throw new Error('no');" }),
    false,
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
