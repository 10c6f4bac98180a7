import assert from 'node:assert/strict';
import { join } from 'node:path';
import { explain } from '../../dist/analysis/explain/explain.js';
import { folder, stepwell } from '../support/cli.js';

/** Runs a job, and gives its explanation, summary, folder and standard error. */
export async function explainJob(args, { out = join(folder(), 'run'), ...options } = {}) {
  const words = Array.isArray(args) ? args.map(String) : args.split(' ');
  const { code, stdout, stderr } = await stepwell(['run', ...words, '--out', out, '--json'], options);
  assert.equal(code, 0, stderr);
  return { ...(await explain(out)), summary: JSON.parse(stdout), out, stderr };
}

/** The one change in a stage. A loaded machine may well cause others. */
export function changeIn({ changes }, stage) {
  const found = changes.filter((change) => change.stage === stage);
  assert.ok(found.length > 0, `no change in ${stage} among ${JSON.stringify(changes)}`);
  return found.reduce((largest, change) => (change.factor > largest.factor ? change : largest));
}

export function assertNear(actual, expected, tolerance) {
  assert.ok(Math.abs(actual - expected) <= tolerance, `${actual} is not within ${tolerance} of ${expected}`);
}

/** A Gymnasium environment `Planted` that sleeps at one step of one seed. `info` is an expression, and sees `ms`. */
export const sleeperInPython = ({ seed, step, seconds, length, info = '{}' }) => `
import time
import gymnasium as gym
import numpy as np

class Planted(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.given, self.steps = seed, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        started = time.perf_counter()
        if (self.given, self.steps) == (${seed}, ${step}):
            time.sleep(${seconds})
        self.steps += 1
        ms = 1000 * (time.perf_counter() - started)
        return np.zeros(1, np.float32), 1.0, self.steps >= ${length}, False, ${info}
`;
