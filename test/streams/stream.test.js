import assert from 'node:assert/strict';
import { copyFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { openStream } from '../../dist/index.js';
import { folder, stepwell, until } from '../support/cli.js';
import { Cluster, TOKEN } from '../support/cluster.js';
import { mlp, writeModel } from '../support/onnx.js';
import { named, readSpans } from '../support/spans.js';
import { constant, envs } from './fixtures.js';

let cluster;
before(async () => (cluster = await Cluster.start({ envs })));
after(() => cluster?.stop());

async function open(t, job) {
  const stream = await openStream(
    { policy: constant(0), actions: 'greedy', ...job },
    { scheduler: cluster.url, token: TOKEN },
  );
  t.after(() => stream.close());
  return stream;
}

/** One environment's first value of a column, at each step. */
function along({ shape: [steps, count], data }, env) {
  return Array.from({ length: steps }, (_, step) => data[(step * count + env) * (data.length / steps / count)]);
}

/** The first value of each final observation of one environment, by the step that it follows. */
function finals({ final_index: index, final_observation: observations, reward }, env) {
  const entries = [...index.data].map((row, at) => [row, observations.data[at * 4]]);
  return Object.fromEntries(
    entries.flatMap(([row, first]) =>
      row % reward.shape[1] === env ? [[Math.floor(row / reward.shape[1]), first]] : [],
    ),
  );
}

test('each environment keeps its instance, as in a vector environment', async (t) => {
  const { reward } = (await (await open(t, { env: './levels.mjs', envs: 3, steps: 6 })).next()).columns;
  for (let env = 0; env < 3; env++) assert.deepEqual(along(reward, env), [1, 1, 2, 2, 3, 3]);
});

test('episodes go on between fragments, which keep final observations and the state at their start', async (t) => {
  const stream = await open(t, { env: './three.mjs', policy: constant(0, { counts: true }), envs: 5, steps: 4 });
  const [first, second] = [(await stream.next()).columns, (await stream.next()).columns];
  assert.deepEqual(first.observation.shape, [4, 5, 4]);
  for (let env = 0; env < 5; env++) {
    assert.deepEqual(
      [along(first.observation, env), along(second.observation, env)],
      [
        [0, 1, 2, 0],
        [1, 2, 0, 1],
      ],
    );
    assert.deepEqual(
      [along(first.terminated, env), along(second.terminated, env)],
      [
        [0, 0, 1, 0],
        [0, 1, 0, 0],
      ],
    );
    assert.deepEqual(
      [finals(first, env), finals(second, env)],
      [
        { 2: 3, 3: 1 },
        { 1: 3, 3: 2 },
      ],
    );
    assert.deepEqual([first['state.h'].data[env], second['state.h'].data[env]], [0, 1]);
  }
  assert.deepEqual(
    [[...second.episode_return.data], [...second.episode_length.data]],
    [Array(5).fill(3), Array(5).fill(3)],
  );
  assert.equal(new Set([...first.episode.data, ...second.episode.data]).size, 15);
});

test('a time limit is not taken for an ending', async (t) => {
  const returns = async (job) => {
    const { columns } = await (await open(t, { envs: 1, steps: 3, ...job })).next();
    assert.deepEqual([...columns.final_index.data], [2]);
    let next = columns.terminated.data[2] ? 0 : 20;
    return [2, 1, 0]
      .map((step) => (next = columns.reward.data[step] + 0.9 * next))
      .reverse()
      .map((sum) => +sum.toFixed(2));
  };
  assert.deepEqual(await returns({ env: './three.mjs' }), [2.71, 1.9, 1]);
  assert.deepEqual(await returns({ env: './slow.mjs', maxSteps: 3 }), [17.29, 18.1, 19]);
  assert.deepEqual(await returns({ env: './slow.mjs' }), [17.29, 18.1, 19]);
});

for (const maxLag of [0, 2]) {
  test(`with a lag of ${maxLag}, every row's action is its version's, and no version is too old`, async (t) => {
    const stream = await open(t, { env: './slow.mjs', envs: 6, steps: 3, maxLag });
    for (let k = 1; k <= 50; k++) {
      const { action, version } = (await stream.next()).columns;
      assert.deepEqual([...action.data], [...version.data]);
      assert.ok(Math.min(...version.data) >= k - 1 - maxLag && Math.max(...version.data) < k);
      assert.equal(await stream.publish(k % 10 ? { k: new Float32Array([k]) } : constant(k)), k);
    }
    const { steps } = await cluster.get(`jobs/${stream.id}`);
    assert.ok(steps <= 6 * 3 * (50 + maxLag), `${steps} steps were taken`);
  });
}

test('a publish that cannot be mapped is refused, and changes nothing', async (t) => {
  const stream = await open(t, { env: './three.mjs', policy: constant(7), envs: 2, steps: 1 });
  await assert.rejects(stream.publish({ k: new Float32Array([1]), bias: new Float32Array(1) }), /no parameter bias/);
  await assert.rejects(
    stream.publish({ k: new Float32Array(2) }),
    /k is float32\[2\], but the graph's is float32\[1\]/,
  );
  await assert.rejects(stream.publish({ k: new Float32Array([NaN]) }), /k holds NaN/);
  await assert.rejects(
    stream.publish(writeModel(join(folder(), 'other.onnx'), mlp({ sizes: [4, 3] }))),
    /differ from those/,
  );
  const { action, version } = (await stream.next()).columns;
  assert.deepEqual(
    [[...action.data], [...version.data]],
    [
      [7, 7],
      [0, 0],
    ],
  );
});

test('a failed step is left out, the row before it is truncated, and the learner is told', async (t) => {
  const { columns, failures } = await (await open(t, { env: './flaky.mjs', envs: 1, steps: 5 })).next();
  assert.deepEqual(
    [along(columns.valid, 0), along(columns.truncated, 0)],
    [
      [1, 1, 0, 1, 1],
      [0, 1, 0, 0, 0],
    ],
  );
  assert.deepEqual(finals(columns, 0), { 1: 2, 4: 2 });
  assert.match(failures[0].message, /step 2 with seed 0: .*slipped/);
});

test('failures past those that are listed are counted', async (t) => {
  const { failures } = await (await open(t, { env: './doomed.mjs', envs: 1, steps: 40 })).next();
  assert.deepEqual([failures.length, failures.at(-1).message], [17, '4 more episodes failed.']);
});

test('a random policy fills fragments, and has nothing to publish', async (t) => {
  const stream = await open(t, { env: 'CartPole-v1', policy: 'random', envs: 8, steps: 8 });
  await assert.rejects(stream.publish(constant(1)), /no weights to replace/);
  assert.deepEqual(new Set((await stream.next()).columns.action.data), new Set([0, 1]));
});

test("only the learner's seats enter its data, with the rewards of their own moves", async (t) => {
  const { seats } = await (await open(t, { env: './turns.mjs', envs: 1, steps: 5, seats: ['o'] })).next();
  assert.deepEqual(Object.keys(seats), ['o']);
  const columns = ['valid', 'reward', 'terminated'].map((name) => along(seats.o[name], 0));
  assert.deepEqual(columns, [
    [0, 1, 0, 1, 0],
    [0, 0, 0, -1, 0],
    [0, 0, 0, 1, 0],
  ]);
  assert.deepEqual(along(seats.o.first, 0), [0, 1, 0, 0, 0]);
  assert.deepEqual(finals(seats.o, 0), { 3: 5 });
});

test('an opponent that began as the learner stays frozen, and is in no fragment', async (t) => {
  const job = { env: './duel.mjs', policy: constant(100), envs: 2, steps: 1 };
  const stream = await open(t, { ...job, opponents: { x: job.policy } });
  copyFileSync(constant(-1), job.policy);
  for (let k = 1; k <= 3; k++) {
    await stream.publish({ k: new Float32Array([k]) });
    const { seats } = await stream.next();
    assert.deepEqual([Object.keys(seats), ...seats.o.action.data, ...seats.o.reward.data], [['o'], k, k, 100, 100]);
  }
  await assert.rejects(open(t, { ...job, opponents: { x: 'random' }, seats: ['x'] }), /An opponent plays x/);
});

test('`jobs` gives a stream no total of episodes', async (t) => {
  const { id } = await open(t, { env: './three.mjs', envs: 1, steps: 1 });
  const { stdout } = await stepwell(`jobs --scheduler ${cluster.url}`, { env: cluster.env });
  assert.match(stdout, new RegExp(`^${id} .* -$`, 'm'));
});

test('a stream that cannot run says why instead of waiting', async (t) => {
  await assert.rejects(open(t, { env: './turns.mjs', envs: 1, steps: 1, seats: ['0'] }), /no agent 0/);
  await assert.rejects(open(t, { env: './three.mjs', envs: 1e6, steps: 1e3 }), /limit is 512/);
  await assert.rejects(
    open(t, { env: './broken.mjs', envs: 2, steps: 2 }).then((stream) => stream.next()),
    /no level/,
  );
  await assert.rejects(
    openStream({ env: 'x', policy: constant(0), envs: 1, steps: 1 }, { scheduler: cluster.url, token: 'no' }),
    /token/,
  );
});

test('an evaluation runs while a stream holds every thread, and a lost worker costs only its episodes', async (t) => {
  const stream = await open(t, { env: './slow.mjs', envs: 4, steps: 2, maxLag: 1 });
  await stream.train(() => stream.next());
  assert.equal((await cluster.submit('--env CartPole-v1 --policy random --episodes 100')).episodes.length, 100);
  await stream.publish({ k: new Float32Array([1]) });
  await cluster.startWorker();
  for (const worker of cluster.workers.splice(0, 2)) worker.child.kill('SIGKILL');
  const { columns, lost } = await until(
    () => stream.next().then((fragment) => fragment.lost.length > 0 && fragment),
    'the loss',
  );
  assert.deepEqual(
    [columns.valid.data.every(Boolean), columns.step.data[lost[0].firstEnv], columns.action.data[lost[0].firstEnv]],
    [true, 0, 1],
  );

  await stream.close();
  await until(async () => (await cluster.get('cluster')).jobs.length === 0, 'the stream to end');
  const rounds = named(readSpans(join(cluster.data, 'runs', stream.id)), 'stream.round');
  assert.deepEqual(
    rounds.find(({ attributes }) => attributes['stepwell.round'] === 0).children.map(({ name }) => name),
    ['stream.collect', 'learner.train', 'policy.publish'],
  );
  await until(() => !readdirSync(join(cluster.data, 'policies')).some((name) => name.startsWith('.')), 'drafts to go');
});

test('with no scheduler, the stream starts a server of its own', async () => {
  const stream = await openStream({
    env: join(envs, 'three.mjs'),
    policy: constant(3),
    actions: 'greedy',
    envs: 2,
    steps: 2,
  });
  try {
    assert.deepEqual([...(await stream.next()).columns.action.data], [3, 3, 3, 3]);
  } finally {
    await stream.close();
  }
});
