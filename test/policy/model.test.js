import assert from 'node:assert/strict';
import { test } from 'node:test';
import { sizeOf, tensorOf } from '../../dist/core/tensors.js';
import { narrowTo } from '../../dist/policy/model.js';
import { decodeModel } from '../../dist/policy/onnx.js';
import { ELEMENT_TYPES, graph, integers, mlp, node, randomTensor, tensor, value } from '../support/onnx.js';
import { counting, endingIn, identity, twoLayerLstm } from './graphs.js';
import { forwardOf, modelOf, originalForwardOf, refusal } from './serve.js';

const ROWS = 5;

function assertClose(actual, expected) {
  assert.equal(actual.length, expected.length);
  actual.forEach((number, at) =>
    assert.ok(Math.abs(number - Number(expected[at])) < 1e-5, `${actual} is not ${expected}`),
  );
}

/** Checks that both served graphs give, for each row, what the file as it was written gives. */
async function assertServedAsExported(parts) {
  const model = await modelOf(parts);
  const [original, single, batched] = await Promise.all([
    originalForwardOf(parts),
    forwardOf(model.single),
    forwardOf(model.batched),
  ]);
  const inputs = model.inputs.map((spec, at) => {
    const input = tensorOf({ ...spec, shape: [ROWS, ...spec.shape] });
    input.data.forEach((_, place) => (input.data[place] = Math.sin(place * 1.7 + at)));
    return input;
  });
  const rowOf = ({ shape, data, ...rest }, row) => {
    const size = sizeOf(shape.slice(1));
    return { ...rest, shape: [1, ...shape.slice(1)], data: data.slice(row * size, (row + 1) * size) };
  };
  const all = await batched(inputs);
  assert.deepEqual(
    all.map(({ shape }) => shape),
    model.outputs.map(({ shape }) => [ROWS, ...shape]),
  );
  for (let row = 0; row < ROWS; row++) {
    const given = inputs.map((input) => rowOf(input, row));
    const declared = parts.inputs.map(({ type }) => type.tensorType.shape.dim.map(({ dimValue = 1 }) => dimValue));
    const expected = await original(given.map((input, at) => ({ ...input, shape: declared[at] })));
    const alone = await single(given);
    expected.forEach(({ data }, at) => {
      assert.equal(alone[at].shape[0], 1);
      assertClose(alone[at].data, data);
      assertClose(rowOf(all[at], row).data, data);
    });
  }
  return model;
}

const dense = [randomTensor('w', [4, 3]), randomTensor('b', [3], 2)];

test('a free batch, and one fixed at 1, are both served with a free one', async () => {
  for (const [batch, rowAxis] of [
    ['batch', 'free'],
    [1, 'fixed'],
  ]) {
    const model = await assertServedAsExported(mlp({ sizes: [4, 8, 2], batch }));
    assert.equal(model.description.rowAxis, rowAxis);
    assert.deepEqual(model.inputs, [{ name: 'obs', dtype: 'float32', shape: [4] }]);
    assert.deepEqual(model.outputs, [{ name: 'logits', dtype: 'float32', shape: [2] }]);
  }
});

test('shapes and constants that were fixed for one row are widened', async () => {
  await assertServedAsExported({
    inputs: [value('image', [1, 2, 2])],
    outputs: [value('both', [1, 5]), value('constant', [3]), value('squeezed', [3]), value('scalar', [])],
    nodes: [
      node('Constant', [], 'flat', { value: integers('', [1, -1]) }),
      node('Reshape', ['image', 'flat'], 'x'),
      node('Gemm', ['x', 'w', 'b'], 'y'),
      node('Concat', ['y', 'logStd'], 'both', { axis: 1 }),
      node('Exp', ['b'], 'constant'),
      node('Squeeze', ['y', 'zero'], 'squeezed'),
      node('Gemm', ['y', 'v'], 'worth'),
      node('Squeeze', ['worth'], 'scalar'),
    ],
    initializers: [...dense, randomTensor('logStd', [1, 2], 3), randomTensor('v', [3, 1], 4), integers('zero', [0])],
  });
});

