/** Runs the compose files' services against a real Redis and a real Jaeger. Each test builds on the one before. */
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { Network } from '../faults/network.js';
import { STEPWELL } from '../faults/service.js';
import { CARTPOLE_POLICY, folder, until } from '../support/cli.js';
import { readmeBlocks } from '../support/readme.js';
import { below, named, spansOf } from '../support/spans.js';
import { composeConfig } from './compose/config.js';
import { Engine, run } from './compose/engine.js';

const JOB = ['--env', './stall.ts', '--episodes', '100', '--json'];

let network, engine, remote, token, slowStep;
before(async () => {
  network = new Network();
  engine = new Engine(network);
  remote = new Engine(network, 1);
  await engine.up(composeConfig(['docker-compose.yml']));
  token = (await engine.exec('scheduler', ['cat', '/secrets/token'])).trim();
});
after(() => Promise.all([engine?.down(), remote?.down()]).finally(() => network?.close()));

/** Runs a command on the machine that runs the containers. */
const onHost = (command, env) =>
  run([...network.on('hub'), ...command], { cwd: folder(), env: { ...process.env, STEPWELL_HOME: folder(), ...env } });

/** The spans of the traces that Jaeger's API gives, once `complete` accepts them. */
function jaeger(path, complete = () => true) {
  return until(async () => {
    const reply = await onHost(['wget', '--no-proxy', '-qO-', `http://127.0.0.1:16686/api/${path}`]).catch(() => '');
    if (!reply) return undefined;
    // Jaeger leaves out lists that are empty.
    const { data, result } = JSON.parse(reply, (_, value) => (value?.spanId ? { attributes: [], ...value } : value));
    const found = result ? spansOf([result]) : data;
    return found?.length > 0 && complete(found) && found;
  }, `Jaeger to answer ${path}`);
}

/** The ids of the traces that a search by tags finds, as the UI makes it. */
async function search(service, tags) {
  const traces = await jaeger(`traces?${new URLSearchParams({ service, tags: JSON.stringify(tags), limit: 100 })}`);
  return traces.map(({ traceID }) => traceID);
}

async function findSlowStep(jobId) {
  const tags = {
    'stepwell.job.id': jobId,
    'stepwell.blame': 'env.step',
    'stepwell.episode': '42',
    'stepwell.step': '7',
  };
  const [traceId] = await search('stepwell-worker', tags);
  const [step] = named(await jaeger(`v3/traces/${traceId}`, (spans) => spans.length >= 5), 'rollout.step');
  // Its length is not checked: a step that sleeps is not charged for the time in which its thread was held up.
  assert.ok(below(step, 'env.step'));
  return step;
}

test("the README's commands lead to a slow step in Jaeger, with its forward pass and its batch", async () => {
  const [script] = readmeBlocks('A cluster, to a slow step in Jaeger');
  const [up, ...execs] = script.trim().split(/\ndocker compose exec scheduler /);
  assert.equal(up, 'docker compose up --detach --wait');
  const printed = await engine.exec('scheduler', ['sh', '-ec', execs.join('\n')]);
  const { id } = JSON.parse(await engine.exec('scheduler', ['cat', 'first/run.json']));
  slowStep = await findSlowStep(id);
  assert.match(printed, /http:\/\/localhost:16686\/trace\/[0-9a-f]{32}/);
  const { attributes, resource } = below(slowStep, 'inference.request', 'inference.forward');
  assert.equal(resource['service.name'], 'stepwell-inference');
  const sharing = await search('stepwell-inference', { 'stepwell.batch.id': attributes['stepwell.batch.id'] });
  assert.ok(sharing.includes(slowStep.traceId));
});

test("the step links to the job's trace, from submit through the queue to a shard", async () => {
  const spans = await jaeger(`v3/traces/${slowStep.links[0].traceId}`, (found) => named(found, 'job').length > 0);
  const [job] = named(spans, 'job');
  assert.equal(job.attributes['stepwell.job.id'], slowStep.attributes['stepwell.job.id']);
  assert.ok(below(job, 'job.submit', 'policy.load'));
  for (const name of ['shard.queue', 'shard.run', 'shard.write']) assert.ok(below(job, 'shard', name), name);
  assert.match(await engine.exec('redis', ['redis-cli', 'info', 'commandstats']), /cmdstat_evalsha/);
});

test('Redis keeps an append-only file and evicts nothing', async () => {
  const get = (name) => engine.exec('redis', ['redis-cli', 'config', 'get', name]);
  assert.match(await get('appendonly'), /^yes$/m);
  assert.match(await get('maxmemory-policy'), /^noeviction$/m);
});

test('the published scheduler needs the generated token', async () => {
  assert.ok(token.length >= 32);
  await assert.rejects(onHost([...STEPWELL, 'status'], { STEPWELL_TOKEN: '' }), /token is missing or wrong/);
  const { workers, servers } = JSON.parse(await onHost([...STEPWELL, 'status', '--json'], { STEPWELL_TOKEN: token }));
  assert.deepEqual([workers.length, servers.length], [1, 1]);
});

test('services stop cleanly, and traces, jobs and the token outlive their containers', async () => {
  for (const name of ['worker', 'inference', 'scheduler', 'jaeger', 'redis']) assert.equal(await engine.stop(name), 0);
  const config = composeConfig(['docker-compose.yml', 'docker-compose.open.yml'], openVariables());
  await engine.up(config);
  const jobId = slowStep.attributes['stepwell.job.id'];
  assert.equal((await findSlowStep(jobId)).traceId, slowStep.traceId);
  assert.match(await onHost([...STEPWELL, 'jobs'], { STEPWELL_TOKEN: token }), new RegExp(`${jobId}.*completed`));
});

test('an opened Redis needs its password', async () => {
  assert.match(await onHost(['redis-cli', '-h', network.hubAddress(1), 'ping']), /NOAUTH/);
});

test('a worker on another machine runs a job, and its slow step reaches Jaeger', async () => {
  await engine.stop('worker');
  await remote.up(composeConfig(['docker-compose.worker.yml'], { ...openVariables(), STEPWELL_TOKEN: token }));
  const submit = [...STEPWELL, 'submit', '--policy', CARTPOLE_POLICY, ...JOB];
  const { status, id } = JSON.parse(await onHost(submit, { STEPWELL_TOKEN: token }));
  assert.equal(status, 'completed');
  assert.ok(below(await findSlowStep(id), 'inference.request', 'inference.forward'));
});

function openVariables() {
  network.add('worker1', 1);
  return { STEPWELL_ADDRESS: network.hubAddress(1), STEPWELL_REDIS_PASSWORD: 'test-password' };
}
