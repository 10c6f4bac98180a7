import { integers, mlp, node, randomTensor, value } from '../test/support/onnx.js';

/** Three convolutions and a 512-wide layer on four stacked 84×84 frames, as in DQN. */
function atari() {
  const head = mlp({ sizes: [3136, 512, 6], activation: 'Relu', input: 'features' });
  const nodes = [];
  const initializers = [integers('flat', [-1, 3136])];
  const layers = [
    { from: 4, to: 32, size: 8, stride: 4 },
    { from: 32, to: 64, size: 4, stride: 2 },
    { from: 64, to: 64, size: 3, stride: 1 },
  ];
  layers.forEach(({ from, to, size, stride }, i) => {
    initializers.push(randomTensor(`kernel${i}`, [to, from, size, size], i, Math.sqrt(3 / from) / size));
    nodes.push(
      node('Conv', [i === 0 ? 'obs' : `map${i - 1}`, `kernel${i}`], `sum${i}`, { strides: [stride, stride] }),
      node('Relu', [`sum${i}`], `map${i}`),
    );
  });
  return {
    inputs: [value('obs', ['batch', 4, 84, 84])],
    outputs: head.outputs,
    nodes: [...nodes, node('Reshape', ['map2', 'flat'], 'features'), ...head.nodes],
    initializers: [...initializers, ...head.initializers],
  };
}

/** `dtype` is that of observations on the wire. inference-torch.py has the same networks. */
export const NETWORKS = {
  arena: {
    build: () => mlp({ sizes: [231, 256, 256, 256, 90], activation: 'LeakyRelu' }),
    dtype: 'float32',
    batches: [1, 16, 256, 4096],
  },
  atari: { build: atari, dtype: 'uint8', batches: [1, 16, 64, 256] },
  frames: {
    build: () => mlp({ sizes: [72960, 1024, 512, 256, 128, 3], activation: 'Relu' }),
    dtype: 'uint8',
    batches: [1, 16, 64, 256],
  },
};

export function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];
}
