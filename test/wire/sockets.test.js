import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { test } from 'node:test';
import { Channel } from '../../dist/wire/channel.js';
import { packMessage } from '../../dist/wire/message.js';
import { reopen } from '../../dist/wire/sockets.js';
import { giveBack } from '../../dist/wire/spares.js';

const LENGTHS = [9, 4096, 4097, 65_535, 65_536, 16, 131_080, 200_000, 3_000_001, 24];

function frameOf(length) {
  const frame = randomBytes(length);
  frame.writeBigUInt64LE(BigInt(length));
  return frame;
}

const messageOf = (length) =>
  packMessage({ type: 'a' }, [{ name: 'x', dtype: 'uint8', shape: [length], data: randomBytes(length) }]).bytes;

/** Sends each stream on a connection of its own, all at once. Gives what came out of each, and why it closed. */
async function deliver(streams, open) {
  const server = createServer({ pauseOnConnect: true }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const pairs = [];
  for (const stream of streams) {
    const near = connect(server.address().port, '127.0.0.1');
    pairs.push({ stream, near, far: (await once(server, 'connection'))[0] });
  }
  server.close();
  const receive = ({ stream, near, far }) =>
    new Promise((resolve) => {
      const received = [];
      const keep = (kind, bytes) => (received.push([kind, Buffer.from(bytes)]), giveBack(bytes.buffer));
      new Channel(open(far), {
        onMessage: ({ bytes }) => keep('message', bytes),
        onFrame: (frame) => keep('frame', frame),
        onClose: (reason) => resolve({ received, reason }),
      });
      near.end(stream);
    });
  return Promise.all(pairs.map(receive));
}

for (const [kind, open] of Object.entries({ ordinary: (socket) => socket.resume(), reopened: reopen })) {
  test(`${kind} sockets deliver their own frames and messages whole and in order`, async () => {
    const sent = [LENGTHS, LENGTHS.toReversed()].map((lengths) =>
      lengths.flatMap((length) => [
        ['frame', frameOf(length)],
        ['message', messageOf(length)],
      ]),
    );
    const streams = sent.map((parts) => Buffer.concat(parts.map(([, bytes]) => bytes)));
    assert.deepEqual(
      await deliver(streams, open),
      sent.map((received) => ({ received, reason: undefined })),
    );
  });

  test(`${kind} sockets report a cut in a long frame, and do not deliver it`, async () => {
    const [{ received, reason }] = await deliver([frameOf(3_000_000).subarray(0, 1_000_000)], open);
    assert.deepEqual([received, reason.message], [[], 'The connection ended in mid-message.']);
  });
}
