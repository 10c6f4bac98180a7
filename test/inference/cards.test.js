/** What the server does about a card's troubles, on a pretend card. The messages are ONNX Runtime's own. */
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { beats } from '../../dist/inference/catalog.js';
import { mlp } from '../support/onnx.js';
import { ask, until, workbench } from './harness.js';
import { times } from './models.js';

const FAULT = 'CUDA failure 700: an illegal memory access was encountered';

async function serveOnCard(bench, device = 'cuda') {
  const dir = mkdtempSync(join(bench.dir, 'card'));
  mkdirSync(join(dir, 'sessions'));
  const env = {
    FAKE_CARD: dir,
    // It makes `auto` try WebGPU.
    VK_ICD_FILENAMES: join(dir, 'driver.json'),
    NODE_OPTIONS: `--require ${JSON.stringify(join(import.meta.dirname, 'fake-card.cjs'))}`,
  };
  return {
    ...(await bench.serverProcess({ device }, env)),
    set: (state) => Object.entries(state).forEach(([name, text]) => writeFileSync(join(dir, name), `${text}`)),
    sessions: () => readdirSync(join(dir, 'sessions')).length,
    passes: () =>
      readdirSync(join(dir, 'sessions')).map((name) =>
        readFileSync(join(dir, 'sessions', name), 'utf8')
          .trim()
          .split('\n')
          .map(Number),
      ),
  };
}

test('a server whose card is lost ends, in a pass or in a load, and another answers for it', async (t) => {
  const bench = workbench(t);
  const [serving, idle, sound] = await Promise.all(
    ['cuda:0', 'cuda:1', 'cuda:2'].map((card) => serveOnCard(bench, card)),
  );
  const client = bench.client([serving]);
  const policy = await client.load(await bench.add(times(2)), 'cuda');
  for (const server of [serving, idle]) server.set({ create: FAULT, run: FAULT });
  const asked = ask(client, policy, [1, 2, 3]);
  client.setServers([serving, idle, sound].map(({ address }) => address));
  const { values, batch } = await asked;
  assert.deepEqual([values, batch.device], [[2, 4, 6], 'cuda:2']);
  await Promise.all([serving.exited, idle.exited]);
});

test('a card that is full is not taken for lost, and idle policies leave it before a load is tried again', async (t) => {
  const bench = workbench(t);
  const server = await serveOnCard(bench);
  server.set({ room: 1 });
  const client = bench.client([server]);
  const hashes = await Promise.all([2, 3].map((factor) => bench.add(times(factor))));
  await client.load(hashes[0], 'cuda');
  const policy = await client.load(hashes[1], 'cuda');
  assert.deepEqual((await ask(client, policy, [1, 2, 3])).values, [3, 6, 9]);

  const full = 'CUDA failure 2: out of memory';
  server.set({ create: full, run: full });
  await assert.rejects(ask(client, policy, [1, 2, 3]), {
    name: 'ModelError',
    message: /too little memory/,
    setback: true,
  });
  await assert.rejects(client.load(hashes[0], 'cuda'), { name: 'InputError', message: /Free some of its memory/ });
  server.set({ create: '', run: '' });
  assert.deepEqual((await ask(client, policy, [1, 2, 3])).values, [3, 6, 9]);
});

test('cuDNN, which is missed only when an operator needs it, is named with the fix', async (t) => {
  const bench = workbench(t);
  const server = await serveOnCard(bench);
  server.set({ run: 'cuDNN is unavailable or disabled for CUDA Execution Provider: dlopen failed for libcudnn.so' });
  await assert.rejects(bench.client([server]).load(await bench.add(times(2)), 'cuda'), {
    name: 'InputError',
    message: /libcudnn\.so.*Install that library.*LD_LIBRARY_PATH/,
  });
});

test('a policy does not stay on a card that `auto` has passed over', async (t) => {
  const bench = workbench(t);
  const server = await serveOnCard(bench, 'auto');
  server.set({ passMs: 200 });
  const hash = await bench.add(mlp({ sizes: [1800, 1800, 4], activation: 'Tanh' }));
  const { device, load } = await bench.client([server]).load(hash, 'auto');
  assert.deepEqual([device, load.some(({ name }) => name === 'try webgpu')], ['cpu', true]);
  await until(() => server.sessions() === 0);
});

test('`auto` does not take a quicker card whose outputs are off', () => {
  const [cpu, gpu] = [1, 0.1].map((ms) => ({ batching: 'free', oneRowMs: ms, rowMs: ms }));
  assert.deepEqual([beats(gpu, cpu, 2), beats({ ...gpu, imprecise: true }, cpu, 2)], [true, false]);
});

test('each TensorRT session has had the smallest and the largest pass before it serves', async (t) => {
  const bench = workbench(t);
  const server = await serveOnCard(bench, 'tensorrt');
  const client = bench.client([server]);
  const { hash } = await client.load(await bench.add(times(2)), 'tensorrt');
  await client.load(await bench.add(times(3)), 'tensorrt', hash);
  const [further, first] = server.passes().sort((a, b) => a.length - b.length);
  assert.deepEqual(further, [Math.max(256, ...first), 16]);
  assert.equal(first.at(-1), further[0]);
});

test("a container's page cache does not count against a load, and its limit does", async (t) => {
  const bench = workbench(t);
  const limit = t.mock.method(process, 'constrainedMemory', () => 2 ** 33);
  t.mock.method(process, 'availableMemory', () => 4096);
  const { client } = await bench.serve(times(2));
  limit.mock.mockImplementation(() => 2 ** 20);
  await assert.rejects(client.load(await bench.add(times(3)), 'cpu'), /takes about 5 MB, but .* has 0 MB/);
});
