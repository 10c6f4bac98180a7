/** The workloads' ONNX files. All but CartPole's are written when they are needed. */
import { join } from 'node:path';
import { writeNetwork } from '../../examples/situations/networks.js';
import { mlp, node, randomTensor, tensor, value, writeModel } from '../../test/support/onnx.js';
import { ROOT, scratch } from '../measure.js';
import { runPython } from './contenders.js';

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

/**
 * A linear controller that lands LunarLander. It leans towards the pad, and fires the main engine when it falls too fast
 * for its height. Each action's row weighs [x, y, speed along x, speed along y, angle, spin, left leg, right leg].
 */
function lander() {
  const lean = [0.25, 0, 0.5, 0, -0.5, -1, 0, 0];
  const rows = {
    nothing: [0, 0, 0, 0, 0, 0, 0.5, 0.5],
    left: lean,
    main: [0, -0.25, 0, -0.6, 0, 0, 0, 0],
    right: lean.map((weight) => -weight),
  };
  return writeModel(join(scratch, 'lander.onnx'), {
    inputs: [value('obs', ['batch', 8])],
    outputs: [value('logits', ['batch', 4])],
    initializers: [tensor('weight', [4, 8], Object.values(rows).flat()), tensor('bias', [4], [0.05, 0, 0, 0])],
    nodes: [node('Gemm', ['obs', 'weight', 'bias'], 'logits', { transB: 1 })],
  });
}

/** A seeded 64-64 network that fits a Gymnasium id. */
export async function seededNetwork(id) {
  const { inputs, outputs, discrete } = await runPython(['-m', 'peers.envs', id]);
  const parts = mlp({ sizes: [inputs, 64, 64, outputs], output: discrete ? 'logits' : 'mean' });
  return writeModel(join(scratch, 'seeded.onnx'), parts);
}

export const MODELS = {
  cartpole: () => join(ROOT, 'examples/cartpole.onnx'),
  arena: () => writeNetwork(scratch, 'arena'),
  frames: () => writeNetwork(scratch, 'frames'),
  lander,
  atari,
};
