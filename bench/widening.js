/** A network exported with its batch fixed at 1, against the same one exported with a free batch axis. */
import { join } from 'node:path';
import { mlp, writeModel } from '../test/support/onnx.js';
import { compare, scratch, stepwell, target } from './measure.js';

const job = (batch) => {
  const policy = writeModel(join(scratch, `${batch}.onnx`), mlp({ sizes: [3, 64, 64, 1], batch, output: 'action' }));
  return () => stepwell(['--env', 'Pendulum-v1', '--policy', policy, '--episodes', 100_000]);
};

const [widened, free] = Object.values(
  await compare('Pendulum-v1, 64-64 network', { 'batch fixed at 1': job(1), 'free batch axis': job('batch') }),
);
target('a widened file within 10% of a free one', widened.rate >= 0.9 * free.rate);