test('a row that the graph takes out by its index is widened', async () => {
  await assertServedAsExported({
    inputs: [value('x', [1, 4])],
    outputs: [value('first', [3])],
    nodes: [node('Gemm', ['x', 'w', 'b'], 'y'), node('Gather', ['y', 'zero'], 'first')],
    initializers: [...dense, tensor('zero', [], [0], 'int64')],
  });
});

test('a batch fixed above 1 is widened, and a row alone gets what it gets in the file', async () => {
  const lstm = twoLayerLstm();
  const parts = {
    ...lstm,
    inputs: [value('input', [2, 3]), value('a', [2, 2, 3]), value('b', [2, 2, 3])],
    outputs: [value('7', [2, 3]), value('8', [2, 2, 3]), value('9', [2, 2, 3])],
    initializers: lstm.initializers.map((each) => (each.name === 'sequence' ? integers('sequence', [1, 2, 3]) : each)),
  };
  const [model, ofOneRow] = [await modelOf(parts), await modelOf(lstm)];
  assert.deepEqual([model.description.fixedRows, model.inputs], [2, ofOneRow.inputs]);
  for (const [graph, rows] of [
    ['single', 1],
    ['batched', ROWS],
  ]) {
    const inputs = model.inputs.map((spec, at) => {
      const input = tensorOf({ ...spec, shape: [rows, ...spec.shape] });
      return { ...input, data: input.data.map((_, place) => Math.sin(place + at)) };
    });
    const [actual, expected] = await Promise.all(
      [model, ofOneRow].map(async (each) => (await forwardOf(each[graph]))(inputs)),
    );
    expected.forEach(({ data }, at) => assertClose(actual[at].data, data));
  }
});

test('a graph cut down to some outputs leaves out the networks behind the others', async () => {
  const [actor, critic] = [mlp({ sizes: [4, 8, 2] }), mlp({ sizes: [4, 8, 1], output: 'value' })];
  const joined = (part) => [...actor[part], ...critic[part]];
  const { batched } = await modelOf({
    ...actor,
    outputs: joined('outputs'),
    nodes: joined('nodes'),
    initializers: joined('initializers'),
  });
  const narrow = narrowTo(batched, ['logits']);
  assert.equal(decodeModel(narrow.bytes).graph.node.filter(({ opType }) => opType === 'Gemm').length, 2);
  const input = [{ name: 'obs', dtype: 'float32', shape: [1, 4], data: Float32Array.of(1, 2, 3, 4) }];
  assert.deepEqual(await (await forwardOf(narrow))(input), await (await forwardOf(batched))(input, ['logits']));
  assert.equal(narrowTo(batched, ['logits', 'value']), undefined);
});

test('a graph with no row axis is given one', async () => {
  const edges = { inputs: [value('x', [4])], outputs: [value('p', [3]), value('pick', [], 'int64')] };
  const layer = (from) => [node('MatMul', [from, 'w'], 'y'), node('Add', ['y', 'b'], 'z')];
  const model = await assertServedAsExported({
    ...edges,
    nodes: [
      ...layer('x'),
      node('Softmax', ['z'], 'p', { axis: 0 }),
      node('ArgMax', ['z'], 'pick', { axis: 0, keepdims: 0 }),
    ],
    initializers: dense,
  });
  assert.equal(model.description.rowAxis, 'none');
  await assertServedAsExported({
    inputs: edges.inputs,
    outputs: edges.outputs.slice(0, 1),
    nodes: [
      node('Unsqueeze', ['x', 'zero'], 'row'),
      ...layer('row'),
      node('Softmax', ['z'], 's', { axis: 1 }),
      node('Squeeze', ['s', 'zero'], 'p'),
    ],
    initializers: [...dense, integers('zero', [0])],
  });
});

test("an LSTM's state is served with its rows first, and paired by the graph's structure", async () => {
  const { description } = await assertServedAsExported(twoLayerLstm());
  assert.deepEqual(
    description.inputs.map(({ shape, settings }) => [shape, settings.state]),
    [
      [[3], undefined],
      [[2, 3], '9'],
      [[2, 3], '8'],
    ],
  );
});

