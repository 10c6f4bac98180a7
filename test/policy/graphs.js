/** Small policies whose right answers can be worked out by hand. */
import { integers, node, randomTensor, tensor, value } from '../support/onnx.js';

/** Its output is its input, so a test can feed it any output and see any input. */
export function identity(shape, output = 'output', { input = 'obs', dtype } = {}) {
  return {
    inputs: [value(input, ['batch', ...shape], dtype)],
    outputs: [value(output, ['batch', ...shape], dtype)],
    nodes: [node('Identity', [input], output)],
  };
}

/** `parts` with one more operator on the way to its only output. */
export function endingIn(opType, parts, attributes, output = parts.outputs[0]) {
  const before = parts.outputs[0].name;
  const nodes = parts.nodes.map((each) => ({
    ...each,
    output: each.output.map((name) => (name === before ? 'raw' : name)),
  }));
  return { ...parts, outputs: [output], nodes: [...nodes, node(opType, ['raw'], output.name, attributes)] };
}

/** Cuts its input into outputs, given as `{ name: size }`. */
export function splitInto(sizes) {
  const total = Object.values(sizes).reduce((sum, size) => sum + size);
  return {
    inputs: [value('obs', ['batch', total])],
    outputs: Object.entries(sizes).map(([name, size]) => value(name, ['batch', size])),
    nodes: [node('Split', ['obs', 'sizes'], Object.keys(sizes), { axis: 1 })],
    initializers: [integers('sizes', Object.values(sizes))],
  };
}

/** Joins its inputs, given as `{ name: size }`, into one output. */
export function joining(sizes) {
  const total = Object.values(sizes).reduce((sum, size) => sum + size);
  return {
    inputs: Object.entries(sizes).map(([name, size]) => value(name, ['batch', size])),
    outputs: [value('output', ['batch', total])],
    nodes: [node('Concat', Object.keys(sizes), 'output', { axis: 1 })],
  };
}

/** Its action is its state plus 1, and so is its next state. */
export function counting(stateIn = 'h_in', stateOut = 'h_out') {
  return {
    inputs: [value('obs', [1, 1]), value(stateIn, [1, 1])],
    outputs: [value('action', [1, 1]), value(stateOut, [1, 1])],
    nodes: [node('Add', [stateIn, 'one'], stateOut), node('Identity', [stateOut], 'action')],
    initializers: [tensor('one', [], [1])],
  };
}

/** Two LSTM layers as PyTorch exports them for one row: state on axis 1, fixed reshapes, and names that say nothing. */
export function twoLayerLstm() {
  const layer = (at, from) => [
    node('Slice', ['a', `from${at}`, `from${at + 1}`, 'from0'], `h${at}`),
    node('Slice', ['b', `from${at}`, `from${at + 1}`, 'from0'], `c${at}`),
    node('LSTM', [from, `W${at}`, `R${at}`, '', '', `h${at}`, `c${at}`], [`y${at}`, `hn${at}`, `cn${at}`], {
      hidden_size: 3,
    }),
    node('Transpose', [`y${at}`], `t${at}`, { perm: [0, 2, 1, 3] }),
    node('Reshape', [`t${at}`, 'sequence'], `x${at + 1}`),
  ];
  return {
    inputs: [value('input', [1, 3]), value('a', [2, 1, 3]), value('b', [2, 1, 3])],
    outputs: [value('7', [1, 3]), value('8', [2, 1, 3]), value('9', [2, 1, 3])],
    nodes: [
      node('Reshape', ['input', 'sequence'], 'x0'),
      ...layer(0, 'x0'),
      ...layer(1, 'x1'),
      node('Squeeze', ['x2', 'from0'], '7'),
      node('Concat', ['cn0', 'cn1'], '8', { axis: 0 }),
      node('Concat', ['hn0', 'hn1'], '9', { axis: 0 }),
    ],
    initializers: [
      ...[0, 1, 2].map((at) => integers(`from${at}`, [at])),
      integers('sequence', [1, 1, 3]),
      ...['W0', 'R0', 'W1', 'R1'].map((name, seed) => randomTensor(name, [1, 12, 3], seed)),
    ],
  };
}
