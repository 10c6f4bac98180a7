/** Built-in CartPole with a 64-64 network, against a NumPy-vectorised CartPole and ONNX Runtime in one process. */
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { compare, measure, python, ROOT, stepwell, target } from './measure.js';

const model = join(ROOT, 'examples/cartpole.onnx');
const interpreter = python();
const numpy = (seconds, ...setting) =>
  measure(interpreter, [join(ROOT, 'bench/numpy_cartpole.py'), model, seconds, ...setting].map(String));

// The peer gets the best of these settings. Stepwell gets its defaults.
let best = { rate: 0 };
for (const envs of [1024, 2048, 4096, 8192, 16384]) {
  for (const threads of new Set([1, availableParallelism()])) {
    const { steps, seconds } = await numpy(1, envs, threads);
    if (steps / seconds > best.rate) best = { rate: steps / seconds, envs, threads };
  }
}

const job = ['--env', 'CartPole-v1', '--policy', model, '--episodes', 100_000];
const [ours, peer] = Object.values(
  await compare('CartPole-v1, 64-64 network', {
    'stepwell run': () => stepwell(job),
    [`NumPy loop (${best.envs} environments, ${best.threads} threads)`]: () => numpy(5, best.envs, best.threads),
    'stepwell run --trace off': () => stepwell([...job, '--trace', 'off']),
  }),
);
target('at least level with the NumPy loop', ours.rate >= peer.rate);
target('under 500 MB across all processes', ours.peakMb < 500);
