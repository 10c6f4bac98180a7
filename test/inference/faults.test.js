import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { test } from 'node:test';
import { NoServerError } from '../../dist/inference/client.js';
import { Forward } from '../../dist/inference/forward.js';
import { MAX_FORMS, PROTOCOL_VERSION } from '../../dist/inference/protocol.js';
import { Channel } from '../../dist/wire/channel.js';
import { createMessage } from '../../dist/wire/message.js';
import { ask, TOKEN, until, workbench } from './harness.js';
import { counter, times } from './models.js';

const serverOf = ({ batch }) => batch.id.split('-')[0];

/** A connection that says whatever the test likes. */
function rawClient({ address }) {
  const socket = connect(address);
  const headers = [];
  const onMessage = ({ header }) => header.type !== 'alive' && headers.push(header);
  const onFrame = () => headers.push({ type: 'reply' });
  let channel;
  const closed = new Promise((onClose) => (channel = new Channel(socket, { onMessage, onFrame, onClose })));
  return { socket, channel, headers, closed, say: (header) => channel.send(createMessage(header)) };
}
const hello = { type: 'hello', version: PROTOCOL_VERSION, token: TOKEN };

test('a wrong token or wire version is refused with the fix', async (t) => {
  const bench = workbench(t);
  const server = await bench.server();
  await assert.rejects(bench.client([server], { token: 'wrong' }).load('0', 'cpu'), {
    name: 'InputError',
    message: /token is wrong. Set STEPWELL_TOKEN/,
  });
  for (const version of [PROTOCOL_VERSION - 1, PROTOCOL_VERSION + 1]) {
    const other = rawClient(server);
    other.say({ ...hello, version });
    other.say({ type: 'load', id: 1, hash: '0', device: 'cpu' });
    await other.closed;
    assert.equal(other.headers.length, 1);
    assert.match(other.headers[0].message, new RegExp(`version ${PROTOCOL_VERSION} and the client ${version}`));
  }
});

test('a peer that is silent, too long-winded or malformed is dropped, and others are served', async (t) => {
  const { server, client, policy } = await workbench(t).serve(times(2));
  const forward = new Forward(1, policy, 9, policy.description.inputs, ['y']);
  const form = { type: 'form', place: 0, ...forward.form };
  const request = forward.frameFor(0);
  const input = form.inputs[0];
  const shelved = new Forward(2, policy, 9, policy.description.inputs, ['y']).frameFor(0, { put: () => 0 });
  const conversations = [
    [],
    [{ ...hello, padding: 'x'.repeat(5000) }],
    [{ type: 'load', id: 1, hash: policy.hash, device: 'cpu' }],
    [form, request],
    [request],
    [hello, request],
    [hello, form, Uint8Array.of(9, 0, 0, 0, 0, 0, 0, 0, 0)],
    [hello, { ...form, inputs: [{ ...input, shape: [2] }] }, request],
    [hello, { ...form, inputs: [{ ...input, shape: [2 ** 50, 2 ** 50] }] }, request],
    [hello, { ...form, inputs: [{ ...input, shape: [-3] }] }],
    [hello, form, shelved],
    [hello, { type: 'shelf', id: 1, name: 'not hex' }],
    [hello, { ...form, place: MAX_FORMS }],
    [hello, { ...form, outputs: ['y'.repeat(2 ** 18)] }],
  ];
  for (const said of conversations) {
    const peer = rawClient(server);
    for (const bytes of said) peer.channel.send(bytes instanceof Uint8Array ? { bytes } : createMessage(bytes));
    await peer.closed;
    assert.ok(peer.headers.every(({ type }) => type === 'welcome' && said[0] === hello));
  }
  assert.deepEqual((await ask(client, policy, [1, 2, 3])).values, [2, 4, 6]);
});

test('a client waits for its list to fill and for the server to start', async (t) => {
  const bench = workbench(t);
  const client = bench.client([]);
  const loading = client.load(await bench.add(times(2)), 'auto');
  const path = bench.socketPath();
  client.setServers([path]);
  await bench.server({ listen: { path } });
  assert.deepEqual((await ask(client, await loading, [1, 2, 3])).values, [2, 4, 6]);
});

