/**
 * The CPU that one request to the inference server costs, user plus system, over every thread of client and server.
 *
 *   node bench/request-cost.js [OTHER_BUILD] [--only TEXT] [--rounds N]
 *
 * OTHER_BUILD is the root of another built checkout, measured in turn with this one. A build that runs tiny passes on
 * the server's main thread is measured twice: as it is, and through a lane, which is the way of every pass on a GPU.
 */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';

const TOKEN = 'bench';
const SHORTCUT = 'dist/inference/shortcut.js';
const WARM_UP_REQUESTS = 10_000;
const ROUND_MS = 100;
const CASES = [
  ['small', 1],
  ['small', 32],
  ['small', 2048],
  ['frames', 32],
].flatMap(([model, rows]) => [1, 4].map((inFlight) => ({ model, rows, inFlight })));

const importFrom = (root, path) => import(pathToFileURL(join(root, path)));
const cpuUs = () => Object.values(process.cpuUsage()).reduce((sum, us) => sum + us);

/** Each role runs in a process of its own, and resolves to what answers its parent's calls. */
const ROLES = {
  async server({ root, path, dirs, lanesOnly }) {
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
    return cpuUs;
  },

  async client({ root, path, hashes }) {
    const { InferenceClient } = await importFrom(root, 'dist/inference/client.js');
    const client = new InferenceClient({ token: TOKEN, servers: [path] });
    return async ({ model, rows, inFlight, least = 1 }) => {
      const policy = await client.load(hashes[model], 'cpu');
      const inputs = policy.description.inputs.map((spec) => (model === 'frames' ? { ...spec, dtype: 'uint8' } : spec));
      const outputs = policy.description.outputs.map(({ name }) => name);
      const [startUs, endMs] = [cpuUs(), performance.now() + ROUND_MS];
      let [requests, passUs] = [0, 0];
      const caller = async () => {
        while (requests < least || performance.now() < endMs) {
          const request = client.request(policy, rows, inputs, outputs);
          request.inputs[0].data.fill(1);
          const reply = await request.send();
          passUs += (1000 * reply.batch.forwardMs * rows) / reply.batch.rows;
          reply.release();
          requests++;
        }
      };
      await Promise.all(Array.from({ length: inFlight }, caller));
      return { requests, passUs, clientUs: cpuUs() - startUs };
    };
  },
};

async function start(role, settings) {
  const child = fork(process.argv[1], ['--role', role, JSON.stringify(settings)]);
  await once(child, 'message');
  const call = async (message = {}) => (child.send(message), (await once(child, 'message'))[0]);
  return { call, stop: () => child.disconnect() };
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

async function main(other, { only = '', rounds = 5 }) {
  const { median, ROOT, scratch } = await import('./measure.js');
  const models = await storeModels(scratch);
  const builds = [{ name: 'this', root: ROOT }];
  if (other) builds.push({ name: 'other', root: resolve(other) });
  if (other && existsSync(join(other, SHORTCUT))) builds.push({ ...builds[1], name: 'other, lane', lanesOnly: true });
  for (const [index, build] of builds.entries()) {
    const settings = { ...build, ...models, path: join(scratch, `${index}.sock`) };
    [build.server, build.client] = await Promise.all([start('server', settings), start('client', settings)]);
    await build.client.call({ ...CASES[0], least: WARM_UP_REQUESTS });
  }

  const table = [];
  for (const test of CASES) {
    const request = `${test.model} × ${test.rows}, ${test.inFlight} in flight`;
    if (!new RegExp(only).test(request)) continue;
    const samples = builds.map(() => []);
    // The first round loads the model and lets lanes start, and is not counted.
    for (let round = 0; round <= Number(rounds); round++) {
      for (const [index, { server, client }] of builds.entries()) {
        const startUs = await server.call();
        const { requests, passUs, clientUs } = await client.call(test);
        const serverUs = (await server.call()) - startUs;
        if (round > 0) samples[index].push([clientUs + serverUs, clientUs, passUs].map((us) => us / requests));
      }
    }
    const medians = samples.map((rows) => rows[0].map((_, at) => Math.round(median(rows.map((row) => row[at])))));
    for (const [index, [total, client, pass]] of medians.entries()) {
      const ratio = Number((medians[0][0] / total).toFixed(2));
      table.push({
        request,
        build: builds[index].name,
        'CPU µs': total,
        client,
        'in the pass': pass,
        'this / it': ratio,
      });
    }
  }
  console.log(`Medians of ${rounds} rounds on ${availableParallelism()} cores of ${cpus()[0].model}`);
  console.table(table);
  for (const { server, client } of builds) for (const role of [server, client]) role.stop();
}

const text = { type: 'string' };
const { values, positionals } = parseArgs({
  options: { role: text, only: text, rounds: text },
  allowPositionals: true,
});
if (values.role) {
  process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
  const answer = await ROLES[values.role](JSON.parse(positionals[0]));
  process.on('message', async (call) => process.send(await answer(call)));
  process.send('ready');
} else {
  await main(positionals[0], values);
}
