import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import { connect, createServer } from 'node:net';
import { test } from 'node:test';
import { Channel } from '../../dist/wire/channel.js';
import { createMessage } from '../../dist/wire/message.js';

function watched(socket, onMessage = () => {}) {
  const events = new EventEmitter();
  const types = [];
  const reasons = [];
  const channel = new Channel(socket, {
    onMessage(message) {
      types.push(message.header.type);
      onMessage(message);
    },
    onClose: (reason) => events.emit('close', reasons.push(reason)),
    onDrain: () => events.emit('drain'),
  });
  return { socket, channel, events, types, reasons, closed: once(events, 'close') };
}

async function pair(t, onMessage) {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const near = watched(connect(server.address().port, '127.0.0.1'));
  const far = watched((await once(server, 'connection'))[0], onMessage);
  server.close();
  t.after(() => [near, far].forEach(({ channel }) => channel.close()));
  return { near, far };
}

const large = (type) => createMessage({ type }, [{ name: 'x', dtype: 'uint8', shape: [2 ** 25] }]);

test('end delivers all that was sent, and each side closes once with no reason', async (t) => {
  const { near, far } = await pair(t);
  near.channel.send(large('a'));
  near.channel.send(createMessage({ type: 'b' }));
  near.channel.end();
  await Promise.all([near.closed, far.closed]);
  near.channel.close(new Error('again'));
  assert.deepEqual([far.types, near.reasons, far.reasons], [['a', 'b'], [undefined], [undefined]]);
  assert.equal(near.channel.send(createMessage({ type: 'c' })), false);
});

test('a cut in mid-message is the reason for closing', async (t) => {
  const { near, far } = await pair(t);
  near.socket.end(createMessage({ type: 'a' }).bytes.subarray(0, 12));
  await far.closed;
  assert.match(far.reasons[0].message, /mid-message/);
});

test('another protocol is refused with its first bytes', async (t) => {
  const { near, far } = await pair(t);
  near.socket.write('GET / HTTP/1.1\r\n\r\n');
  await far.closed;
  assert.match(far.reasons[0].message, /Expected a Stepwell message.*GET \/ HT/);
});

test('an error from the callback closes the channel before the next message', async (t) => {
  const { near, far } = await pair(t, () => assert.fail('unwanted'));
  near.socket.write(Buffer.concat(['a', 'b'].map((type) => createMessage({ type }).bytes)));
  await far.closed;
  assert.deepEqual([far.types, far.reasons[0].message], [['a'], 'unwanted']);
});

test('a paused reader holds the writer back until it resumes', async (t) => {
  const { near, far } = await pair(t);
  far.channel.pause();
  assert.equal(near.channel.send(large('a')), false);
  await new Promise((resolve) => setTimeout(resolve, 50));
  assert.deepEqual([far.types, near.socket.writableNeedDrain], [[], true]);
  far.channel.resume();
  await once(near.events, 'drain');
  near.channel.end();
  await far.closed;
  assert.deepEqual(far.types, ['a']);
});