test('when inference dies the call is answered by its successor, or fails with the reason', async (t) => {
  const bench = workbench(t);
  const first = await bench.serverProcess();
  const client = bench.client([first]);
  const policy = await client.load(await bench.add(times(2)), 'cpu');
  const before = await ask(client, policy, [1, 2, 3]);
  first.child.kill('SIGSTOP');
  const asked = ask(client, policy, [4, 5, 6]);
  await first.kill();
  const second = await bench.serverProcess({ listen: { path: first.address } });
  assert.deepEqual((await asked).values, [8, 10, 12]);
  assert.notEqual(serverOf(await asked), serverOf(before));

  await second.kill();
  await assert.rejects(ask(bench.client([second], { waitMs: 300 }), policy, [1, 2, 3]), (error) => {
    assert.match(error.message, /for 0.3 s \(.*\.sock: connect ECONNREFUSED/);
    return error instanceof NoServerError;
  });
});

test('two servers share the load, and one covers for the other while it is frozen', async (t) => {
  const bench = workbench(t);
  const servers = await Promise.all([0, 1].map(() => bench.serverProcess({ listen: { host: '127.0.0.1', port: 0 } })));
  assert.match(servers[0].address, /^127\.0\.0\.1:\d+$/);
  const client = bench.client(servers, { silenceMs: 1000 });
  const policy = await client.load(await bench.add(times(2)), 'auto');
  const round = async () => {
    const replies = await Promise.all([0, 1, 2, 3].map((i) => ask(client, policy, [i, i, i])));
    assert.deepEqual(
      replies.map(({ values }) => values[0]),
      [0, 2, 4, 6],
    );
    return new Set(replies.map(serverOf)).size;
  };
  await until(async () => (await round()) === 2);
  servers[0].child.kill('SIGSTOP');
  assert.equal(await round(), 1);
  servers[0].child.kill('SIGCONT');
  await until(async () => (await round()) === 2);
});

test('a reply that is cut in the middle is asked for again', async (t) => {
  const bench = workbench(t);
  const { server, policy } = await bench.serve(times(2));
  let cuts = 0;
  const proxy = createServer((near) => {
    const far = connect(server.address);
    near
      .on('error', () => {})
      .on('close', () => far.destroy())
      .pipe(far);
    far
      .on('error', () => {})
      .on('data', (chunk) => {
        if (chunk.includes('{"server":') && cuts++ === 0) near.end(chunk.subarray(0, -8));
        else near.write(chunk);
      });
  }).listen(bench.socketPath());
  t.after(() => proxy.close());
  const client = bench.client([{ address: proxy.address() }]);
  assert.deepEqual((await ask(client, policy, [1, 2, 3])).values, [2, 4, 6]);
  assert.equal(cuts, 2);
});

test('a pass that never ends fails its call, and the server ends so that it can be restarted', async (t) => {
  const bench = workbench(t);
  const server = await bench.serverProcess({ passTimeoutMs: 1000 });
  const client = bench.client([server]);
  const policy = await client.load(await bench.add(counter({ scale: 2 ** 12 })), 'cpu');
  await assert.rejects(ask(client, policy, [2 ** 30]), /forward pass has not ended after 1 s/);
  assert.equal((await server.exited)[1], 'SIGKILL');
});

test('a client that does not read its answers is not read from either', async (t) => {
  const { server, client, policy } = await workbench(t).serve(times(2, { width: 256 }));
  const flooder = rawClient(server);
  flooder.say(hello);
  flooder.channel.pause();
  const forward = new Forward(1, policy, 1024, policy.description.inputs, ['y']);
  flooder.say({ type: 'form', place: 0, ...forward.form });
  const megabyte = { bytes: forward.frameFor(0) };
  let accepted = 0;
  const sending = (async () => {
    for (; accepted < 100; accepted++) if (!flooder.channel.send(megabyte)) await once(flooder.socket, 'drain');
  })();
  // Each of these round trips would let the flooder get further, if anything did.
  for (let i = 0; i < 1000; i++) await ask(client, policy, Array(256).fill(1));
  assert.ok(accepted < 40, `${accepted} MiB were accepted`);
  flooder.channel.resume();
  await sending;
  await until(() => flooder.headers.filter(({ type }) => type === 'reply').length === 100);
});

test('closing a client fails what it still awaits', async (t) => {
  const client = workbench(t).client([]);
  const loading = client.load('0', 'cpu');
  client.close();
  await assert.rejects(loading, { name: 'NoServerError', message: /was closed/ });
});

test('an address that is taken or too long is bad input', async (t) => {
  const bench = workbench(t);
  const { address } = await bench.server();
  await assert.rejects(bench.server({ listen: { path: address } }), { name: 'InputError', message: /EADDRINUSE/ });
  await assert.rejects(bench.server({ listen: { path: address + 'x'.repeat(100) } }), /at most 103 bytes/);
});
