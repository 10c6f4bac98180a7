/**
 * Writes the situations' networks, with seeded weights, into a folder. It needs a checkout that has been built.
 *
 *   node examples/situations/networks.js nets arena gated camera crowd
 */
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { graph, integers, mlp, node, randomTensor, tensor, value, writeModel } from '../../test/support/onnx.js';

/** 26 MB. A small network gives the actions, unless the first observation is positive: then a large one does. */
function gated() {
  const [first, second] = [
    mlp({ sizes: [16, 64, 3], batch: 1, output: 'first' }),
    mlp({ sizes: [16, 1800, 1800, 1800, 3], batch: 1, output: 'second' }),
  ];
  const branch = (nodes, output) => graph({ nodes, outputs: [value(output, [1, 3])] });
  return {
    inputs: first.inputs,
    outputs: [value('logits', [1, 3])],
    initializers: [...first.initializers, ...second.initializers, integers('zero', [0]), tensor('least', [], [0])],
    nodes: [
      ...first.nodes,
      node('Gather', ['obs', 'zero'], 'alarm', { axis: 1 }),
      node('Greater', ['alarm', 'least'], 'hard'),
      node('If', ['hard'], 'logits', {
        then_branch: branch(second.nodes, 'second'),
        else_branch: branch([node('Identity', ['first'], 'kept')], 'kept'),
      }),
    ],
  };
}

/** A small convolutional network that takes its channels first, where creep.ts gives them last. */
function camera() {
  const head = mlp({ sizes: [8, 3], input: 'features' });
  return {
    inputs: [value('obs', ['batch', 3, 120, 160])],
    outputs: head.outputs,
    initializers: [randomTensor('kernel', [8, 3, 8, 8], 1, 0.1), ...head.initializers],
    nodes: [
      node('Conv', ['obs', 'kernel'], 'map', { strides: [8, 8] }),
      node('GlobalAveragePool', ['map'], 'pooled'),
      node('Flatten', ['pooled'], 'features'),
      ...head.nodes,
    ],
  };
}

const NETWORKS = {
  arena: () => mlp({ sizes: [231, 256, 256, 256, 90], activation: 'LeakyRelu' }),
  gated,
  camera,
  crowd: () => mlp({ sizes: [16, 1024, 1024, 1024, 3] }),
  /** 300 MB, for examples/frames.ts. */
  frames: () => ({
    ...mlp({ sizes: [72960, 1024, 512, 256, 128, 3], activation: 'Relu' }),
    settings: { inputs: { obs: { divide: 255 } } },
  }),
};

export const writeNetwork = (dir, name) => writeModel(join(dir, `${name}.onnx`), NETWORKS[name]());

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [dir, ...names] = process.argv.slice(2);
  if (names.length === 0 || !names.every((name) => Object.hasOwn(NETWORKS, name))) {
    console.error(`Give a folder, and then some of: ${Object.keys(NETWORKS).join(', ')}`);
    process.exit(2);
  }
  mkdirSync(dir, { recursive: true });
  for (const name of names) console.log(writeNetwork(dir, name));
}
