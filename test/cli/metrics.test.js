/** Metrics that only some episodes give. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, test } from 'node:test';
import { MetricTotals } from '../../dist/analysis/metric-totals.js';
import { readReport } from '../../dist/analysis/report.js';
import { comparisonText } from '../../dist/cli/comparison-text.js';
import { resultTable } from '../../dist/cli/result.js';
import { compare, exportRun, readEpisodes } from '../../dist/index.js';
import { CARTPOLE_POLICY, folder, runJob } from '../support/cli.js';
import { counter } from '../support/modules.js';

/** It speaks only of wins. Those take varied actions, which the example policy does not give here, and one seed in five. */
const env = counter({
  length: '30',
  onReset: 'this.seen = new Set();',
  onStep: "if (seed === 10) throw new Error('Broken.'); this.seen.add(action);",
})
  .replace('[step, 0, 0, 0]', '[0, 0, 0, 0]')
  .replace(
    'reward: 1,',
    'reward: 1, info: this.seen.size > 1 && seed % 5 === 0 ? { is_success: true, prize: seed } : {},',
  );

const rounded = (interval) => interval.map((bound) => Number(bound.toFixed(4)));

let run;
before(async () => {
  const policies = ['--policy', 'random', '--policy', CARTPOLE_POLICY];
  const job = ['--env', './env.mjs', ...policies, '--episodes', '11', '--threads', '1'];
  run = await runJob(job, { cwd: folder({ 'env.mjs': env }), code: 1 });
});

test('a missing success is none, also for a policy that never has one, and another metric has its count', async () => {
  const { results } = await readReport(run.out);
  for (const { policies } of [run.summary, await compare(run.out), results]) {
    const [lucky, never] = policies;
    assert.deepEqual([lucky.successRate, rounded(lucky.successCi95)], [0.2, [0.0567, 0.5098]]);
    assert.deepEqual([lucky.metrics, lucky.metricCounts], [{ is_success: 0.2, prize: 2.5 }, { prize: 2 }]);
    assert.deepEqual([never.successRate, rounded(never.successCi95)], [0, [0, 0.2775]]);
    assert.deepEqual([never.metrics, never.metricCounts], [{ is_success: 0 }, undefined]);
  }
});

test('both tables give the rate with its interval, and the count', async () => {
  for (const text of [resultTable(run.summary), comparisonText(await compare(run.out))]) {
    const [head, lucky, never] = text.split('\n').map((line) => line.split(/ {2,}/).slice(-3));
    assert.deepEqual(head, ['success rate', '95% interval', 'prize']);
    assert.deepEqual(lucky, ['0.2', '0.056682 to 0.50984', '2.5 (2 of 10)']);
    assert.deepEqual(never, ['0', '0 to 0.27753', '-']);
  }
});

test('each episode that did not fail says whether it was a success, however it is read', async () => {
  const expected = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, undefined, ...Array(10).fill(0), undefined];
  const read = [];
  for await (const episode of readEpisodes(run.out)) read.push(episode);
  for (const episodes of [run.episodes, read]) {
    assert.deepEqual(
      episodes.map(({ metrics }) => metrics?.is_success),
      expected,
    );
    assert.equal(episodes.filter(({ metrics }) => metrics?.prize !== undefined).length, 2);
  }
  const file = join(folder(), 'episodes.csv');
  await exportRun(run.out, { episodes: file });
  const cells = [...readFileSync(file, 'utf8').matchAll(/,(\d?),\d?\n/g)].map(([, cell]) => cell);
  assert.deepEqual(
    cells,
    expected.map((value) => `${value ?? ''}`),
  );
});

test("either name gives the rate, an agent's success is filled in too, and a count of successes is no rate", () => {
  const summaryOf = (...episodes) => {
    const totals = new MetricTotals();
    for (const metrics of episodes) totals.add(metrics);
    return totals.summary(episodes.length, totals.successNames);
  };
  assert.equal(summaryOf({ success: 1 }, {}, { is_success: 1 }, { success: 0 }).successRate, 0.5);
  assert.deepEqual(rounded(summaryOf(...Array(10).fill({ success: 1 })).successCi95), [0.7225, 1]);
  assert.deepEqual(summaryOf({ 'red.is_success': 1, 'red.hp': 3, no_success: 1 }, { 'blue.success': 1 }), {
    metrics: { 'red.is_success': 0.5, 'red.hp': 3, no_success: 1, 'blue.success': 0.5 },
    metricCounts: { 'red.hp': 1, no_success: 1 },
  });
  assert.deepEqual(summaryOf({ success: 3 }, {}), { metrics: { success: 1.5 } });
});

test("a Python environment's success may be an array of one value", async () => {
  const source = `
import gymnasium as gym
import numpy as np

class Wins(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.info = [{"is_success": np.array([True])}, {"is_success": False}, {"is_success": None}, {}][seed % 4]
        return 0, {}

    def step(self, action):
        return 0, 0.0, True, False, self.info
`;
  const job = '--env py:env.py:Wins --policy random --episodes 8 --threads 1';
  const { summary } = await runJob(job, { cwd: folder({ 'env.py': source }) });
  assert.equal(summary.policies[0].successRate, 0.25);
});