test('state is paired by name, or by being the only one of its shape', async () => {
  for (const [input, output] of [
    ['h_in', 'h_out'],
    ['hidden', 'next_hidden'],
    ['h0', 'hn'],
    ['state_in_0', 'state_out_0'],
    ['memory', '12'],
  ]) {
    assert.equal((await modelOf(counting(input, output))).description.inputs[1].settings.state, output);
  }
});

test('a dummy state_ins is not served', async () => {
  const parts = mlp({ sizes: [4, 2] });
  parts.inputs.push(value('state_ins', ['batch']), value('seq_lens', ['batch'], 'int32'));
  parts.outputs.push(value('state_outs', ['batch']));
  parts.nodes.push(node('Identity', ['state_ins'], 'state_outs'));
  const model = await modelOf(parts);
  assert.deepEqual(model.description.unusedInputs, ['state_ins', 'seq_lens']);
  const outputs = await (await forwardOf(model.batched))([tensorOf({ ...model.inputs[0], shape: [3, 4] })]);
  assert.deepEqual(
    outputs.map(({ name, shape }) => [name, shape]),
    [['logits', [3, 2]]],
  );
});

test('an ignored output is not computed, so it cannot prevent batching', async () => {
  const parts = identity([2]);
  parts.outputs.push(value('most', []));
  parts.nodes.push(node('ReduceMax', ['obs'], 'most', { keepdims: 0 }));
  assert.equal((await modelOf(parts)).batched, undefined);
  const model = await modelOf(parts, { sidecar: { outputs: { most: 'ignore' } } });
  const outputs = await (await forwardOf(model.batched))([tensorOf({ ...model.inputs[0], shape: [3, 2] })]);
  assert.deepEqual([outputs.map(({ name }) => name), model.description.unusedOutputs], [['output'], ['most']]);
  assert.match(await refusal(modelOf(identity([2]), { sidecar: { outputs: { output: 'ignore' } } })), /ignores all/);
});

test('float16 and int64 are cast at the edges, and uint8 stays', async () => {
  for (const [dtype, served] of [
    ['float16', 'float32'],
    ['int64', 'int32'],
    ['uint8', 'uint8'],
  ]) {
    const model = await modelOf(identity([2], 'y', { dtype }));
    const input = tensorOf({ ...model.inputs[0], shape: [1, 2] });
    input.data.set([3, 200]);
    const [output] = await (await forwardOf(model.batched))([input]);
    assert.deepEqual([input.dtype, output.dtype, ...output.data], [served, served, 3, 200]);
  }
});

test("an output's size is worked out when the file does not declare it", async () => {
  const declaring = (shape) => endingIn('Tanh', mlp({ sizes: [4, 3] }), {}, value('y', shape));
  assert.deepEqual((await assertServedAsExported(declaring(['rows', 'width']))).outputs[0].shape, [3]);
  const model = await modelOf(declaring(undefined));
  const [output] = await (await forwardOf(model.batched))([tensorOf({ ...model.inputs[0], shape: [2, 4] })]);
  assert.deepEqual([model.outputs[0].shape, output.shape], [[-1], [2, 3]]);
});

test('a choice for each of several entities is served as it is', async () => {
  const model = await assertServedAsExported({
    inputs: [value('x', [1, 2, 4])],
    outputs: [value('picks', [1, 2], 'int64')],
    nodes: [node('MatMul', ['x', 'w'], 'scores'), node('ArgMax', ['scores'], 'picks', { axis: -1, keepdims: 0 })],
    initializers: dense,
  });
  assert.equal(model.outputs.length, 1);
});

