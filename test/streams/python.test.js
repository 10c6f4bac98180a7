/** The Python client, with no PyTorch. */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { after, before, describe, test } from 'node:test';
import { createServer } from 'node:tls';
import { folder, until } from '../support/cli.js';
import { Cluster, TOKEN } from '../support/cluster.js';
import { named, readSpans } from '../support/spans.js';
import { constant, envs } from './fixtures.js';
import { passes, startLearner } from './learner.js';

test('jobs and streams on a server that the client starts', () => {
  const policies = {
    CONSTANT: constant(0),
    COUNTING: constant(0, { counts: true }),
    EXTERNAL: constant(7, { name: 'extérieur.onnx', external: 'its weights.data' }),
  };
  return passes('test/streams/client.py', policies, envs);
});

test('Ctrl-C ends a wait and spares the server, which ends with a killed learner though its fork lives', async (t) => {
  const learner = startLearner(
    [
      '-c',
      `import os, time, stepwell
os.setpgrp()
client = stepwell.Client(threads=1)
stream = client.open_stream("./slow.mjs", "random", envs=1, steps=100_000)
try:
    print("waiting")
    next(stream)
except KeyboardInterrupt:
    name = client.describe("./turns.mjs").name
if os.fork() == 0:
    os.close(1), os.close(2)
else:
    print("went on with", name)
time.sleep(300)`,
    ],
    {},
    envs,
  );
  t.after(() => process.kill(-learner.child.pid, 'SIGKILL'));
  await learner.says(/waiting/);
  process.kill(-learner.child.pid, 'SIGINT');
  await learner.says(/went on with x/);
  learner.child.kill('SIGKILL');
  // The server has the learner's standard error, which closes when all of its processes have gone.
  await until(() => learner.child.stderr.closed, 'the server to end');
});

describe('on a cluster', () => {
  let cluster;
  before(async () => (cluster = await Cluster.start({ envs, workers: 1 })));
  after(() => cluster?.stop());

  /** A learner that trains until it is stopped. */
  async function train(t, { url = cluster.url, settings = '', env = { STEPWELL_TOKEN: TOKEN } } = {}) {
    const code = `import sys, numpy, stepwell
stream = stepwell.Client(sys.argv[1]).open_stream("./closing.mjs", sys.argv[2], envs=2, steps=5, actions="greedy", ${settings})
for fragment in stream:
    assert (fragment.action[..., 0] == fragment.round).all()
    with stream.training():
        k = numpy.float32([fragment.round + 1])
    print("published", stream.publish({"k": k}), "in", stream.id)`;
    const learner = startLearner(['-c', code, url, constant(0)], env);
    t.after(() => learner.child.kill('SIGKILL'));
    learner.id = (await learner.says(/published 2 in (\S+)\n/))[1];
    return learner;
  }

  async function goesOn(learner) {
    learner.stdout = '';
    await learner.says(/(published.*\n){3}/);
  }

  test('over https with the saved token, a vanished learner frees its workers and leaves its trace', async (t) => {
    const home = folder({ token: `${TOKEN}\n` });
    const [key, cert] = [join(home, 'key.pem'), join(home, 'cert.pem')];
    const request =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
    execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'pipe' });
    const proxy = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (outer) => {
      const inner = connect(cluster.port, '127.0.0.1');
      pipeline(outer, inner, outer, () => undefined);
    }).listen(0, '127.0.0.1');
    await once(proxy, 'listening');
    t.after(() => proxy.close());

    const url = `https://127.0.0.1:${proxy.address().port}`;
    const closed = join(home, 'closed');
    const env = { STEPWELL_HOME: home, STEPWELL_TOKEN: '', SSL_CERT_FILE: cert };
    const learner = await train(t, { url, env, settings: `env_args={"mark": "${closed}"}` });
    rmSync(closed, { force: true });
    learner.child.kill('SIGKILL');
    await until(async () => (await cluster.get('cluster')).jobs.length === 0, 'the stream to end');
    await until(() => existsSync(closed), 'its environments to be closed');
    const [round] = named(readSpans(join(cluster.data, 'runs', learner.id)), 'stream.round');
    assert.deepEqual(
      round.children.map(({ name }) => name),
      ['stream.collect', 'learner.train', 'policy.publish'],
    );
  });

  test('a wrong token is refused, and a frozen scheduler is not waited for', async (t) => {
    const code = `import sys, stepwell
try:
    stepwell.Client(sys.argv[1], "wrong")
except stepwell.InputError as error:
    print(error)
stream = stepwell.Client(sys.argv[1], "${TOKEN}").open_stream("CartPole-v1", "random", envs=1, steps=1)
print("open")
input()
stepwell.stream.SILENCE_SECONDS = 0.1
next(stream)`;
    const learner = startLearner(['-c', code, cluster.url]);
    await learner.says(/token is missing or wrong.*\nopen/);
    cluster.scheduler.child.kill('SIGSTOP');
    t.after(() => cluster.scheduler.child.kill('SIGCONT'));
    learner.child.stdin.end('\n');
    await learner.says(/StepwellError: The connection to the scheduler was lost.*timed out/);
  });

  test('the learner outlasts its inference server and its worker, and is told when none comes back', async (t) => {
    const learner = await train(t);
    cluster.inference.child.kill('SIGKILL');
    await cluster.startInference();
    await goesOn(learner);

    cluster.workers.pop().child.kill('SIGKILL');
    await cluster.startWorker();
    await learner.says(/environments 0 to 1: The worker was lost/);
    await goesOn(learner);

    cluster.workers.pop().child.kill('SIGTERM');
    await learner.says(/waiting for a worker/);
    const impatient = `import sys, stepwell
stepwell.Client(sys.argv[1], "${TOKEN}").open_stream("CartPole-v1", "random", envs=1, steps=1, start_timeout="100ms")`;
    await startLearner(['-c', impatient, cluster.url]).says(/StepwellError: The stream has waited 100ms for a worker/);

    cluster.scheduler.child.kill('SIGKILL');
    assert.equal(await learner.done, 1);
    assert.match(learner.stderr, /StepwellError: The connection to the scheduler was lost/);
  });
});
