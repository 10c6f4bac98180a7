import assert from 'node:assert/strict';
import { readdirSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { graph, mlp, node, randomTensor, tensor, value } from '../support/onnx.js';
import { ask, noise, until, workbench } from './harness.js';
import { counter, rowwise, times } from './models.js';

const partsOf = ({ load }) => [...new Set(load.map(({ name }) => name))];
const released = ({ logged }) => logged.filter((line) => line.startsWith('Released'));

test('a load reports its parts in order, once', async (t) => {
  const { client, policy } = await workbench(t).serve(mlp({ sizes: [4, 8, 2] }), { device: 'auto' });
  assert.deepEqual(partsOf(policy), ['fetch', 'read', 'create', 'verify', 'warm-up']);
  policy.load.reduce((endMs, { startMs, durationMs }) => {
    assert.ok(startMs >= endMs - 0.01 && durationMs > 0);
    return startMs + durationMs;
  }, 0);
  assert.deepEqual([policy.device, policy.rowMs > 0], ['cpu', true]);
  assert.deepEqual((await client.load(policy.hash, 'cpu')).load, []);
});

test('a model that cannot be loaded is bad input, and harms no other', async (t) => {
  const bench = workbench(t);
  const { client, policy } = await bench.serve(times(2));
  const hash = await bench.add(rowwise([node('Teleport', ['x'], 'y')]));
  await assert.rejects(client.load(hash, 'auto'), { name: 'InputError', message: /cannot load the policy.*Teleport/ });
  assert.deepEqual((await ask(client, policy, [1, 2, 3])).values, [2, 4, 6]);
});

test('a device that is unknown or missing is bad input that names the missing piece', async (t) => {
  const bench = workbench(t);
  const refusal = (message) => ({ name: 'InputError', message });
  await assert.rejects(bench.server({ device: 'cudaa' }), refusal(/Unknown device "cudaa". Did you mean cuda\?/));
  const foreign = process.platform === 'darwin' ? 'dml' : 'coreml';
  await assert.rejects(bench.server({ device: foreign }), refusal(/build for \w+ on \w+ has only cpu/));
  // No machine has this card, so the load fails whether or not CUDA is installed.
  const noCuda = refusal(/cuda:999 cannot be used.*(stepwell fetch-cuda|not found: lib|nvidia-smi|has only cpu)/);
  await assert.rejects(bench.server({ device: 'cuda:999' }), noCuda);
  const { client, policy } = await bench.serve(times(2), { device: 'auto' });
  await assert.rejects(client.load(policy.hash, 'cuda:999'), noCuda);
  const onlyCpu = bench.client([await bench.server({ device: 'cpu' })]);
  await assert.rejects(onlyCpu.load(policy.hash, 'webgpu'), refusal(/was started with --device cpu/));
});

test('a slow load does not hold up a policy that is being served', async (t) => {
  const bench = workbench(t);
  const { client, policy } = await bench.serve(times(2), { lanes: 1 });
  const slow = await bench.add(counter({ extra: 10_000 }));
  await ask(client, policy, [1, 2, 3]);
  let loaded;
  const askedMs = performance.now();
  void client.load(slow, 'cpu').then((served) => (loaded = served));
  const answeredMs = [];
  while (!loaded) answeredMs.push((await ask(client, policy, [1, 2, 3])).receivedMs - askedMs);
  const { startMs, durationMs } = loaded.load.find(({ name }) => name === 'verify');
  // One answer may have been on its way already.
  const meanwhile = answeredMs.filter((ms) => ms > startMs && ms < startMs + durationMs).length;
  assert.ok(meanwhile > 1, `${meanwhile} requests were answered in the ${durationMs} ms of the load's checks`);
});

test('a busy policy does not starve another on its lane', async (t) => {
  const bench = workbench(t);
  const { client, policy: busy } = await bench.serve(counter({ scale: 0, extra: 1000 }), { lanes: 1 });
  const quiet = await client.load(await bench.add(times(2)), 'cpu');
  let answered = 0;
  const flood = Array.from({ length: 100 }, () => ask(client, busy, [1, 1, 1, 1]).then(() => answered++));
  await ask(client, quiet, [1, 2, 3]);
  assert.ok(answered < 20, `${answered} requests went first`);
  await Promise.all(flood);
});

test('a second lane starts when requests keep waiting, and gives the same results', async (t) => {
  const { client, policy } = await workbench(t).serve(counter({ scale: 0, extra: 2000 }), { lanes: 2 });
  await until(async () => {
    const [first, second] = await Promise.all([ask(client, policy, Array(16).fill(1)), ask(client, policy, [2])]);
    assert.deepEqual([first.values[0], second.values], [2001, [2002]]);
    return second.batch.id !== first.batch.id && second.receivedMs < first.receivedMs;
  });
});

test('an idle policy is released, and loaded again by the next request', async (t) => {
  const { server, client, policy } = await workbench(t).serve(times(2), { idleMs: 200 });
  await until(() => released(server).length === 1);
  assert.deepEqual((await ask(client, policy, [1, 2, 3])).values, [2, 4, 6]);
});

test('a new version of a network skips the checks, and any other graph does not', async (t) => {
  const bench = workbench(t);
  const { client, policy } = await bench.serve(times(2));
  const next = await client.load(await bench.add(times(3)), 'cpu', policy.hash);
  assert.ok(!partsOf(next).includes('verify'));
  assert.deepEqual([next.batching, next.description], [policy.batching, policy.description]);
  assert.deepEqual((await ask(client, next, [1, 2, 3])).values, [3, 6, 9]);

  const sums = (axis) => rowwise([node('CumSum', ['x', 'axis'], 'y')], [tensor('axis', [], [axis], 'int64')]);
  const within = await client.load(await bench.add(sums(1)), 'cpu', policy.hash);
  const across = await client.load(await bench.add(sums(0)), 'cpu', within.hash);
  assert.deepEqual([within.batching, across.batching], ['free', 'single']);
  assert.ok(partsOf(await client.load(await bench.add(times(4)), 'cpu', 'f'.repeat(64))).includes('verify'));
});

test('an unloaded policy answers what it was asked, is then released, and can come back', async (t) => {
  const folders = [];
  const { client, policy } = await workbench(t).serve(times(2), { release: (hash) => folders.push(hash) });
  const asked = ask(client, policy, [1, 2, 3]);
  client.unload(policy.hash, 'cpu');
  assert.deepEqual((await asked).values, [2, 4, 6]);
  await until(() => folders.length > 0);
  assert.deepEqual(folders, [policy.hash]);
  assert.deepEqual((await ask(client, policy, [3, 2, 1])).values, [6, 4, 2]);
});

test('past the memory limit idle policies go, and the one in use stays', async (t) => {
  const bench = workbench(t);
  const { server, client, policy } = await bench.serve(times(1), { memoryBytes: 2.5 * 2 ** 22, lanes: 1 });
  const hashes = await Promise.all([2, 3, 4].map((factor) => bench.add(times(factor))));
  const use = () => ask(client, policy, [1, 2, 3]);
  const others = [];
  for (const hash of hashes) others.push((await Promise.all([use(), client.load(hash, 'cpu')]))[1]);
  await until(async () => (await use(), released(server).length >= 2));
  assert.ok(released(server).some((line) => line.includes(hashes[0])));
  const replies = await Promise.all(others.map((other) => ask(client, other, [1, 1, 1])));
  assert.deepEqual(
    replies.map(({ values }) => values[0]),
    [2, 3, 4],
  );
});

test('a large model gives the same bits uncached, cached, and after its cache is damaged', async (t) => {
  const bench = workbench(t);
  const head = mlp({ sizes: [2048, 2100, 3], activation: 'Relu' });
  const hash = await bench.add({
    inputs: [value('image', ['batch', 16, 6, 6])],
    outputs: head.outputs,
    nodes: [
      node('Conv', ['image', 'kernel'], 'maps'),
      node('Flatten', ['maps'], 'flat'),
      node('MatMul', ['flat', 'matrix'], 'obs'),
      ...head.nodes,
    ],
    initializers: [
      randomTensor('kernel', [16, 16, 3, 3], 1, 0.1),
      randomTensor('matrix', [256, 2048], 2, 0.1),
      ...head.initializers,
    ],
  });
  const cacheDir = join(bench.dir, 'cache');
  const serve = async (options) => {
    const server = await bench.server(options);
    const client = bench.client([server]);
    const policy = await client.load(hash, 'cpu');
    const { values } = await ask(client, policy, noise(16 * 6 * 6 * 5));
    await server.close();
    return { values, parts: partsOf(policy), log: server.logged.join('\n') };
  };
  const first = await serve({ cacheDir });
  const second = await serve({ cacheDir });
  assert.ok(first.parts.includes('write cache'));
  assert.deepEqual(second.parts, ['fetch', 'read', 'open cached', 'warm-up']);

  const [entry, ...others] = readdirSync(cacheDir);
  assert.deepEqual(others, []);
  truncateSync(join(cacheDir, entry, 'weights'), 2 ** 20);
  const repaired = await serve({ cacheDir });
  assert.match(repaired.log, /cached model could not be read/);

  writeFileSync(join(bench.dir, 'file'), '');
  const uncached = await serve({ cacheDir: join(bench.dir, 'file') });
  assert.match(uncached.log, /could not be cached/);
  for (const { values } of [first, second, repaired]) assert.deepEqual(values, uncached.values);
});

test('a 26 MB conditional model takes the right branch for each row, from its file and from the cache', async (t) => {
  const bench = workbench(t);
  const second = mlp({ sizes: [2, 2550, 2550, 2], activation: 'Relu', input: 'x', output: 'thought', batch: 1 });
  const reflex = graph({ nodes: [node('Neg', ['x'], 'reflex')], outputs: [value('reflex', [1, 2])] });
  const nodes = [
    node('ReduceSum', ['x'], 'sum', { keepdims: 0 }),
    node('Greater', ['sum', 'zero'], 'hard'),
    node('If', ['hard'], 'y', { then_branch: graph({ ...second, inputs: [] }), else_branch: reflex }),
  ];
  const hash = await bench.add(rowwise(nodes, [tensor('zero', [], [0])], { width: 2, batch: 1 }));
  const plainHash = await bench.add(second);
  for (const part of ['write cache', 'open cached']) {
    const client = bench.client([await bench.server({ cacheDir: join(bench.dir, 'cache') })]);
    const policy = await client.load(hash, 'cpu');
    assert.deepEqual([policy.batching, partsOf(policy).includes(part)], ['single', true]);
    const thought = (await ask(client, await client.load(plainHash, 'cpu'), [1, 2])).values;
    assert.deepEqual((await ask(client, policy, [-1, -2, 1, 2, -3, 1])).values, [1, 2, ...thought, 3, -1]);
  }
});

test('threads that share the passes of a very large model change no bit', async (t) => {
  const bench = workbench(t);
  const hash = await bench.add(mlp({ sizes: [8200, 2048, 3], activation: 'Relu' }));
  const results = [];
  for (const lanes of [1, 3]) {
    const client = bench.client([await bench.server({ lanes })]);
    results.push((await ask(client, await client.load(hash, 'cpu'), noise(8200 * 37))).values);
  }
  assert.deepEqual(results[0], results[1]);
});
