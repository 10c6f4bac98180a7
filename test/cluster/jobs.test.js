import assert from 'node:assert/strict';
import { readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { submit } from '../../dist/index.js';
import { assertRefused, CARTPOLE_POLICY, folder, runJob, start, stepwell } from '../support/cli.js';
import { Cluster, logged, TOKEN } from '../support/cluster.js';
import { counter } from '../support/modules.js';
import { mlp, writeModel } from '../support/onnx.js';
import { below, named, readSpans } from '../support/spans.js';

const arrivals = folder();
/** No worker gets anywhere in the first 200 episodes until another has begun on them. */
const envs = folder({
  'waits.mjs': counter({
    async: true,
    length: '12',
    top: "import { readdirSync, writeFileSync } from 'node:fs'; import { setTimeout } from 'node:timers/promises';",
    onReset: `if (seed < 200) writeFileSync('${arrivals}/' + process.pid, '');`,
    onStep: `do await setTimeout(3); while (seed < 200 && step === 0 && readdirSync('${arrivals}').length < 2);`,
  }),
});
let cluster;
before(async () => (cluster = await Cluster.start({ envs })));
after(() => cluster?.stop());

test('the library submits the shipped policy, which scores 500', async () => {
  const job = { env: 'CartPole-v1', policy: CARTPOLE_POLICY, episodes: 100 };
  const summary = await submit(job, { scheduler: cluster.url, token: TOKEN, out: join(folder(), 'run') });
  assert.deepEqual(
    [summary.status, summary.policies[0].episodes, summary.policies[0].meanReturn],
    ['completed', 100, 500],
  );
});

for (const actions of ['greedy', 'sample']) {
  test(`${actions} episodes are the same on 1 thread, 4 threads and the cluster`, async () => {
    const policy = writeModel(join(folder(), 'p.onnx'), mlp({ sizes: [4, 64, 64, 2], seed: 3 }), { external: true });
    const job = [
      '--env',
      'CartPole-v1',
      '--policy',
      policy,
      '--policy',
      'random',
      '--episodes',
      '3000',
      '--actions',
      actions,
    ];
    const one = await runJob([...job, '--threads', '1', '--num-envs', '37']);
    assert.ok(new Set(one.episodes.slice(0, 3000).map(({ length }) => length)).size > 2);
    for (const other of [await runJob([...job, '--threads', '4']), await cluster.submit(job)]) {
      assert.equal(other.lines, one.lines);
      assert.deepEqual(other.summary.policies, one.summary.policies);
    }
  });
}

test('one batch serves two workers', async () => {
  // Wide enough that requests gather while a pass runs.
  const policy = writeModel(join(folder(), 'wide.onnx'), mlp({ sizes: [4, 2048, 2048, 2] }));
  const job = '--env ./waits.mjs --episodes 200 --num-envs 64 --trace all';
  const { out, summary } = await cluster.submit([...job.split(' '), '--policy', policy]);
  const steps = named(readSpans(out), 'rollout.step');
  const workersByBatch = new Map();
  for (const step of steps) {
    const id = below(step, 'inference.request', 'inference.forward').attributes['stepwell.batch.id'];
    workersByBatch.set(id, (workersByBatch.get(id) ?? new Set()).add(step.attributes['stepwell.worker.id']));
  }
  assert.equal(steps.length, summary.steps);
  assert.ok([...workersByBatch.values()].some((workers) => workers.size === 2));
});

test('a job that cannot run is refused, and leaves no folder', async () => {
  const refused = (env) =>
    stepwell(`submit --scheduler ${cluster.url} --env ${env} --policy random --episodes 3 --out out`, {
      env: cluster.env,
    });
  const outside = join(folder({ 'outside.mjs': counter() }), 'outside.mjs');
  for (const [env, pattern] of [
    ['Cartpole', /CartPole-v1/],
    [outside, /--envs/],
  ]) {
    const result = await refused(env);
    assertRefused(result, pattern);
    assert.throws(() => statSync(join(result.cwd, 'out')), /ENOENT/);
  }
});

test('every port needs the token, and listens on loopback alone', async () => {
  assert.equal((await fetch(`${cluster.url}/v1/cluster`)).status, 401);
  const job = `--scheduler ${cluster.url} --env CartPole-v1 --policy random --episodes 1`;
  assertRefused(await stepwell(`submit ${job}`, { env: { STEPWELL_TOKEN: 'wrong' } }), /STEPWELL_TOKEN/);

  const inferencePort = Number((await cluster.get('cluster')).servers[0].split(':')[1]);
  const listening = readFileSync('/proc/net/tcp', 'utf8') + readFileSync('/proc/net/tcp6', 'utf8');
  for (const port of [cluster.port, inferencePort]) {
    const hex = port.toString(16).toUpperCase().padStart(4, '0');
    const addresses = [...listening.matchAll(new RegExp(`(\\w+):${hex} \\w+:0000 0A`, 'g'))].map((found) => found[1]);
    assert.deepEqual(addresses, ['0100007F']);
  }
  const stranger = connect(inferencePort, '127.0.0.1')
    .on('error', () => {})
    .resume();
  stranger.write('GET / HTTP/1.1\r\n\r\n');
  await new Promise((resolve) => stranger.on('close', resolve));
});

test('another version of the API is named on both sides', async (t) => {
  const reply = await fetch(`${cluster.url}/v2/jobs`, { headers: { authorization: `Bearer ${TOKEN}` } });
  assert.match((await reply.json()).error.message, /speaks version 1/);
  const later = createServer((_, response) => response.writeHead(404, { 'stepwell-api': '2' }).end()).listen(
    0,
    '127.0.0.1',
  );
  t.after(() => later.close());
  await once(later, 'listening');
  const job = '--env CartPole-v1 --policy random --episodes 1';
  assertRefused(await stepwell(`submit --scheduler http://127.0.0.1:${later.address().port} ${job}`), /API version 2/);
});

for (const withRedis of [false, true]) {
  test(`serve ${withRedis ? 'on' : 'without'} Redis generates a token, which submit finds, and stops on SIGTERM`, async () => {
    const env = { STEPWELL_HOME: join(folder(), 'home'), STEPWELL_TOKEN: '' };
    const serve = start(['serve', '--port', '0', ...(withRedis ? ['--redis', cluster.redis.url] : [])], { env });
    try {
      const { url, tokenFrom } = await logged(serve, 'Scheduler listening');
      assert.equal(statSync(tokenFrom).mode & 0o777, 0o600);
      assert.ok(!serve.stderr.includes(readFileSync(tokenFrom, 'utf8').trim()));
      const job = ['--env', 'CartPole-v1', '--policy', CARTPOLE_POLICY, '--episodes', '10'];
      const { summary } = await runJob(job, { verb: ['submit', '--scheduler', url], env });
      assert.equal(summary.policies[0].meanReturn, 500);
    } finally {
      serve.child.kill('SIGTERM');
    }
    assert.equal((await serve.done).code, 0, serve.stderr);
  });
}
