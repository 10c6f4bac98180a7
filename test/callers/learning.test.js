import assert from 'node:assert/strict';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { after, before, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { explain } from '../../dist/index.js';
import { packBundle, readBundle } from '../../dist/policy/bundle.js';
import { Weights } from '../../dist/policy/weights.js';
import { identity } from '../policy/graphs.js';
import { folder, stepwell, until } from '../support/cli.js';
import { TOKEN } from '../support/cluster.js';
import { node, randomTensor, value, writeModel } from '../support/onnx.js';
import { below, named, readSpans } from '../support/spans.js';
import { AGENT, assertRefusal, get, play, python, scaling, seen, serve } from './support.js';

let server;
before(async () => (server = await serve()));
after(() => server.stop());

const scale = (factor) => ({ scale: Float32Array.of(factor) });
const list = ({ data }) => [...data];
const traceparent = (digit, flags) => ({
  headers: { traceparent: `00-${digit.repeat(32)}-${'c'.repeat(16)}-${flags}` },
});

/** Trains for `ms` on each fragment, until the stream or its job is closed. */
async function keepTraining(stream, ms) {
  try {
    for (;;) await stream.next().then(() => stream.train(() => sleep(ms)));
  } catch (error) {
    assert.match(error.message, /ended|closed/);
  }
}

test('each step is acted on by the version that learnt from the one before, and other agents stay as they were', async () => {
  const policy = scaling(2);
  const job = await server.open({ agents: { a: AGENT, b: AGENT, c: AGENT }, policy });
  const [forA, forB] = [
    await job.learn({ policy, seats: ['a'] }),
    await job.learn({ policy, seats: ['b'], maxLag: 64 }),
  ];
  await assert.rejects(job.learn({ policy, seats: ['a'] }), /a has a learner already/);
  await assert.rejects(job.learn({ policy, seats: ['d'] }), /no agent d/);
  const all = (step) => ({ observations: { a: [1, step], b: [1, 0], c: [1, 0] }, rewards: { a: step } });

  const episode = await job.start();
  await episode.step(0, all(0));
  let asked = forA.next();
  for (let step = 1; step <= 5; step++) {
    const answer = episode.step(step, all(step));
    const { columns } = await asked;
    assert.deepEqual([columns.observation, columns.reward, columns.final_observation, columns.version].map(list), [
      [1, step - 1],
      [step],
      [1, step],
      [step - 1],
    ]);
    assert.equal(await forA.publish(scale(10 * step)), step);
    asked = forA.next();
    assert.deepEqual((await answer).actions, { a: [10 * step, 10 * step * step], b: [2, 0], c: [2, 0] });
  }
  assert.deepEqual(list((await forB.next()).columns.action), [2, 0]);
  await assert.rejects(forA.publish(scale(NaN)), /scale holds NaN/);

  // A learner that goes frees the call that waits for it, and its last version plays on.
  const held = episode.step(6, all(6));
  await asked;
  await forA.close();
  assert.deepEqual((await held).actions.a, [50, 300]);
  assert.deepEqual((await (await job.start()).step(0, all(0))).actions.a, [50, 0]);
  await job.close();
  await assert.rejects(
    keepTraining(forB, 0).then(() => forB.next()),
    /ended/,
  );
  await forB.close();
});

test('an episode outlives the learner that it began with, whose last version is then retired', async () => {
  const policy = scaling(2);
  const job = await server.open({ policy });
  const bundle = await buffer(packBundle(await readBundle(policy)));
  const isServed = async (factor) => {
    const { hash } = Weights.of(bundle).with([
      { name: 'scale', dtype: 'float32', shape: [1], data: scale(factor).scale },
    ]);
    const response = await fetch(`${server.url}/v1/policies/${hash}/bundle`, {
      headers: { authorization: `Bearer ${TOKEN}` },
    });
    await response.arrayBuffer();
    return response.ok;
  };
  const first = await job.learn({ policy, maxLag: 64 });
  await first.publish(scale(4));
  const old = await job.start();
  await old.step(0, seen(0));
  await first.close();

  // As a restart from a checkpoint does, it passes through the weights that the first ended with.
  const second = await job.learn({ policy, maxLag: 64 });
  for (const factor of [4, 5]) await second.publish(scale(factor));
  assert.deepEqual((await old.step(1, seen(1))).actions, { a: [4, 0] });
  assert.deepEqual((await play(await job.start(), 2))[1], [5, 5]);
  assert.equal(await isServed(4), true);
  await old.end({ ...seen(2), terminated: true });
  await until(async () => !(await isServed(4)), 'the version to be retired');
  assert.equal(await isServed(5), true);
  await second.close();
  assert.equal((await job.close()).summary.status, 'completed');
});

test('with turns, what a waiting agent earns comes in a row that is not valid', async () => {
  const policy = scaling(2);
  const job = await server.open({ agents: { a: AGENT, b: AGENT }, policy });
  const stream = await job.learn({ policy, seats: ['a'], maxLag: 64 });
  const episode = await job.start();
  await episode.step(0, { observations: { a: [1, 1] } });
  await episode.step(1, { observations: { b: [2, 2] }, rewards: {} });
  await episode.step(2, { observations: { a: [3, 3] }, rewards: { a: 5 } });
  await episode.step(3, { observations: { b: [4, 4] }, rewards: {} });
  await episode.end({ rewards: { a: -10 }, terminated: true });
  const rows = [];
  while (rows.length < 4) {
    const { valid, reward, terminated } = (await stream.next()).columns;
    rows.push([valid, reward, terminated].flatMap(list).join());
  }
  assert.deepEqual(rows, ['1,0,0', '0,5,0', '1,0,0', '0,-10,1']);
  await stream.close();
  await job.close();
});

test('a fragment has a column for each simulator that is ready, and waits for no other', async () => {
  const job = await server.open();
  const stream = await job.learn({ policy: scaling(3), envs: 8, steps: 2, maxLag: 1 });
  const episodes = [await job.start(), await job.start(), await job.start()];
  await episodes[0].step(0, seen(0));
  await Promise.all(episodes.slice(1).map((episode) => play(episode, 2)));
  const columns = [];
  while (columns.length < 2) {
    const { episode, action, terminated, final_index: finals } = (await stream.next()).columns;
    const [steps, width] = episode.shape;
    assert.equal(steps, 2);
    for (let env = 0; env < width; env++) {
      const last = width + env;
      columns.push([
        episode.data[env],
        ...action.data.slice(2 * last, 2 * last + 2),
        terminated.data[last],
        finals.data[env] - last,
      ]);
    }
  }
  assert.deepEqual(columns.sort(), [
    [1, 3, 3, 1, 0],
    [2, 3, 6, 1, 0],
  ]);
  await stream.close();
  await job.close();
});

test('after a crowd has left, a lone simulator goes on filling one fragment', async () => {
  const job = await server.open();
  const stream = await job.learn({ policy: scaling(2), steps: 4, maxLag: 8 });
  const crowd = [await job.start(), await job.start(), await job.start()];
  for (const episode of crowd) await episode.step(0, seen(0));
  for (const episode of crowd) await episode.end({ ...seen(1), terminated: true });
  for (let round = 0; round < 9; round++) await play(await job.start(), 1);
  assert.deepEqual(list((await stream.next()).columns.episode), [2, 3, 4, 5]);
  await stream.close();
  await job.close();
});

test("a caller's trace holds its call, the training step that it waited for, and the forward pass", async () => {
  const job = await server.open();
  const stream = await job.learn({ policy: scaling(2) });
  const episode = await job.start();
  await episode.step(0, seen(0), traceparent('a', '00'));
  const answer = episode.step(1, seen(1), traceparent('b', '01'));
  assert.equal((await stream.next()).traceparent, traceparent('b', '01').headers.traceparent);
  await stream.train(() => sleep(20));
  await stream.publish(scale(3));
  const training = keepTraining(stream, 0);
  await answer;
  await sleep(30);
  await episode.step(2, seen(2), { headers: { traceparent: 'not one' } });
  await episode.end({ ...seen(3), terminated: true });
  const { out } = await job.close();
  await training.finally(() => stream.close());

  const steps = named(readSpans(out), 'rollout.step');
  const [step, ...others] = steps.filter(({ traceId }) => traceId === 'b'.repeat(32));
  assert.deepEqual([step.parentSpanId, step.attributes['stepwell.step'], others], ['c'.repeat(16), 1, []]);
  assert.ok(below(step, 'simulator.call', 'learner.wait', 'learner.train').ms >= 15);
  assert.ok(below(step, 'simulator.call', 'learner.wait', 'policy.publish'));
  assert.ok(below(step, 'simulator.call', 'inference.request', 'inference.forward'));
  assert.ok(below(step, 'simulator.step').ms >= 25);
  assert.match(
    (await stepwell(['trace', out, 'bbbb'])).stdout,
    /simulator\.call[^]*learner\.train[^]*inference\.forward/,
  );
  // Step 0 was not sampled, but is the second's baseline.
  assert.equal(steps.find(({ attributes }) => attributes['stepwell.step'] === 0).traceId, 'a'.repeat(32));
});

test('explain tells a slow simulator from a slow forward pass from a slow training step', async () => {
  const layers = Array.from({ length: 12 }, (_, layer) => node('MatMul', [`h${layer}`, 'square'], `h${layer + 1}`));
  const heavy = writeModel(join(folder(), 'heavy.onnx'), {
    inputs: [value('obs', [1, 2])],
    outputs: [value('action', [1, 2])],
    nodes: [
      node('ReduceSum', ['obs'], 'sum'),
      node('Add', ['sum', 'square'], 'h0'),
      ...layers,
      node('ReduceMax', ['h12'], 'most'),
      node('Add', ['most', 'obs'], 'action'),
    ],
    initializers: [randomTensor('square', [400, 400], 1, 0.05)],
  });
  const limitOf = async ({ policy = scaling(2), simulatorMs = 0, trainMs = 0 }) => {
    const job = await server.open({ policy });
    const stream = await job.learn({ policy });
    const training = keepTraining(stream, trainMs);
    const episode = await job.start();
    await episode.step(0, seen(0));
    // The run is timed from its first step, and a short one is given no limit.
    const untilMs = performance.now() + 1500;
    let step = 1;
    for (; step < 12 || performance.now() < untilMs; step++) {
      if (simulatorMs > 0) await sleep(simulatorMs);
      assert.equal((await episode.step(step, seen(step))).status, 200);
    }
    await episode.end({ ...seen(step), terminated: true });
    const { out } = await job.close();
    await training.finally(() => stream.close());
    return (await explain(out)).limit.stage;
  };
  assert.equal(await limitOf({ simulatorMs: 120 }), 'simulator.step');
  assert.equal(await limitOf({ policy: heavy }), 'inference.forward');
  assert.equal(await limitOf({ trainMs: 120 }), 'learner.train');
});

const SURVIVOR = `
import sys
import numpy as np
from stepwell.simulator import EpisodeLostError, RefusedError, Simulator

with Simulator(sys.argv[1]) as stepwell:
    with stepwell.episode() as episode:
        try:
            episode.step({"a": np.array([0, np.nan])})
        except RefusedError as error:
            print(error)
        print("before", episode.step({"a": np.ones(2, np.float32)}), flush=True)
        input()
        try:
            episode.step({"a": [1, 1]}, {"a": np.float32(1)})
        except EpisodeLostError as error:
            print(error)
    with stepwell.episode() as episode:
        print("after", episode.step({"a": [1, 1]}))
        episode.end({"a": [2, 2]}, {"a": 5}, truncated=True)
`;

test('when a worker dies its callers are told to start anew, its episodes are marked, and learning goes on', async (t) => {
  const job = await server.open({ record: true });
  const stream = await job.learn({ policy: scaling(2) });
  await stream.publish(scale(7));
  const simulator = python(t, ['-c', SURVIVOR, job.url]);
  await simulator.said('before');
  process.kill(server.descendants().find(({ command }) => command.includes('stepwell-pool')).pid, 'SIGKILL');
  simulator.child.stdin.end('\n');
  const [refusal, before, lost, after] = (await simulator.done).split('\n');
  assert.match(refusal, /observations\.a\[1\] is .NaN./);
  assert.deepEqual([before, after], ["before {'a': [7, 7]}", "after {'a': [7, 7]}"]);
  assert.match(lost, /Episode 0 .* lost.* Start a new episode/);
  assertRefusal(await get(`${job.url}/address?episode=0`), 410, /lost with its worker/);
  const fragment = await stream.next();
  assert.deepEqual(
    [fragment.lost.length, list(fragment.columns.reward), list(fragment.columns.version)],
    [1, [5], [1]],
  );

  // They are written while the job runs, not only at its end.
  await until(async () => (await get(`${server.url}/v1/jobs/${job.id}`)).episodes.done === 2, 'both episodes');
  await stream.close();
  const { episodes } = await job.close();
  assert.deepEqual(
    episodes.map(({ episode, status }) => [episode, status]),
    [
      [0, 'failed'],
      [100_000, 'ok'],
    ],
  );
  assert.match(episodes[0].error, /worker was lost/);
});

test('a learner whose file is silent on masks fails its episodes, and the simulation goes on', async () => {
  const agents = { a: { observationSpace: AGENT.observationSpace, actionSpace: { type: 'discrete', n: 2 } } };
  const job = await server.open({ agents, policy: 'random' });
  const stream = await job.learn({ policy: writeModel(join(folder(), 'silent.onnx'), identity([2])) });
  const body = { observations: { a: [5, 2] }, infos: { a: { action_mask: [0, 1] } } };
  assertRefusal(await (await job.start()).step(0, body), 410, /masks: apply.*masks: ignore/s);
  await stream.close();
  const policy = writeModel(join(folder(), 'told.onnx'), identity([2]), { sidecar: 'masks: apply' });
  const next = await until(() => job.learn({ policy }).catch(() => undefined), 'the seat to be free');
  assert.deepEqual((await (await job.start()).step(0, body)).actions, { a: 1 });
  await next.close();
  await job.close();
});
