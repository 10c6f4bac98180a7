/**
 * Runs many small jobs on one cluster, and checks that Redis and every process stay flat: the last quarter of the run
 * is held against the second, since the first is warm-up.
 *
 *   node bench/soak.js [JOBS]
 */
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { Redis } from 'ioredis';
import { SchedulerClient } from '../dist/api/client.js';
import { isOver } from '../dist/api/contract.js';
import { CARTPOLE_POLICY, folder } from '../test/support/cli.js';
import { Cluster, TOKEN } from '../test/support/cluster.js';
import { counter } from '../test/support/modules.js';
import { median, target } from './measure.js';
import { footprint, redisInfo } from './sizing-usage.js';

const JOBS = Number(process.argv[2] ?? 10_000);
const AT_ONCE = 8;
const SAMPLES = 100;
/** Flat is within a tenth, or within these. */
const SLACK = { MB: 1, descriptors: 5, processes: 0, keys: 10 };

const collector = createServer((request, response) => request.resume().on('end', () => response.end()));
await once(collector.listen(0, '127.0.0.1'), 'listening');
process.env.OTEL_EXPORTER_OTLP_ENDPOINT = `http://127.0.0.1:${collector.address().port}`;

const slow = counter({ async: true, onStep: 'await new Promise((resolve) => setTimeout(resolve, 5));' });
const cluster = await Cluster.start({ envs: folder({ 'counter.mjs': counter(), 'slow.mjs': slow }) });
const redis = new Redis(cluster.redis.url);
const client = new SchedulerClient(cluster.url, TOKEN);
const samples = [];
try {
  const { summary } = await cluster.submit(['--env', 'CartPole-v1', '--policy', CARTPOLE_POLICY, '--episodes', '1']);
  const [{ name, hash }] = summary.policies;
  let begun = 0;
  await Promise.all(
    Array.from({ length: AT_ONCE }, async () => {
      while (begun < JOBS) {
        const index = ++begun;
        await play(index, { name, hash });
        if (index % Math.ceil(JOBS / SAMPLES) === 0) samples.push(await sample(index));
      }
    }),
  );
} finally {
  redis.disconnect();
  collector.close();
  await cluster.stop();
}

const rows = Object.keys(samples[0]).map((name) => {
  const part = (quarter) => samples.slice((quarter * samples.length) / 4, ((quarter + 1) * samples.length) / 4);
  return [name, [0, 1, 2, 3].map((quarter) => Number(median(part(quarter).map((each) => each[name])).toFixed(1)))];
});
console.log(`The median in each quarter of ${JOBS} jobs`);
console.table(Object.fromEntries(rows));
for (const [name, [, second, , last]] of rows) {
  target(`${name} flat`, last <= Math.max(second * 1.1, second + SLACK[name.split(' ').at(-1)]));
}

/** Built-ins and modules, with and without a model. One job in 20 is cancelled, and one is rejected. */
async function play(index, policy) {
  const kind = ['cancelled', 'rejected'][index % 20] ?? 'completed';
  const env =
    { rejected: './missing.mjs', cancelled: './slow.mjs' }[kind] ?? (index % 2 ? 'CartPole-v1' : './counter.mjs');
  const settings = { env, episodes: kind === 'cancelled' ? 1e9 : 10, maxSteps: 5, seed: index };
  let status = await client.submit({ settings, policies: [index % 3 ? policy : { name: 'random', hash: 'random' }] });
  while (!isOver(status)) {
    const cancel = kind === 'cancelled' && status.state === 'running';
    status = await (cancel ? client.cancel(status.id) : client.status(status.id, kind === 'cancelled' ? 20 : 5000));
  }
  assert.equal(status.state, kind, status.error?.message);
}

async function sample(index) {
  const { scheduler, inference, workers } = cluster;
  const values = { 'redis MB': (await redisInfo(redis, 'used_memory')) / 1e6, 'redis keys': await redis.dbsize() };
  for (const [role, { child }] of Object.entries({ scheduler, inference, worker1: workers[0], worker2: workers[1] })) {
    const { mb, descriptors, processes } = footprint(child.pid);
    Object.assign(values, {
      [`${role} MB`]: mb,
      [`${role} descriptors`]: descriptors,
      [`${role} processes`]: processes,
    });
  }
  console.error(index, Object.values(values).map(Math.round).join(' '));
  return values;
}