test('large weights stay on disk, wherever the file keeps them', async () => {
  const parts = mlp({ sizes: [3, 201, 201, 2], batch: 1 });
  const { single, batched } = await assertServedAsExported(parts);
  assert.ok(single.bytes.buffer.byteLength < 20_000 && batched.bytes.buffer.byteLength < 20_000);
  const external = await modelOf(parts, { external: true });
  const input = [tensorOf({ ...external.inputs[0], shape: [1, 3] })];
  assert.deepEqual(await (await forwardOf(external.batched))(input), await (await forwardOf(batched))(input));
});

test('a graph that branches on its data keeps its branch, and is not batched', async () => {
  // The second network reads past the end of a list, so it fails whenever it is run.
  const second = graph({
    outputs: [value('late', [1, 1])],
    nodes: [node('Cast', ['x'], 'at', { to: ELEMENT_TYPES.int64 }), node('Gather', ['table', 'at'], 'late')],
    initializers: [randomTensor('table', [20_000])],
  });
  const first = graph({ outputs: [value('early', [1, 1])], nodes: [node('Neg', ['x'], 'early')] });
  const model = await modelOf({
    inputs: [value('x', [1, 1])],
    outputs: [value('y', [1, 1])],
    nodes: [
      node('Less', ['x', 'limit'], 'small'),
      node('If', ['small'], 'y', { then_branch: second, else_branch: first }),
    ],
    initializers: [tensor('limit', [], [30_000])],
  });
  assert.equal(model.batched, undefined);
  assert.match(model.unbatchable, /branches on its data/);
  const forward = await forwardOf(model.single);
  const run = async (x) =>
    (await forward([{ ...model.inputs[0], shape: [1, 1], data: Float32Array.of(x) }]))[0].data[0];
  assert.equal(await run(40_000), -40_000);
  assert.equal(await run(7), Buffer.from(second.initializer[0].rawData).readFloatLE(7 * 4));
  await assert.rejects(run(25_000), /out of data bounds/);
});

test('a branch on a shape does not prevent batching, but a reduction over all rows does', async () => {
  const branch = (opType) => graph({ outputs: [value(opType, [1, 2])], nodes: [node(opType, ['x'], opType)] });
  await assertServedAsExported({
    inputs: [value('x', [1, 2])],
    outputs: [value('y', [1, 2])],
    nodes: [
      node('Shape', ['x'], 'width', { start: 1 }),
      node('Equal', ['width', 'two'], 'pair'),
      node('If', ['pair'], 'y', { then_branch: branch('Neg'), else_branch: branch('Abs') }),
    ],
    initializers: [integers('two', [2])],
  });
  const nodes = [node('ReduceMax', ['obs'], 'most'), node('Div', ['obs', 'most'], 'output')];
  assert.match((await modelOf({ ...identity([2]), nodes })).unbatchable, /mixes the rows of a batch \(ReduceMax\)/);
});

test('a sidecar is laid over embedded settings', async () => {
  const settings = { observation: { divide: 2, transpose: [0] }, action: { scaling: 'tanh' } };
  const { description } = await modelOf({ ...identity([2]), settings }, { sidecar: { observation: { divide: 4 } } });
  assert.deepEqual(description.sidecar, { observation: { divide: 4, transpose: [0] }, action: { scaling: 'tanh' } });
  assert.match(
    await refusal(modelOf({ ...identity([2]), settings: { acton: {} } })),
    /metadata .*\n.*Did you mean action/,
  );
});

test('a sidecar that speaks of what the model lacks is refused', async () => {
  const refused = (sidecar, parts = identity([2])) => refusal(modelOf(parts, { sidecar }));
  assert.match(await refused({ outputs: { outptu: 'logits' } }), /outputs are output\. Did you mean output\?/);
  assert.match(await refused({ inputs: { ob: { divide: 2 } } }), /Did you mean obs\?/);
  assert.match(await refused({ inputs: { a: { state: '7' } } }, twoLayerLstm()), /sizes differ/);
  assert.match(await refused({ observation: { divide: 2 } }, counting('goal', 'other')), /under inputs\.NAME/);
  assert.match(
    await refused({ observation: { divide: 255 } }, identity([2], 'y', { dtype: 'uint8' })),
    /whole numbers/,
  );
});
