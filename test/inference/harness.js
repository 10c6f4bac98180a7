import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { InferenceClient } from '../../dist/inference/client.js';
import { startInferenceServer } from '../../dist/inference/server.js';
import { packBundle, readBundle } from '../../dist/policy/bundle.js';
import { PolicyStore } from '../../dist/policy/store.js';
import { writeModel } from '../support/onnx.js';

export const TOKEN = 'secret';

/** A folder, a policy store, and servers and clients that all end with the test. */
export function workbench(t) {
  const dir = mkdtempSync(join(tmpdir(), 'stepwell-é '));
  const store = new PolicyStore(join(dir, 'store'));
  const closers = [];
  let names = 0;
  t.after(async () => {
    for (const close of closers.reverse()) await close();
    rmSync(dir, { recursive: true });
  });
  const socketPath = () => join(dir, `${names++}.sock`);
  const bench = {
    dir,
    socketPath,

    /** Stores a model, and returns its hash. */
    async add(parts) {
      const bundle = await readBundle(writeModel(join(dir, `${names++}.onnx`), parts));
      await store.put(bundle.hash, packBundle(bundle));
      return bundle.hash;
    },

    /** A server in this process. `logged` holds the messages of its log. */
    async server(options) {
      const logged = [];
      const note = (fields, message) => logged.push(`${message} ${JSON.stringify(fields)}`);
      const server = await startInferenceServer({
        listen: { path: socketPath() },
        token: TOKEN,
        device: 'cpu',
        locate: async (hash) => store.dirOf(hash),
        log: { info: note, warn: note, error: note },
        ...options,
      });
      closers.push(() => server.close());
      return { ...server, logged };
    },

    /** A server that can be frozen or killed. */
    async serverProcess(options, env) {
      const settings = {
        listen: { path: socketPath() },
        token: TOKEN,
        device: 'cpu',
        store: join(dir, 'store'),
        ...options,
      };
      const child = fork(new URL('server-process.js', import.meta.url), [JSON.stringify(settings)], {
        env: { ...process.env, ...env },
        execArgv: [],
      });
      const exited = once(child, 'exit');
      const kill = () => (child.kill('SIGKILL'), exited);
      closers.push(kill);
      const [{ error, ...server }] = await once(child, 'message');
      if (error) throw Object.assign(new Error(), error);
      return { ...server, child, exited, kill };
    },

    client(servers, options) {
      const client = new InferenceClient({ token: TOKEN, servers: servers.map(({ address }) => address), ...options });
      closers.push(() => client.close());
      return client;
    },

    /** One model, loaded on a new server. */
    async serve(parts, options) {
      const [hash, server] = await Promise.all([bench.add(parts), bench.server(options)]);
      const client = bench.client([server]);
      return { server, client, policy: await client.load(hash, 'auto') };
    },
  };
  return bench;
}

/** Sends `values` as rows of the policy's only input, and gives its first output as `values`. */
export async function ask(client, policy, values, input = {}) {
  const { inputs, outputs } = policy.description;
  const spec = { ...inputs[0], ...input };
  const rows = values.length / spec.shape.reduce((a, b) => a * b, 1);
  const request = client.request(policy, rows, [spec], [outputs[0].name]);
  request.inputs[0].data.set(values);
  const reply = await request.send();
  return { ...reply, values: [...reply.outputs[0].data] };
}

/** Numbers within ±2 with no pattern, the same at every call. */
export function noise(count) {
  return Array.from({ length: count }, (_, i) => Math.fround(2 * Math.sin(i * i * 0.37 + i)));
}

export async function until(condition) {
  while (!(await condition())) await sleep(10);
}
