import assert from 'node:assert/strict';
import { test } from 'node:test';
import { node } from '../support/onnx.js';
import { ask, workbench } from './harness.js';
import { rowwise } from './models.js';

test('answers are whole when they are written over requests that the model passes straight through', async (t) => {
  const bench = workbench(t);
  const { server, client, policy } = await bench.serve(rowwise([node('Identity', ['x'], 'y')], [], { width: 64 }));
  const clients = [client, bench.client([server])];
  // Callers of several sizes take turns at the same spare buffers, on both sides of the wire. Some batches
  // go through a lane's mailbox or the clients' shelves, and some replies are too large for one write.
  const caller = async (_, index) => {
    for (let round = 0; round < 40; round++) {
      const length = 64 * [1, 16, 17, 48, 64, 1100][(index + round) % 6];
      const values = Array.from({ length }, (_, at) => at + 5000 * (40 * index + round));
      const reply = await ask(clients[index % 2], policy, values);
      reply.release();
      assert.deepEqual(reply.values, values);
    }
  };
  await Promise.all(Array.from({ length: 6 }, caller));
});
