/** The example itself stops if a probability ratio or a value is ever 1e-4 from the learner's. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { startLearner } from '../streams/learner.js';
import { ROOT } from '../support/cli.js';

async function train(...flags) {
  const learner = startLearner([join(ROOT, 'examples/ppo.py'), ...flags]);
  assert.equal(await learner.done, 0, learner.stderr);
  const result = JSON.parse(learner.stdout.trim().split('\n').at(-1));
  assert.ok(result.mismatch < 1e-4);
  return result;
}

describe('the PPO example', { concurrency: 2 }, () => {
  test('trains CartPole to a mean of 475', async () => {
    const { meanReturn } = await train();
    assert.ok(meanReturn >= 475, `${meanReturn}`);
  });

  test('trains gym:Pendulum-v1 to a mean of -250', async () => {
    const { meanReturn } = await train('--env=gym:Pendulum-v1', '--gamma=0.9', '--target=-250');
    assert.ok(meanReturn >= -250, `${meanReturn}`);
  });
});
