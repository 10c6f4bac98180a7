import assert from 'node:assert/strict';
import { test } from 'node:test';
import { DTYPES } from '../../dist/core/tensors.js';
import { createMessage, WireError } from '../../dist/wire/message.js';
import { MessageReader } from '../../dist/wire/reader.js';

const SEEDS = Array.from({ length: 150 }, (_, seed) => seed);
const LIMIT_BYTES = 2 ** 16;

/** Gives integers from 0 to `bound - 1`. */
function generator(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}

const bytesOf = (data) => Buffer.from(data.buffer, data.byteOffset, data.byteLength);

function randomMessages(random) {
  return Array.from({ length: 1 + random(4) }, (_, id) => {
    const specs = Array.from({ length: random(4) }, (_, index) => ({
      name: `té${index}`,
      dtype: DTYPES[random(DTYPES.length)],
      shape: Array.from({ length: random(4) }, () => random(5)),
    }));
    const message = createMessage({ type: 'test', id, text: '語'.repeat(random(9)) }, specs);
    for (const { data } of message.tensors) bytesOf(data).forEach((_, i, bytes) => (bytes[i] = random(256)));
    return message;
  });
}

function contentOf({ header: { type, id, text }, tensors }) {
  return { type, id, text, tensors: tensors.map(({ data, ...spec }) => ({ ...spec, bytes: bytesOf(data) })) };
}

/** Feeds the stream in chunks of random sizes. */
function read(stream, random) {
  const messages = [];
  const reader = new MessageReader((message) => messages.push(message));
  reader.maxBytes = LIMIT_BYTES;
  try {
    for (let offset = 0; offset < stream.length;) {
      reader.push(stream.subarray(offset, (offset += 1 + random([2, 20, 2000][random(3)]))));
    }
    return { messages, midMessage: reader.midMessage };
  } catch (error) {
    return { messages, error };
  }
}

/** How many of the messages end at or before `offset`, and whether one ends exactly there. */
function wholeBefore(messages, offset) {
  let end = 0;
  const ends = messages.map(({ bytes }) => (end += bytes.length));
  return { count: ends.filter((one) => one <= offset).length, exact: offset === 0 || ends.includes(offset) };
}

test('messages survive any division into chunks', () => {
  for (const seed of SEEDS) {
    const random = generator(seed);
    const sent = randomMessages(random);
    const { messages, midMessage } = read(Buffer.concat(sent.map(({ bytes }) => bytes)), random);
    assert.deepEqual(messages.map(contentOf), sent.map(contentOf), `seed ${seed}`);
    assert.equal(midMessage, false);
  }
});

test('a stream cut at any byte gives the whole messages before the cut, and no other', () => {
  for (const seed of SEEDS.slice(0, 8)) {
    const random = generator(seed);
    const sent = randomMessages(random);
    const stream = Buffer.concat(sent.map(({ bytes }) => bytes));
    for (let cut = 0; cut < stream.length; cut++) {
      const { count, exact } = wholeBefore(sent, cut);
      const { messages, midMessage } = read(stream.subarray(0, cut), random);
      assert.deepEqual(messages.map(contentOf), sent.slice(0, count).map(contentOf), `seed ${seed}, cut ${cut}`);
      assert.equal(midMessage, !exact);
    }
  }
});

test('a corrupt stream gives a WireError or well-formed messages, and spares those before the damage', () => {
  let refused = 0;
  for (const seed of SEEDS) {
    const random = generator(seed);
    const sent = randomMessages(random);
    for (let trial = 0; trial < 20; trial++) {
      const stream = Buffer.concat(sent.map(({ bytes }) => bytes));
      const at = random(stream.length);
      const noise = Buffer.from(Array.from({ length: random(4) }, () => random(256)));
      // Replaces up to 3 bytes with up to 3 others, which covers changes, losses and insertions.
      const damaged = Buffer.concat([stream.subarray(0, at), noise, stream.subarray(at + random(4))]);
      const { messages, error } = read(damaged, random);
      assert.ok(!error || error instanceof WireError, `seed ${seed}: ${error?.stack}`);
      const { count } = wholeBefore(sent, at);
      assert.deepEqual(messages.slice(0, count).map(contentOf), sent.slice(0, count).map(contentOf));
      for (const { shape, data } of messages.flatMap(({ tensors }) => tensors)) {
        assert.equal(
          data.length,
          shape.reduce((a, b) => a * b, 1),
        );
      }
      if (error) refused++;
    }
  }
  assert.ok(refused > SEEDS.length * 5, `only ${refused} were refused`);
});

test('a header that is JSON but no message is refused', () => {
  const tensor = (fields) => ({ type: 't', tensors: [{ name: 'x', dtype: 'uint8', shape: [0], ...fields }] });
  const shapes = [[-1], [0.5], ['1'], [2 ** 40, 2 ** 40], [8], 3, [...Array(30).fill(2 ** 50), 0]];
  const headers = [
    ...[null, 3, [], {}, { type: 1 }, { type: 't', tensors: {} }, { type: 't', tensors: [null] }],
    ...['constructor', 'float8', 1].map((dtype) => tensor({ dtype })),
    ...shapes.map((shape) => tensor({ shape })),
  ];
  for (const header of headers) {
    const json = JSON.stringify(header);
    const bytes = Buffer.alloc(8 + Math.ceil(json.length / 8) * 8);
    bytes.writeUInt32LE(bytes.length);
    bytes.writeUInt32LE(json.length, 4);
    bytes.write(json, 8);
    assert.ok(read(bytes, generator(0)).error instanceof WireError, json);
  }
});

test('a message past the limit is refused from its first 8 bytes', () => {
  const { bytes } = createMessage({ type: 't' }, [{ name: 'x', dtype: 'uint8', shape: [LIMIT_BYTES] }]);
  assert.match(read(bytes.subarray(0, 8), generator(0)).error.message, /at most 65536 bytes/);
});

test('a message in used memory has the bytes of one in new memory, once its tensors are filled', () => {
  for (const seed of SEEDS) {
    for (const { header, tensors, bytes } of randomMessages(generator(seed))) {
      const again = createMessage(header, tensors, (length) => new Uint8Array(length + 24).fill(255).buffer);
      again.tensors.forEach(({ data }, at) => bytesOf(data).set(bytesOf(tensors[at].data)));
      assert.deepEqual(again.bytes, bytes, `seed ${seed}`);
    }
  }
});
