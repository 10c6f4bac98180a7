/** What `--record` costs, on built-in CartPole and on Atari with a convolutional network. */
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { integers, node, randomTensor, tensor, value, writeModel } from '../test/support/onnx.js';
import { compare, python, ROOT, scratch, stepwell, target } from './measure.js';

/** The network of the DQN paper, on four stacked frames. */
const atariPolicy = () =>
  writeModel(
    join(scratch, 'atari.onnx'),
    {
      inputs: [value('frames', ['batch', 4, 84, 84])],
      outputs: [value('logits', ['batch', 4])],
      initializers: [
        tensor('scale', [], [255]),
        randomTensor('w1', [32, 4, 8, 8], 1, 0.1),
        randomTensor('w2', [64, 32, 4, 4], 2, 0.07),
        randomTensor('w3', [64, 64, 3, 3], 3, 0.07),
        integers('flat', [-1, 3136]),
        randomTensor('w4', [3136, 512], 4, 0.03),
        randomTensor('w5', [512, 4], 5, 0.01),
      ],
      nodes: [
        node('Div', ['frames', 'scale'], 'h0'),
        ...[4, 2, 1].flatMap((stride, at) => [
          node('Conv', [`h${at}`, `w${at + 1}`], `c${at}`, { strides: [stride, stride] }),
          node('Relu', [`c${at}`], `h${at + 1}`),
        ]),
        node('Reshape', ['h3', 'flat'], 'features'),
        node('MatMul', ['features', 'w4'], 'sum'),
        node('Relu', ['sum'], 'hidden'),
        node('MatMul', ['hidden', 'w5'], 'logits'),
      ],
    },
    { sidecar: { observation: { stack: { depth: 4, axis: 'last', padding: 'zeros' }, transpose: [2, 0, 1] } } },
  );

const WORKLOADS = {
  cartpole: () => ({
    job: ['--env', 'CartPole-v1', '--policy', join(ROOT, 'examples/cartpole.onnx'), '--episodes', 50_000],
  }),
  atari: () => ({
    job: [
      ...['--env', `py:${join(ROOT, 'examples/atari.py')}:make`, '--policy', atariPolicy()],
      ...['--actions', 'sample', '--episodes', 100],
    ],
    env: { STEPWELL_PYTHON: python('heavy') },
  }),
};

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(WORKLOADS)) {
  const { job, env } = WORKLOADS[name]();
  const play = async (...flags) => {
    const result = await stepwell([...job, ...flags], { env });
    rmSync(result.dir, { recursive: true });
    return result;
  };
  const medians = await compare(name, { 'with --record': () => play('--record'), without: () => play() });
  target('60% of the rate without', medians['with --record'].rate >= 0.6 * medians.without.rate);
}
