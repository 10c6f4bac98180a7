/**
 * The CPU that one request to the inference server costs, user plus system, over every thread of client and server.
 *
 *   node bench/request-cost.js [OTHER_BUILD...] [--only PATTERN] [--rounds N] [--no-floor]
 *
 * OTHER_BUILD is the root of another built checkout, measured in turn with this one. A build that runs tiny passes on
 * the server's main thread is measured twice: as it is, and through a lane, which is the way of every pass on a GPU.
 * The trip is what is left once the request's share of its pass, timed bare in a loop, is taken off. The floor is an
 * echo of the same bytes, with no pass.
 */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { echoClient, echoServer } from './request-echo.js';

const TOKEN = 'bench';
const SHORTCUT = 'dist/inference/shortcut.js';
const WARM_UP_REQUESTS = 6000;
const ROUND_MS = 50;
const BARE_MS = 20;
/** A job's threads each have two groups, of which one steps while the other waits for its pass. */
const LOADS = [
  { load: 'alone', clients: 1, inFlight: 1 },
  { load: '2 clients × 2', clients: 2, inFlight: 2 },
];
const ROW_BYTES = { small: [16, 8], frames: [4 * 84 * 84, 16] };
const CASES = [
  ['small', 1],
  ['small', 32],
  ['small', 2048],
  ['frames', 32],
].flatMap(([model, rows]) => {
  const [requestBytes, replyBytes] = [40 + rows * ROW_BYTES[model][0], 160 + rows * ROW_BYTES[model][1]];
  return LOADS.map((load) => ({ model, rows, requestBytes, replyBytes, ...load }));
});
const FLOORS = [
  { name: 'echo' },
  { name: 'echo from a thread', hop: 'out' },
  { name: 'echo to a thread and back', hop: 'back' },
];

const importFrom = (root, path) => import(pathToFileURL(join(root, path)));
const cpuUs = () => Object.values(process.cpuUsage()).reduce((sum, us) => sum + us);
const sum = (values) => values.reduce((a, b) => a + b, 0);

async function inferenceServer({ root, path, dirs, lanesOnly }) {
  if (lanesOnly) (await importFrom(root, SHORTCUT)).Shortcut.prototype.accepts = () => false;
  const { startInferenceServer } = await importFrom(root, 'dist/inference/server.js');
  const log = { info() {}, warn: console.warn, error: console.error };
  await startInferenceServer({
    listen: { path },
    token: TOKEN,
    device: 'cpu',
    locate: async (hash) => dirs[hash],
    log,
  });
}

/** Gives, for a case, a function that makes one request and resolves to the rows of its batch. */
async function inferenceClient({ root, path, hashes }) {
  const { InferenceClient } = await importFrom(root, 'dist/inference/client.js');
  const client = new InferenceClient({ token: TOKEN, servers: [path] });
  const policies = {};
  return async ({ model, rows }) => {
    const policy = (policies[model] ??= await client.load(hashes[model], 'cpu'));
    const inputs = policy.description.inputs.map((spec) => (model === 'frames' ? { ...spec, dtype: 'uint8' } : spec));
    const outputs = policy.description.outputs.map(({ name }) => name);
    return async () => {
      const request = client.request(policy, rows, inputs, outputs);
      request.inputs[0].data.fill(1);
      const reply = await request.send();
      reply.release();
      return reply.batch.rows;
    };
  };
}

/** Each role runs in a process of its own, and resolves to what answers its parent's calls. */
const ROLES = {
  async server(settings) {
    const prepare = await (settings.root ? inferenceServer : echoServer)(settings);
    return (test) => (prepare?.(test), cpuUs());
  },

  async client(settings) {
    const prepare = await (settings.root ? inferenceClient : echoClient)(settings);
    return async (test) => {
      const ask = await prepare(test);
      const [startUs, endMs] = [cpuUs(), performance.now() + ROUND_MS];
      const batchRows = [];
      const caller = async () => {
        while (batchRows.length < (test.least ?? 1) || performance.now() < endMs) batchRows.push((await ask()) ?? 0);
      };
      await Promise.all(Array.from({ length: test.inFlight }, caller));
      return { batchRows, us: cpuUs() - startUs };
    };
  },

  /** Times a pass over inputs that are already of the model's type, in a loop. */
  async bare({ dirs, hashes }) {
    (await import('../dist/inference/devices.js')).configureRuntime();
    const { Runner } = await import('../dist/inference/runner.js');
    const { sampleRows } = await import('../dist/inference/samples.js');
    const runners = {};
    for (const [model, hash] of Object.entries(hashes)) {
      runners[model] = new Runner({ key: model, hash, dir: dirs[hash], bytes: 0, device: 'cpu', threads: 1 });
      await runners[model].load();
    }
    return async ({ model, rows }) => {
      const { inputs, outputs } = runners[model].model;
      const [pieces, names] = [[sampleRows(inputs, rows, 'binary')], outputs.map(({ name }) => name)];
      const passes = await runners[model].passesFor(pieces[0].tensors, names);
      const times = [];
      for (const endMs = performance.now() + BARE_MS; times.length < 5 || performance.now() < endMs;) {
        const startMs = performance.now();
        passes.run(pieces, names);
        times.push(1000 * (performance.now() - startMs));
      }
      return times.sort((a, b) => a - b)[times.length >> 1];
    };
  },
};

