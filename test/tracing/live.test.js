import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { assertRefused, folder, jsonLines, stepwell, until } from '../support/cli.js';
import { Cluster } from '../support/cluster.js';
import { counter } from '../support/modules.js';
import { named, spansOf } from '../support/spans.js';

let cluster;
let id;
const command = (...args) => stepwell([...args, '--scheduler', cluster.url], { env: cluster.env });

async function capture(...args) {
  const { stdout, stderr } = await command('trace', ...args, '--json');
  const [result = assert.fail(stderr)] = jsonLines(stdout);
  const lines = jsonLines(readFileSync(join(cluster.data, 'runs', id, result.file), 'utf8'));
  const steps = named(spansOf(lines), 'rollout.step');
  assert.deepEqual([result.job, result.steps], [id, steps.length]);
  return steps;
}

before(async () => {
  // The two workers have the same code, but one of them takes five times as long over a step.
  const top =
    "import { readFileSync } from 'node:fs'; const ms = Number(readFileSync(new URL('ms', import.meta.url)));";
  const source = counter({ top, length: '1e6', onStep: 'block(ms);' });
  cluster = await Cluster.start({ workers: 1, envs: folder({ 'env.mjs': source, ms: '5' }) });
  await cluster.startWorker(folder({ 'env.mjs': source, ms: '25' }));
  // A worker takes two of these at most, so some are left for the other however late it asks.
  const job = ['--env', './env.mjs', '--policy', 'random', '--episodes', '8', '--num-envs', '1'];
  const { stdout, stderr } = await command('submit', ...job, '--detach', '--json');
  ({ id } = JSON.parse(stdout || assert.fail(stderr)));
});
after(() => cluster?.stop());

test('a live job is explained, with its straggler', async () => {
  const isSlow = ({ id }) => id.includes(`-${cluster.workers[1].child.pid}-`);
  const straggles = (worker) => isSlow(worker) && worker.straggler?.stage === 'env.step';
  await until(async () => (await cluster.get(`jobs/${id}/explain`)).workers.some(straggles), 'the straggler');
  const { status, limit, workers } = JSON.parse((await command('explain', id, '--json')).stdout);
  assert.deepEqual([status, limit.stage], ['running', 'env.step']);
  assert.deepEqual(
    workers.map((worker) => [isSlow(worker), worker.straggler?.stage]),
    [
      [true, 'env.step'],
      [false, undefined],
    ],
  );
});

test('trace --for keeps every step of one episode, which can then be drawn', async () => {
  const steps = await capture('--for', '3s', '--episode', '0');
  const numbers = steps.map(({ attributes }) => attributes['stepwell.step']);
  assert.deepEqual([...new Set(steps.map(({ attributes }) => attributes['stepwell.episode']))], [0]);
  assert.deepEqual(
    numbers,
    numbers.map((_, index) => numbers[0] + index),
  );
  assert.match((await command('trace', id, steps[0].traceId)).stdout, /^kept +requested$/m);
});

test('a budget is shared between the threads of the cluster, and never passed', async () => {
  // The capture of a named job ends as soon as its budget is spent.
  const steps = await capture(id, '--for', '60s', '--budget', '10');
  assert.equal(steps.length, 10);
  assert.equal(new Set(steps.map(({ attributes }) => attributes['stepwell.worker.id'])).size, 2);
  assertRefused(await command('trace', 'job-none', '--for', '1s'), /No job job-none is running/);
});
