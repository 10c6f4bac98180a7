/**
 * Builds ONNX files for tests and benchmarks.
 *
 *   writeModel(path, mlp({ sizes: [4, 64, 64, 2] }));
 *   writeModel(path, {
 *     inputs: [value('x', ['batch', 3])],
 *     outputs: [value('y', ['batch', 3])],
 *     nodes: [node('Mul', ['x', 'two'], 'y')],
 *     initializers: [tensor('two', [], [2])],
 *   });
 */
import { writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { sizeOf, TENSOR_ARRAYS } from '../../dist/core/tensors.js';
import { ATTRIBUTE_TYPES, ELEMENT_TYPES, encodeModel, EXTERNAL } from '../../dist/policy/onnx.js';

export { ELEMENT_TYPES };

/** An input or output. A string in `shape` is a free axis; with no `shape` even the rank is unknown. */
export function value(name, shape, dtype = 'float32') {
  const dim = shape?.map((length) => (typeof length === 'string' ? { dimParam: length } : { dimValue: length }));
  return { name, type: { tensorType: { elemType: ELEMENT_TYPES[dtype], shape: dim && { dim } } } };
}

/** An initializer. float16 values are given as their bits. */
export function tensor(name, dims, values, dtype = 'float32') {
  const data = TENSOR_ARRAYS[dtype].from(dtype.endsWith('int64') ? [...values].map(BigInt) : values);
  return { name, dims, dataType: ELEMENT_TYPES[dtype], rawData: new Uint8Array(data.buffer) };
}

/** An initializer that holds a shape or some axes. */
export function integers(name, values) {
  return tensor(name, [values.length], values, 'int64');
}

/** Seeded weights, uniform within ±`scale`. */
export function randomTensor(name, dims, seed = 1, scale = 1) {
  let state = Math.imul(seed + 1, 0x9e3779b1) | 1;
  const values = new Float32Array(sizeOf(dims));
  for (let i = 0; i < values.length; i++) {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    values[i] = (state / 2 ** 31) * scale;
  }
  return { ...tensor(name, dims, []), rawData: new Uint8Array(values.buffer) };
}

/** An attribute is an integer, a fraction, `{ float }`, a list of integers, a string, a `tensor` or a `graph`. */
export function node(opType, input, output, attributes = {}) {
  const attribute = Object.entries(attributes).map(([name, given]) => ({ name, ...attributeOf(given) }));
  return { opType, input, output: [output].flat(), attribute };
}

function attributeOf(given) {
  if (Number.isInteger(given)) return { type: ATTRIBUTE_TYPES.int, i: given };
  if (Array.isArray(given)) return { type: ATTRIBUTE_TYPES.ints, ints: given };
  if (typeof given === 'string') return { type: ATTRIBUTE_TYPES.string, s: Buffer.from(given) };
  if (given.node) return { type: ATTRIBUTE_TYPES.graph, g: given };
  if (given.dims) return { type: ATTRIBUTE_TYPES.tensor, t: given };
  return { type: ATTRIBUTE_TYPES.float, f: given.float ?? given };
}

/** A branch of an `If`, or the body of a `Loop`. */
export function graph({ inputs = [], outputs, nodes, initializers = [] }) {
  return { name: 'graph', input: inputs, output: outputs, node: nodes, initializer: initializers };
}

/** The bytes of a model. `settings` are embedded as the Python package's `export` does. */
export function modelBytes({ opset = 17, settings, ...parts }) {
  return encodeModel({
    irVersion: 8,
    opsetImport: [{ domain: '', version: opset }],
    graph: graph(parts),
    metadataProps: settings ? [{ key: 'stepwell', value: JSON.stringify(settings) }] : [],
  });
}

/**
 * Writes a model and returns its path. With `external` (true, or a file's name) its float weights go in a second file.
 * `sidecar` is YAML text, or an object.
 */
export function writeModel(path, parts, { external = false, sidecar } = {}) {
  let { initializers = [] } = parts;
  if (external) {
    const location = external === true ? `${basename(path)}.data` : external;
    const chunks = [];
    let offset = 0;
    initializers = initializers.map(({ rawData, ...rest }) => {
      if (rest.dataType !== ELEMENT_TYPES.float32) return { rawData, ...rest };
      const where = Object.entries({ location, offset, length: rawData.length });
      chunks.push(rawData);
      offset += rawData.length;
      return { ...rest, dataLocation: EXTERNAL, externalData: where.map(([key, text]) => ({ key, value: `${text}` })) };
    });
    writeFileSync(path.slice(0, -basename(path).length) + location, Buffer.concat(chunks));
  }
  writeFileSync(path, modelBytes({ ...parts, initializers }));
  if (sidecar) writeFileSync(`${path}.yaml`, typeof sidecar === 'string' ? sidecar : JSON.stringify(sidecar));
  return path;
}

/** The parts of a seeded network with layers of `sizes`, input first. `batch` is a number, or a free axis's name. */
export function mlp({ sizes, seed = 1, batch = 'batch', activation = 'Tanh', input = 'obs', output = 'logits' }) {
  const nodes = [];
  const initializers = [];
  let last = input;
  for (let layer = 1; layer < sizes.length; layer++) {
    const [weight, bias, sum] = ['weight', 'bias', 'sum'].map((part) => `${output}.${part}${layer}`);
    const scale = Math.sqrt(3 / sizes[layer - 1]);
    initializers.push(
      randomTensor(weight, [sizes[layer], sizes[layer - 1]], seed * 1000 + layer * 2, scale),
      randomTensor(bias, [sizes[layer]], seed * 1000 + layer * 2 + 1, 0.1),
    );
    const final = layer === sizes.length - 1;
    nodes.push(node('Gemm', [last, weight, bias], final ? output : sum, { transB: 1 }));
    last = `${output}.hidden${layer}`;
    if (!final) nodes.push(node(activation, [sum], last));
  }
  return {
    inputs: [value(input, [batch, sizes[0]])],
    outputs: [value(output, [batch, sizes.at(-1)])],
    nodes,
    initializers,
  };
}
