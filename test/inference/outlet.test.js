import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Outlets, writeTo } from '../../dist/inference/outlet.js';
import { reopen } from '../../dist/wire/sockets.js';
import { workbench } from './harness.js';

const frameOf = (length) => new Uint8Array(randomBytes(length));
const bytesOf = (text) => new TextEncoder().encode(text);

/** Gives a function that connects a client to a new outlet. */
function outletsFor(t) {
  const outlets = new Outlets();
  const server = createServer({ pauseOnConnect: true }).listen(workbench(t).socketPath());
  t.after(() => server.close());
  const pair = async () => {
    const client = connect(server.address());
    const [accepted] = await once(server, 'connection');
    const open = reopen(accepted, (options) => outlets.open(options, (frame) => outlet.write(frame)));
    const outlet = open({ buffer: Buffer.alloc(8), callback: () => true });
    t.after(() => (client.destroy(), outlet.destroy()));
    return { client, outlet };
  };
  return { outlets, turns: outlets.turns, pair };
}

test('nothing comes between the start of a write that was cut and its rest', async (t) => {
  const { outlets, turns, pair } = outletsFor(t);
  const { client, outlet } = await pair();
  const [small, large, next, other, own] = [100, 2 ** 23, 200, 300, 400].map(frameOf);
  const expected = Buffer.concat([small, large, own, other, next]);
  const cut = writeTo(outlet, [small, large, next], turns);
  assert.deepEqual([cut.cut, cut.frames.length], [true, 2]);
  const received = buffer(client);
  outlet.write(own);
  const refused = writeTo(outlet, [other], turns);
  assert.deepEqual(refused, { ticket: outlet.ticket, frames: [other], cut: false });
  outlets.deliver(refused);
  outlets.deliver(cut);
  outlet.end();
  assert.ok(expected.equals(await received));
});

test('a reply for a client that has gone does not reach the one that has its descriptor', async (t) => {
  const { outlets, turns, pair } = outletsFor(t);
  const gone = await pair();
  await Promise.all([gone.client, gone.outlet].map((socket) => once(socket.destroy(), 'close')));
  const { client, outlet } = await pair();
  assert.equal(outlet.fd, gone.outlet.fd);
  outlets.deliver(writeTo(gone.outlet, [bytesOf('late')], turns));
  assert.equal(writeTo(outlet, [bytesOf('own')], turns), undefined);
  outlet.end();
  assert.equal(`${await buffer(client)}`, 'own');
});

test('a socket is neither written nor closed while a lane writes to it', async (t) => {
  const { turns, pair } = outletsFor(t);
  const { client, outlet } = await pair();
  const received = buffer(client);
  // The frame's length is read in the middle of the lane's turn.
  let turn;
  const spy = Object.defineProperty(bytesOf('lane '), 'length', { get: () => ((turn ??= turns[outlet.fd]), 5) });
  writeTo(outlet, [spy], turns);
  for (const [act, happened] of [
    [(done) => outlet.write('main', done), () => outlet.writableLength === 0],
    [(done) => outlet.destroy().once('close', done), () => outlet.closed],
  ]) {
    turns[outlet.fd] = turn;
    const done = new Promise(act);
    await sleep(5);
    assert.equal(happened(), false);
    turns[outlet.fd] = outlet.ticket;
    await done;
  }
  assert.equal(`${await received}`, 'lane main');
});
