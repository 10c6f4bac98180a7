import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Mailbox } from '../../dist/inference/mailbox.js';

const frameOf = (length) => Uint8Array.from({ length }, (_, at) => at + length);

test('a lane that is rung again before its answers are taken leaves them alone', () => {
  const main = new Mailbox();
  const lane = new Mailbox(main.memory);
  const [orders, answers] = [[1, 8, 5001].map(frameOf), [70, 3].map(frameOf)];
  assert.ok(main.put('orders', orders));
  main.ring();
  main.ring();
  assert.deepEqual([lane.hear(0), lane.take('orders')], [true, orders]);
  assert.ok(lane.put('answers', answers));
  assert.deepEqual([lane.hear(0), lane.take('orders'), lane.hear(0)], [true, [], false]);
  assert.deepEqual([main.take('answers'), main.take('answers')], [answers, []]);
});

test('frames that do not all fit are not put at all', () => {
  const mailbox = new Mailbox();
  assert.equal(mailbox.put('orders', [8, 2 ** 17, 2 ** 17].map(frameOf)), false);
  assert.deepEqual(mailbox.take('orders'), []);
});
