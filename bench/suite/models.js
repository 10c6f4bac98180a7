/** The workloads' ONNX files. All but CartPole's have seeded weights, and are written when they are needed. */
import { join } from 'node:path';
import { writeNetwork } from '../../examples/situations/networks.js';
import { mlp, node, randomTensor, tensor, value, writeModel } from '../../test/support/onnx.js';
import { ROOT, scratch } from '../measure.js';

/** The network of the DQN paper, on four stacked frames. */
function atari() {
  const head = mlp({ sizes: [3136, 512, 4], activation: 'Relu', input: 'features' });
  const parts = {
    inputs: [value('frames', ['batch', 4, 84, 84])],
    outputs: head.outputs,
    initializers: [
      tensor('scale', [], [255]),
      randomTensor('w1', [32, 4, 8, 8], 1, 0.1),
      randomTensor('w2', [64, 32, 4, 4], 2, 0.07),
      randomTensor('w3', [64, 64, 3, 3], 3, 0.07),
      ...head.initializers,
    ],
    nodes: [
      node('Div', ['frames', 'scale'], 'h0'),
      ...[4, 2, 1].flatMap((stride, at) => [
        node('Conv', [`h${at}`, `w${at + 1}`], `c${at}`, { strides: [stride, stride] }),
        node('Relu', [`c${at}`], `h${at + 1}`),
      ]),
      node('Flatten', ['h3'], 'features'),
      ...head.nodes,
    ],
  };
  const observation = { stack: { depth: 4, axis: 'last', padding: 'zeros' }, transpose: [2, 0, 1] };
  return writeModel(join(scratch, 'atari.onnx'), parts, { sidecar: { observation } });
}

export const MODELS = {
  cartpole: () => join(ROOT, 'examples/cartpole.onnx'),
  arena: () => writeNetwork(scratch, 'arena'),
  frames: () => writeNetwork(scratch, 'frames'),
  mujoco: () => writeModel(join(scratch, 'mujoco.onnx'), mlp({ sizes: [17, 64, 64, 6], output: 'mean' })),
  atari,
};
