import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { DTYPES } from '../../dist/core/tensors.js';
import { Child } from '../../dist/processes/child.js';
import { Channel } from '../../dist/wire/channel.js';
import { createMessage } from '../../dist/wire/message.js';
import { FIXTURES } from './support.js';

function startPeer(t, onMessage) {
  const child = new Child(process.env.STEPWELL_PYTHON, [join(FIXTURES, 'transpose.py')], {
    env: { PYTHONPATH: join(import.meta.dirname, '../../python') },
    extraStdio: ['pipe'],
    onOutput() {},
  });
  t.after(() => child.kill());
  return { child, channel: new Channel(child.process.stdio[3], { onMessage, onClose() {} }) };
}

test("Python reads and writes TypeScript's messages, in every dtype", async (t) => {
  const specs = DTYPES.map((dtype) => ({ name: `é ${dtype}`, dtype, shape: [2, 3] }));
  const others = [[], [0], [300_000]].map((shape) => ({ name: `[${shape}]`, dtype: 'float32', shape }));
  const sent = createMessage({ type: 'échange', list: [1, null] }, [...specs, ...others]);
  for (const { data } of sent.tensors.slice(0, specs.length)) {
    data.set([1, 1, 0, 1, 0, 0].map(typeof data[0] === 'bigint' ? BigInt : Number));
  }
  for (const { data } of sent.tensors.slice(specs.length)) data.fill(-Infinity);

  const { header, tensors } = await new Promise((resolve) => startPeer(t, resolve).channel.send(sent));
  assert.deepEqual([header.type, header.list], ['échange', [1, null]]);
  specs.forEach((spec, index) => {
    const { data, ...layout } = tensors[index];
    assert.deepEqual(layout, { ...spec, shape: [3, 2] });
    assert.deepEqual(Array.from(data, Number), [1, 1, 1, 0, 0, 0]);
  });
  assert.deepEqual(tensors.slice(specs.length), sent.tensors.slice(specs.length));
});

for (const [bytes, error] of [
  [Buffer.from('GET / HTTP/1.1'), /Expected a Stepwell message/],
  [createMessage({ type: 'cut' }).bytes.subarray(0, 12), /ended in mid-message/],
]) {
  test(`Python says: ${error.source}`, async (t) => {
    const { child, channel } = startPeer(t, assert.fail);
    channel.send({ bytes });
    channel.end();
    assert.match((await child.exited).tail, error);
  });
}
