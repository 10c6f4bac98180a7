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

// A run's first second, in which lanes start and code is optimised, is part of its time. So there are two lengths.
const job = (episodes) => stepwell(['--env', 'CartPole-v1', '--policy', model, '--episodes', episodes]);
const [long, short, peer] = Object.values(
  await compare('CartPole-v1, 64-64 network', {
    'stepwell run, 300,000 episodes': () => job(300_000),
    'stepwell run, 100,000 episodes': () => job(100_000),
    [`NumPy loop (${best.envs} environments, ${best.threads} threads)`]: () => numpy(3, best.envs, best.threads),
  }),
);
target('the long run at least level with the NumPy loop', long.rate >= peer.rate);
target('the short run at least level with the NumPy loop', short.rate >= peer.rate);
target('under 500 MB across all processes', Math.max(long.peakMb, short.peakMb) < 500);
