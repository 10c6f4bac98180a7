import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ModelError } from '../../dist/inference/client.js';
import { MAX_FORMS } from '../../dist/inference/protocol.js';
import { ELEMENT_TYPES, integers, mlp, node, tensor, value } from '../support/onnx.js';
import { ask, noise, workbench } from './harness.js';
import { greedy, halfMlp, lookup, rowwise, times } from './models.js';

/** Each row's output when it is sent alone, and when all are sent at once in requests of several sizes. */
async function aloneAndTogether({ client, policy }, values, width, input) {
  const rows = values.length / width;
  const send = async (first, count) =>
    (await ask(client, policy, values.slice(first * width, (first + count) * width), input)).values;
  const alone = [];
  for (let row = 0; row < rows; row++) alone.push(...(await send(row, 1)));
  const together = await Promise.all([send(0, 5), send(5, 1), send(6, 18), send(24, rows - 24)]);
  return [alone, together.flat()];
}

test('each caller gets its own rows from a batch that two clients share', async (t) => {
  const bench = workbench(t);
  const { server, client, policy } = await bench.serve(times(2), { lanes: 1 });
  const other = bench.client([server]);
  await other.load(policy.hash, 'cpu');
  const inputs = [10, 2, 10, 1, 257].map((rows, caller) => noise(rows * 3).map((x) => Math.fround(x + caller)));
  const replies = await Promise.all(inputs.map((values, i) => ask(i % 2 ? other : client, policy, values)));
  replies.forEach(({ values }, i) =>
    assert.deepEqual(
      values,
      inputs[i].map((x) => 2 * x),
    ),
  );
  const shared = replies.filter(({ batch }) => batch.id === replies[0].batch.id);
  assert.equal(
    replies[0].batch.rows,
    shared.reduce((rows, { values }) => rows + values.length / 3, 0),
  );

  const pair = await Promise.all([client, other].map((one) => ask(one, policy, [1, 2, 3])));
  assert.equal(pair[0].batch.id, pair[1].batch.id);
  assert.notEqual(pair[0].batch.id, replies[0].batch.id);
  const { rows, device, queueMs, forwardMs } = pair[0].batch;
  assert.deepEqual([rows, device, queueMs > 0, forwardMs > 0], [2, 'cpu', true, true]);
});

test('a network gives the same bits alone, in any batch, and with its batch fixed at 1', async (t) => {
  const bench = workbench(t);
  const values = noise(5000 * 4);
  const free = await bench.serve(mlp({ sizes: [4, 64, 64, 2] }));
  const fixed = await bench.serve(mlp({ sizes: [4, 64, 64, 2], batch: 1 }), { lanes: 1 });
  for (const { policy } of [free, fixed]) {
    assert.deepEqual([policy.batching !== 'single', policy.reproducible, policy.notes], [true, true, []]);
  }
  const [alone, together] = await aloneAndTogether(free, values.slice(0, 400), 4);
  assert.deepEqual(together, alone);
  const { values: many } = await ask(fixed.client, fixed.policy, values);
  assert.deepEqual(many.slice(0, 200), alone);
  assert.deepEqual((await ask(free.client, free.policy, values)).values, many);
});

test('a client may send more kinds of request than a connection remembers', async (t) => {
  const { client, policy } = await workbench(t).serve(times(2));
  // Each copy of the policy gets forms of its own. Neighbours differ, so that a request read by the wrong form shows.
  const copies = Array.from({ length: MAX_FORMS + 45 }, () => ({ ...policy }));
  for (let round = 0; round < 2; round++) {
    const replies = await Promise.all(
      copies.map((copy, i) => ask(client, copy, [i % 256, 1, round], { dtype: i % 3 ? 'uint8' : 'float32' })),
    );
    replies.forEach(({ values }, i) => assert.deepEqual(values, [2 * (i % 256), 2, 2 * round]));
  }
});

test('a reply may be far larger than its request, and of another shape than the last', async (t) => {
  const { client, policy } = await workbench(t).serve({
    inputs: [value('x', [1, 1], 'int32')],
    outputs: [value('y', [1, 'width'], 'int32')],
    nodes: [
      node('ReduceMax', ['x'], 'width', { axes: [0], keepdims: 0 }),
      node('Cast', ['width'], 'wide', { to: ELEMENT_TYPES.int64 }),
      node('Concat', ['one', 'wide'], 'shape', { axis: 0 }),
      node('Expand', ['x', 'shape'], 'y'),
    ],
    initializers: [integers('one', [1])],
  });
  for (const width of [3, 5000, 3, 200_000, 1]) {
    const { outputs, values } = await ask(client, policy, [width]);
    assert.deepEqual([outputs[0].shape, values], [[1, width], Array(width).fill(width)]);
  }
});

test('operators whose last few values round differently give the same bits in any batch', async (t) => {
  const bench = workbench(t);
  const verdicts = [];
  for (const operator of ['Exp', 'Softplus', 'Sin', 'Elu']) {
    const served = await bench.serve(rowwise([node(operator, ['x'], 'y')]));
    const [alone, together] = await aloneAndTogether(served, noise(900), 3);
    assert.deepEqual(together, alone, operator);
    verdicts.push(served.policy.batching);
  }
  assert.ok(verdicts.includes('padded') && !verdicts.includes('single'), verdicts.join());
});

