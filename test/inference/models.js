import { ELEMENT_TYPES, graph, integers, mlp, node, tensor, value } from '../support/onnx.js';

/** A model from `x` to `y`, both of `width` numbers a row. */
export function rowwise(nodes, initializers = [], { width = 3, batch = 'batch' } = {}) {
  return { inputs: [value('x', [batch, width])], outputs: [value('y', [batch, width])], nodes, initializers };
}

export function times(factor, options) {
  return rowwise([node('Mul', ['x', 'factor'], 'y')], [tensor('factor', [], [factor])], options);
}

/** Gives 10, 20, 30 or 40 for an index from 0 to 3, and fails on any other. */
export const lookup = {
  inputs: [value('index', ['batch'], 'int64')],
  outputs: [value('y', ['batch'])],
  nodes: [node('Gather', ['table', 'index'], 'y')],
  initializers: [tensor('table', [4], [10, 20, 30, 40])],
};

/** Adds 1 to its input `input * scale + extra` times, and so takes as long as a test wants. */
export function counter({ scale = 1, extra = 0 }) {
  const body = graph({
    inputs: [value('i', [], 'int64'), value('go', [], 'bool'), value('before', [1], 'int64')],
    outputs: [value('again', [], 'bool'), value('after', [1], 'int64')],
    nodes: [node('Identity', ['go'], 'again'), node('Add', ['before', 'one'], 'after')],
  });
  return {
    inputs: [value('x', [1], 'int64')],
    outputs: [value('y', [1], 'int64')],
    nodes: [
      node('Mul', ['x', 'scale'], 'scaled'),
      node('Add', ['scaled', 'extra'], 'trips'),
      node('Loop', ['trips', '', 'x'], 'y', { body }),
    ],
    initializers: [integers('one', [1]), integers('scale', [scale]), integers('extra', [extra])],
  };
}

/** Doubles its input, and asks for a petabyte of memory in a pass of more than `mostRows`. */
export function greedy(mostRows) {
  const nodes = [
    node('Shape', ['x'], 'rows', { end: 1 }),
    node('Greater', ['rows', 'most'], 'over'),
    node('Where', ['over', 'petabyte', 'one'], 'size'),
    node('ConstantOfShape', ['size'], 'zeros'),
    node('ReduceMax', ['zeros'], 'zero'),
    node('Sum', ['x', 'x', 'zero'], 'y'),
  ];
  return rowwise(nodes, [integers('most', [mostRows]), integers('petabyte', [2 ** 48]), integers('one', [1])]);
}

/** A network that takes and gives float16. */
export function halfMlp(sizes) {
  const { nodes, initializers } = mlp({ sizes });
  return {
    inputs: [value('x', ['batch', sizes[0]], 'float16')],
    outputs: [value('y', ['batch', sizes.at(-1)], 'float16')],
    nodes: [
      node('Cast', ['x'], 'obs', { to: ELEMENT_TYPES.float32 }),
      ...nodes,
      node('Cast', ['logits'], 'y', { to: ELEMENT_TYPES.float16 }),
    ],
    initializers,
  };
}
