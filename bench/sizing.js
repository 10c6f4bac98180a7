/**
 * Measures the costs that decide how large a cluster can be, in CPU time and memory, so that a small machine will do.
 * The scheduler, Redis and the inference server are real. A real worker starts the job and supplies a report, and then
 * a fleet that only talks stands in for 1,024 threads.
 *
 *   node bench/sizing.js [inference] [memory] [scheduler]
 */
import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { SchedulerClient } from '../dist/api/client.js';
import { InferenceClient } from '../dist/inference/client.js';
import { RedisTaskSource } from '../dist/scheduler/redis-queue.js';
import { folder, start, until } from '../test/support/cli.js';
import { Cluster, TOKEN } from '../test/support/cluster.js';
import { counter } from '../test/support/modules.js';
import { mlp, writeModel } from '../test/support/onnx.js';
import { python } from './measure.js';
import { Fleet } from './sizing-fleet.js';
import { cpuMs, footprint, redisInfo } from './sizing-usage.js';

const WORKERS = 64;
const THREADS = 16;
const SHARDS_PER_THREAD = 2;
const AT_ONCE = 8;

process.env.STEPWELL_PYTHON = python();
const envs = folder({ 'counter.mjs': counter({ length: '200' }) });
const cluster = await Cluster.start({ workers: 0, envs });
const client = new SchedulerClient(cluster.url, TOKEN);
const redis = new Redis(cluster.redis.url, { maxRetriesPerRequest: null });
try {
  console.log(`${cpus()[0].model}, Node ${process.version}`);
  const policy = await uploadPolicy();
  const parts = { inference: inferenceCosts, memory: workerMemory, scheduler: schedulerCosts };
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts)) {
    console.table(await parts[name](policy));
  }
} finally {
  redis.disconnect();
  await cluster.stop();
}

function startWorker(threads, scheduler = cluster.url) {
  const flags = ['--scheduler', scheduler, '--redis', cluster.redis.url, '--envs', envs, '--drain', '1ms'];
  const worker = start(['worker', ...flags, '--threads', `${threads}`], { env: cluster.env });
  return { pid: worker.child.pid, stop: () => (worker.child.kill('SIGTERM'), worker.done) };
}

async function repeat(times, work) {
  const lane = async (first) => {
    for (let index = first; index < times; index += AT_ONCE) await work(index);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, (_, first) => lane(first)));
}

async function uploadPolicy() {
  const path = writeModel(join(folder(), 'policy.onnx'), mlp({ sizes: [4, 256, 256, 2] }));
  const worker = startWorker(1);
  const { summary } = await cluster.submit(['--env', 'CartPole-v1', '--policy', path, '--episodes', '1']);
  await worker.stop();
  return { name: 'policy', hash: summary.policies[0].hash };
}

/** The main thread reads every request, however many lanes run the passes and write the replies. */
async function inferenceCosts({ hash }) {
  const { pid } = cluster.inference.child;
  const { servers } = await client.cluster();
  const clients = Array.from({ length: AT_ONCE }, () => new InferenceClient({ token: TOKEN, servers }));
  const [served] = await Promise.all(clients.map((each) => each.load(hash, 'cpu')));
  const rows = {};
  for (const [count, times] of [
    [16, 20_000],
    [256, 4000],
  ]) {
    const requests = clients.map((each) => each.request(served, count, served.description.inputs, ['logits']));
    const send = (index) => requests[index % AT_ONCE].send();
    await repeat(times / 4, send);
    const [mainMs, allMs] = [cpuMs(pid, [pid]), cpuMs(pid)];
    await repeat(times, send);
    rows[`a request of ${count} rows`] = {
      'main thread µs': Math.round(((cpuMs(pid, [pid]) - mainMs) / times) * 1000),
      'all threads µs': Math.round(((cpuMs(pid) - allMs) / times) * 1000),
      'server MB': Math.round(footprint(pid).mb),
    };
  }
  for (const each of clients) each.close();
  return rows;
}