const MIXERS = {
  'subtracts the mean of its batch': rowwise([
    node('ReduceMean', ['x'], 'mean', { axes: [0] }),
    node('Sub', ['x', 'mean'], 'y'),
  ]),
  'adds a trace of earlier rows': rowwise(
    [node('CumSum', ['x', 'axis'], 'sums'), node('Mul', ['sums', 'trace'], 'small'), node('Add', ['x', 'small'], 'y')],
    [tensor('axis', [], [0], 'int64'), tensor('trace', [], [1e-7])],
  ),
  'quantises by the range of its batch': rowwise([
    node('DynamicQuantizeLinear', ['x'], ['bytes', 'scale', 'zero']),
    node('DequantizeLinear', ['bytes', 'scale', 'zero'], 'y'),
  ]),
  'has a batch of 1 built in': rowwise(
    [node('Transpose', ['x'], 'turned'), node('Reshape', ['turned', 'shape'], 'y')],
    [integers('shape', [-1, 3])],
    { batch: 1 },
  ),
};
for (const [does, parts] of Object.entries(MIXERS)) {
  test(`a graph that ${does} is served a row at a time, and says so`, async (t) => {
    const served = await workbench(t).serve(parts);
    assert.equal(served.policy.batching, 'single');
    assert.match(served.policy.notes[0], /a row at a time/);
    const [alone, together] = await aloneAndTogether(served, noise(120), 3);
    assert.deepEqual(together, alone);
  });
}

test('rows of unknown width are checked at first use, and only like ones share a batch', async (t) => {
  const bench = workbench(t);
  const { client, policy } = await bench.serve(times(2, { width: 'width' }));
  const replies = await Promise.all(
    [2, 3, 2].map((width) => ask(client, policy, [1, 2, 3, 4, 5, 6], { shape: [width] })),
  );
  for (const { values } of replies) assert.deepEqual(values, [2, 4, 6, 8, 10, 12]);
  assert.deepEqual(
    replies.map(({ outputs }) => outputs[0].shape),
    [
      [3, 2],
      [2, 3],
      [3, 2],
    ],
  );

  const sums = rowwise([node('CumSum', ['x', 'axis'], 'y')], [tensor('axis', [], [0], 'int64')], { width: 'width' });
  const mixer = await client.load(await bench.add(sums), 'cpu');
  assert.deepEqual((await ask(client, mixer, [1, 2, 3, 4], { shape: [2] })).values, [1, 2, 3, 4]);
});

test('a failure names its rows, and spares the other requests of its batch', async (t) => {
  const { client, policy } = await workbench(t).serve(lookup, { lanes: 1 });
  const sent = [[0, 1], [2, 9, 3, 0, 0, 7, 1], [3]].map((indexes) => ask(client, policy, indexes));
  const [before, failed, after] = await Promise.allSettled(sent);
  assert.deepEqual([before.value.values, after.value.values], [[10, 20], [40]]);
  assert.ok(failed.reason instanceof ModelError);
  assert.deepEqual(failed.reason.rows, [1, 5]);
  assert.match(failed.reason.message, /out of data bounds/);
  assert.deepEqual((await ask(client, policy, [2])).values, [30]);
});

test('NaN in one row stays in that row', async (t) => {
  const { client, policy } = await workbench(t).serve(mlp({ sizes: [2, 16, 1], activation: 'Softplus' }));
  const clean = (await ask(client, policy, [1, 2, 3, 4, 5, 6])).values;
  const { values } = await ask(client, policy, [1, 2, NaN, 4, 5, 6]);
  assert.deepEqual([values[0], values[2]], [clean[0], clean[2]]);
});

test('running out of memory shrinks the pass, and every row is still answered', async (t) => {
  const { server, client, policy } = await workbench(t).serve(greedy(100));
  assert.notEqual(policy.batching, 'single');
  const values = noise(3 * 700);
  assert.deepEqual(
    (await ask(client, policy, values)).values,
    values.map((x) => 2 * x),
  );
  assert.match(server.logged.join('\n'), /ran out of memory, so a pass now holds at most 64 rows/);
});

test('bytes are accepted for float32, and half precision is padded', async (t) => {
  const bench = workbench(t);
  const { client, policy } = await bench.serve(times(2));
  assert.deepEqual((await ask(client, policy, [0, 7, 255], { dtype: 'uint8' })).values, [0, 14, 510]);
  const half = await client.load(await bench.add(halfMlp([2, 8, 2])), 'cpu');
  assert.equal(half.batching, 'padded');
  const [alone, together] = await aloneAndTogether({ client, policy: half }, noise(80), 2);
  assert.deepEqual(together, alone);
});

test('a graph with its own noise is batched by its other outputs', async (t) => {
  const parts = times(2);
  parts.nodes.push(node('RandomNormalLike', ['x'], 'noise'));
  parts.outputs.push(value('noise', ['batch', 3]));
  const { policy } = await workbench(t).serve(parts);
  assert.deepEqual([policy.batching, policy.reproducible], ['free', true]);
});

test('a graph that takes an index as a float is checked on inputs that it accepts', async (t) => {
  const nodes = [node('Cast', ['x'], 'index', { to: ELEMENT_TYPES.int64 }), ...lookup.nodes];
  const { client, policy } = await workbench(t).serve({ ...lookup, inputs: [value('x', ['batch'])], nodes });
  assert.notEqual(policy.batching, 'single');
  assert.deepEqual((await ask(client, policy, [3, 0])).values, [40, 10]);
});

test('a request that does not fit the model is refused with both shapes', async (t) => {
  const { client, policy } = await workbench(t).serve(times(2));
  await assert.rejects(ask(client, policy, [1, 2], { shape: [2] }), {
    name: 'InputError',
    message: 'The policy takes rows of "x" float32[3], but a request has "x" float32[2].',
  });
  await assert.rejects(client.request(policy, 1, policy.description.inputs, ['z']).send(), /asks for \[z\]/);
  assert.throws(() => client.request(policy, 2 ** 21, policy.description.inputs, ['y']), /1 to 1048576 rows/);
});
