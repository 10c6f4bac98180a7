import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Mailbox } from '../../dist/inference/mailbox.js';

const frameOf = (length) => Uint8Array.from({ length }, (_, at) => at + length);

test('a lane hears every ring, and takes a batch once', () => {
  const main = new Mailbox();
  const lane = new Mailbox(main.memory);
  const frames = [1, 8, 5001].map(frameOf);
  assert.ok(main.put(frames));
  main.ring();
  main.ring();
  assert.deepEqual([lane.hear(0), lane.take()], [true, frames]);
  assert.deepEqual([lane.hear(0), lane.take(), lane.hear(0)], [true, [], false]);
});

test('the end of a batch is told only if it was watched in time, and is collected once', () => {
  const main = new Mailbox();
  const lane = new Mailbox(main.memory);
  main.put([frameOf(8)]);
  assert.deepEqual([main.collect(), main.watch(), lane.end(1.5)], [undefined, true, true]);
  assert.deepEqual([main.collect(), main.collect()], [1.5, undefined]);
  main.watch();
  main.put([frameOf(8)]);
  assert.deepEqual([lane.end(2.5), main.watch(), main.collect()], [false, false, 2.5]);
});

test('frames that do not all fit are not put at all', () => {
  const mailbox = new Mailbox();
  assert.equal(mailbox.put([8, 2 ** 17, 2 ** 17].map(frameOf)), false);
  assert.deepEqual(mailbox.take(), []);
});
