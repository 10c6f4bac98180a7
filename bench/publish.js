/** The time from `publish` of a 64-64 network until a fragment holds its first actions. */
import { join } from 'node:path';
import { openStream } from '../dist/index.js';
import { mlp, writeModel } from '../test/support/onnx.js';
import { CLI, measure, median, python, ROOT, scratch, target } from './measure.js';

const WARM_UP = 100;
const PUBLISHES = 500;

async function fromTypeScript() {
  const policy = writeModel(join(scratch, 'policy.onnx'), mlp({ sizes: [4, 64, 64, 2] }));
  const stream = await openStream({ env: 'CartPole-v1', policy, envs: 8, steps: 1 });
  const sizeOf = (shape) => shape.reduce((size, length) => size * length, 1);
  const ms = [];
  try {
    while (ms.length < WARM_UP + PUBLISHES) {
      const weights = stream.parameters.map(({ name, shape }) => [
        name,
        Float32Array.from({ length: sizeOf(shape) }, Math.random),
      ]);
      const startMs = performance.now();
      const version = await stream.publish(Object.fromEntries(weights));
      const { columns } = await stream.next();
      ms.push(performance.now() - startMs);
      if (columns.version.data.some((acted) => acted !== version)) throw new Error('An older version acted.');
    }
  } finally {
    await stream.close();
  }
  return ms;
}

async function fromPyTorch() {
  const env = { PYTHONPATH: join(ROOT, 'python'), STEPWELL_BIN: CLI };
  return (await measure(python('heavy'), [join(ROOT, 'bench/publish.py'), `${WARM_UP + PUBLISHES}`], env)).ms;
}

const rows = {};
for (const [name, contender] of Object.entries({ 'typed arrays': fromTypeScript, 'a PyTorch module': fromPyTorch })) {
  const ms = (await contender()).slice(WARM_UP).sort((a, b) => a - b);
  const at = (share) => Number(ms[Math.floor(share * ms.length)].toFixed(2));
  rows[name] = { 'least ms': at(0), 'median ms': at(0.5), '90% ms': at(0.9), '99% ms': at(0.99) };
  target(`${name} act within 10 ms at the median`, median(ms) <= 10);
}
console.table(rows);