async function workerMemory(policy) {
  const rows = {};
  for (const env of ['CartPole-v1', './counter.mjs', 'gym:CartPole-v1']) {
    const mb = [];
    for (const threads of [1, 5]) {
      const worker = startWorker(threads);
      const { id } = await client.submit({ settings: { env, episodes: 1e9, inference: 'shared' }, policies: [policy] });
      await until(async () => (await client.status(id, 200)).episodes.done > 1000 * threads, 'episodes', 300_000);
      mb.push(footprint(worker.pid).mb);
      await client.cancel(id);
      await worker.stop();
    }
    rows[env] = { 'MB with one thread': Math.round(mb[0]), 'MB for each more': Math.round((mb[1] - mb[0]) / 4) };
  }
  return rows;
}

/** Has a real worker run the job until it has sent a few reports, and gives the last. */
async function recordReport() {
  const reports = [];
  const tap = createServer(async (request, response) => {
    const { method, headers, url } = request;
    const body = await buffer(request);
    if (url.includes('/telemetry/')) reports.push(JSON.parse(body));
    forward(cluster.url + url, { method, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    ).end(body);
  });
  await once(tap.listen(0, '127.0.0.1'), 'listening');
  const worker = startWorker(1, `http://127.0.0.1:${tap.address().port}`);
  const usable = () => reports.filter(({ timings, traces }) => timings && traces.length > 0);
  await until(() => usable().length >= 3, 'reports');
  const report = usable()[2];
  await worker.stop();
  tap.close();
  return report;
}

async function schedulerCosts(policy) {
  await client.submit({ settings: { env: './counter.mjs', episodes: 2e9, inference: 'shared' }, policies: [policy] });
  const report = await recordReport();
  const rows = {};

  // With one worker the scheduler does next to nothing else, so all its time belongs to the calls.
  await withFleet(1, async (fleet) => {
    const [worker] = fleet.workers;
    const send = (traces) => (index) =>
      client.reportTelemetry(fleet.key, {
        ...report,
        timings: { ...report.timings, thread: index % THREADS },
        slow: [],
        traces: Array.from({ length: traces }, () => ({ ...report.traces[0], rank: Math.random() })),
      });
    rows['a heartbeat'] = await costOf(2000, () => fleet.beat(worker));
    rows['a shard'] = await costOf(400, () => fleet.turnOver(worker));
    const one = (rows["a thread's report, with one trace"] = await costOf(1000, send(1)));
    const many = await costOf(300, send(25));
    rows['a further trace'] = { 'scheduler ms': round((many['scheduler ms'] - one['scheduler ms']) / 24) };
  });

  await withFleet(WORKERS, async () => {
    const [before, startMs] = [await usage(), performance.now()];
    await sleep(10_000);
    const seconds = (performance.now() - startMs) / 1000;
    rows[`a second of holding ${WORKERS * THREADS} threads`] = await usedSince(before, seconds);
    const redisMb = (await redisInfo(redis, 'used_memory')) / 1e6;
    console.log(`Scheduler ${footprint(cluster.scheduler.child.pid).mb.toFixed(0)} MB, Redis ${round(redisMb)} MB.`);
  });
  return rows;
}

async function withFleet(workers, measure) {
  const tasks = new RedisTaskSource(redis, (await client.cluster()).id);
  const fleet = new Fleet(client, tasks, { workers, threads: THREADS });
  try {
    await repeat(workers * THREADS * SHARDS_PER_THREAD, (index) => fleet.take(fleet.workers[index % workers]));
    await measure(fleet);
  } finally {
    await Promise.all([fleet.stop(), tasks.close()]);
  }
}

/** Of one call, after a warm-up. */
async function costOf(times, call) {
  await repeat(times / 2, call);
  const before = await usage();
  await repeat(times, call);
  return usedSince(before, times);
}

async function usage() {
  return {
    'scheduler ms': cpuMs(cluster.scheduler.child.pid),
    'Redis ms': cpuMs(cluster.redis.child.pid),
    'Redis commands': await redisInfo(redis, 'total_commands_processed'),
  };
}

async function usedSince(before, units) {
  const after = await usage();
  return Object.fromEntries(Object.keys(after).map((key) => [key, round((after[key] - before[key]) / units)]));
}

function round(value) {
  return Number(value.toPrecision(2));
}
