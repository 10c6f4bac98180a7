import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync, readlinkSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { test } from 'node:test';
import { OpenShelf, readShelf, Shelf } from '../../dist/inference/shelf.js';
import { ask, until, workbench } from './harness.js';
import { times } from './models.js';

const WIDTH = 256;
const probe = Shelf.create();
probe?.removeName();
probe?.close();
const needsShelf = { skip: !probe && 'This machine has no /dev/shm with 1 GiB free.' };

/** The shelves that a process has open. */
const shelvesOf = (pid) =>
  readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${fd}`).match(/^\/dev\/shm\/stepwell-.*/) ?? [];
    } catch {
      return [];
    }
  });

async function checkDoubles(client, policy, rows, first) {
  const values = Float32Array.from({ length: rows * WIDTH }, (_, at) => first + at);
  const reply = await ask(client, policy, values);
  reply.release();
  assert.deepEqual(
    Float32Array.from(reply.values),
    values.map((value) => 2 * value),
  );
}

/** Passes a connection on, through `change`, and counts the bytes that the client sends. */
async function tap(t, bench, server, change = (chunk) => chunk) {
  const tapped = { address: bench.socketPath(), bytes: 0 };
  const proxy = createServer((near) => {
    const far = connect(server.address);
    near.on('data', (chunk) => ((tapped.bytes += chunk.length), far.write(change(chunk))));
    near.on('close', () => far.destroy());
    far.on('error', () => {}).pipe(near.on('error', () => {}));
  });
  t.after(() => proxy.close());
  await once(proxy.listen(tapped.address), 'listening');
  return tapped;
}

test('what lies on a shelf is left alone until it is freed, and the room is then used again', needsShelf, (t) => {
  const shelf = Shelf.create();
  const open = OpenShelf.open(shelf.name);
  shelf.removeName();
  t.after(() => (shelf.close(), open.close()));
  const put = (id, length) => shelf.put(id, new Uint8Array(length).fill(id));
  assert.deepEqual([put(1, 2), put(2, 3), put(3, 1)], [0, 2, 5]);
  shelf.free(2);
  assert.deepEqual([put(4, 4), put(5, 2), put(6, 1), put(7, 2 ** 26)], [6, 2, 4, undefined]);
  const all = new Uint8Array(10);
  readShelf(open.fd, 0, all);
  assert.deepEqual([...all], [1, 1, 5, 5, 6, 3, 4, 4, 4, 4]);
  assert.deepEqual([open.reaches(10), open.reaches(11)], [true, false]);
  assert.throws(() => readShelf(open.fd, 1, all), /cut short/);
});

test(
  'large inputs skip the socket, each caller gets its own rows, and no file outlives them',
  needsShelf,
  async (t) => {
    const bench = workbench(t);
    const server = await bench.serverProcess();
    const tapped = await tap(t, bench, server);
    const clients = [bench.client([tapped]), bench.client([tapped])];
    const policy = await clients[0].load(await bench.add(times(2, { width: WIDTH })), 'cpu');
    for (const client of clients) await checkDoubles(client, policy, 64, 0);
    tapped.bytes = 0;
    const caller = async (_, index) => {
      for (let round = 0; round < 10; round++) {
        await checkDoubles(clients[index % 2], policy, [64, 65, 300, 1000][(index + round) % 4], 1000 * index + round);
      }
    };
    await Promise.all(Array.from({ length: 6 }, caller));
    assert.ok(tapped.bytes < 2 ** 16, `${tapped.bytes} bytes were sent`);
    assert.deepEqual(
      shelvesOf(server.child.pid).map((path) => path.endsWith('(deleted)')),
      [true, true],
    );
    const unanswered = checkDoubles(clients[0], policy, 1000, 0);
    for (const client of clients) client.close();
    await assert.rejects(unanswered, /was closed/);
    assert.deepEqual(shelvesOf(process.pid), []);
    await until(() => shelvesOf(server.child.pid).length === 0);
  },
);

test('a server that cannot open the shelf is sent the inputs', needsShelf, async (t) => {
  const bench = workbench(t);
  const { server, policy } = await bench.serve(times(2, { width: WIDTH }));
  const rename = (chunk) =>
    Buffer.from(chunk.toString('latin1').replace(/"name":"\w{32}"/, `"name":"${'0'.repeat(32)}"`), 'latin1');
  const tapped = await tap(t, bench, server, rename);
  const client = bench.client([tapped]);
  for (let round = 0; round < 3; round++) await checkDoubles(client, policy, 64, round);
  assert.ok(tapped.bytes > 3 * 2 ** 16);
  assert.deepEqual(shelvesOf(process.pid), []);
});

test('inputs on the shelf of a server that is lost are sent whole to the next', needsShelf, async (t) => {
  const bench = workbench(t);
  const first = await bench.serverProcess();
  const client = bench.client([first]);
  const policy = await client.load(await bench.add(times(2, { width: WIDTH })), 'cpu');
  await checkDoubles(client, policy, 64, 0);
  first.child.kill('SIGSTOP');
  const checked = checkDoubles(client, policy, 64, 1);
  await first.kill();
  await bench.server({ listen: { path: first.address } });
  await checked;
});