const children = [];

async function start(role, settings) {
  const child = fork(process.argv[1], ['--role', role, JSON.stringify(settings)]);
  children.push(child);
  await once(child, 'message');
  return async (message) => (child.send(message), (await once(child, 'message'))[0]);
}

/** The frames' model only picks a few pixels, so that what is measured is the way there and back. */
async function storeModels(dir) {
  const { integers, mlp, node, value, writeModel } = await import('../test/support/onnx.js');
  const { packBundle, readBundle } = await import('../dist/policy/bundle.js');
  const { PolicyStore } = await import('../dist/policy/store.js');
  const models = {
    small: mlp({ sizes: [4, 64, 64, 2] }),
    frames: {
      inputs: [value('frames', ['batch', 4, 84, 84])],
      outputs: [value('logits', ['batch', 4])],
      initializers: [integers('pixels', [0, 1, 2, 3])],
      nodes: [node('Flatten', ['frames'], 'flat'), node('Gather', ['flat', 'pixels'], 'logits', { axis: 1 })],
    },
  };
  const store = new PolicyStore(join(dir, 'store'));
  const [hashes, dirs] = [{}, {}];
  for (const [name, parts] of Object.entries(models)) {
    const bundle = await readBundle(writeModel(join(dir, `${name}.onnx`), parts));
    await store.put(bundle.hash, packBundle(bundle));
    hashes[name] = bundle.hash;
    dirs[bundle.hash] = store.dirOf(bundle.hash);
  }
  return { hashes, dirs };
}

/** The CPU of one round, and the rows of the batch that each of its requests was in. */
async function runRound({ server, clients }, test) {
  const startUs = await server(test);
  const results = await Promise.all(clients.slice(0, test.clients).map((client) => client(test)));
  const us = (await server(test)) - startUs + sum(results.map(({ us }) => us));
  return { us, batchRows: results.flatMap(({ batchRows }) => batchRows) };
}

function buildsOf(root) {
  const build = { name: basename(root), root: resolve(root) };
  return existsSync(join(root, SHORTCUT))
    ? [{ ...build, name: `${build.name}, lane`, lanesOnly: true }, build]
    : [build];
}

async function main(others, { only = '', rounds = 5, 'no-floor': noFloor }) {
  const { median, ROOT, scratch } = await import('./measure.js');
  const models = await storeModels(scratch);
  const builds = [{ name: 'this', root: ROOT }, ...others.flatMap(buildsOf), ...(noFloor ? [] : FLOORS)];
  const bare = await start('bare', models);
  const prepare = async (build, index) => {
    const settings = { ...build, ...models, path: join(scratch, `${index}.sock`) };
    build.server = await start('server', settings);
    build.clients = await Promise.all([start('client', settings), start('client', settings)]);
    await runRound(build, { ...CASES[0], clients: 2, least: WARM_UP_REQUESTS });
  };
  await Promise.all(builds.map(prepare));

  const table = [];
  for (const test of CASES) {
    const request = `${test.model} × ${test.rows}, ${test.load}`;
    if (!new RegExp(only).test(request)) continue;
    const shareUs = new Map([[0, 0]]);
    const samples = builds.map(() => []);
    // The first round loads the model, and is not counted.
    for (const build of builds) await runRound(build, test);
    for (let round = 0; round < Number(rounds); round++) {
      for (const [index, build] of builds.entries()) {
        const { us, batchRows } = await runRound(build, test);
        for (const rows of batchRows) {
          if (!shareUs.has(rows)) shareUs.set(rows, ((await bare({ ...test, rows })) * test.rows) / rows);
        }
        const passUs = sum(batchRows.map((rows) => shareUs.get(rows)));
        samples[index].push([us, us - passUs].map((total) => total / batchRows.length));
      }
    }
    const medians = samples.map((rows) => [0, 1].map((at) => median(rows.map((row) => row[at]))));
    for (const [index, [total, trip]] of medians.entries()) {
      table.push({
        request,
        build: builds[index].name,
        'CPU µs': Math.round(total),
        'this / it': Number((medians[0][0] / total).toFixed(2)),
        'trip µs': Math.round(trip),
        'this trip / it': Number((medians[0][1] / trip).toFixed(2)),
      });
    }
  }
  console.log(`Medians of ${rounds} rounds on ${availableParallelism()} cores of ${cpus()[0].model}`);
  console.table(table);
  for (const child of children) child.disconnect();
}

const text = { type: 'string' };
const { values, positionals } = parseArgs({
  options: { role: text, only: text, rounds: text, 'no-floor': { type: 'boolean' } },
  allowPositionals: true,
});
if (values.role) {
  process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
  const answer = await ROLES[values.role](JSON.parse(positionals[0]));
  process.on('message', async (call) => process.send(await answer(call)));
  process.send('ready');
} else {
  await main(positionals, values);
}
