/** Placement on a cluster, for jobs and streams. */
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { explain, openStream } from '../../dist/index.js';
import { constant, envs } from '../streams/fixtures.js';
import { CARTPOLE_POLICY, folder, until } from '../support/cli.js';
import { Cluster, TOKEN } from '../support/cluster.js';
import { mlp, writeModel } from '../support/onnx.js';

let cluster;
before(async () => (cluster = await Cluster.start({ envs, workers: 1 })));
after(() => cluster?.stop());

test('a model stays loaded from one job to the next', async () => {
  const policy = writeModel(join(folder(), 'fresh.onnx'), mlp({ sizes: [4, 8, 2], seed: 5 }));
  const partsOfLoad = async () => {
    const { out, summary } = await cluster.submit(`--env CartPole-v1 --policy ${policy} --episodes 5`);
    assert.equal(summary.inference, 'local');
    return (await explain(out)).loads[0].parts.map(({ name }) => name);
  };
  assert.ok((await partsOfLoad()).includes('create'));
  assert.deepEqual(await partsOfLoad(), []);
});

for (const inference of ['local', 'shared']) {
  test(`with ${inference} passes, a stream acts on each version that is published`, async (t) => {
    const job = { env: './three.mjs', policy: constant(0), actions: 'greedy', envs: 4, steps: 3, inference };
    const stream = await openStream(job, { scheduler: cluster.url, token: TOKEN });
    t.after(() => stream.close());
    for (let version = 0; version < 6; version++) {
      const { columns } = await stream.next();
      assert.deepEqual([...new Set(columns.action.data)], [version]);
      await stream.publish(constant(version + 1));
    }
    const [{ id }] = (await cluster.get('cluster')).jobs;
    assert.equal((await cluster.get(`jobs/${id}/files/run.json`)).inference, inference);
  });
}

test('a thread deletes the versions that it no longer plays', async (t) => {
  const tmp = folder();
  const own = await Cluster.start({ envs, workers: 0 });
  t.after(() => own.stop());
  own.env.TMPDIR = tmp;
  await own.startWorker();
  const job = { env: './three.mjs', policy: constant(0), actions: 'greedy', envs: 1, steps: 1 };
  const stream = await openStream(job, { scheduler: own.url, token: TOKEN });
  t.after(() => stream.close());
  for (let version = 1; version <= 20; version++) await stream.publish(constant(version));
  const held = () => readdirSync(tmp, { recursive: true }).filter((path) => /\/[0-9a-f]{64}$/.test(path));
  await until(() => held().length === 1, 'all but the last version to be deleted');
});

test('with no server a small model plays, and a large one waits for one', async () => {
  cluster.inference.child.kill('SIGTERM');
  await cluster.inference.done;
  await until(async () => (await cluster.get('cluster')).servers.length === 0, 'the server to leave');
  const small = await cluster.submit(`--env CartPole-v1 --policy ${CARTPOLE_POLICY} --episodes 5`);
  assert.deepEqual([small.summary.inference, small.summary.policies[0].meanReturn], ['local', 500]);

  const policy = writeModel(join(folder(), 'large.onnx'), mlp({ sizes: [4, 3000, 3000, 2] }));
  const large = cluster.submit(`--env CartPole-v1 --policy ${policy} --episodes 2`);
  const waiting = async () => (await cluster.get('cluster')).jobs[0]?.waitingFor === 'an inference server';
  await until(waiting, 'the job to wait');
  await cluster.startInference();
  assert.equal((await large).summary.inference, 'shared');
});
