import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { folder, stepwell } from '../support/cli.js';
import { counter } from '../support/modules.js';
import { mlp, writeModel } from '../support/onnx.js';
import { endingIn } from './graphs.js';

test('inspect gives inputs, outputs, batching, fit and speed as JSON, whatever the environment logs', async () => {
  const cwd = folder({ 'env.js': counter({ top: 'console.log("hello");' }) });
  const sidecar = { observation: { stack: { depth: 2, axis: 'last', padding: 'zeros' } } };
  writeModel(join(cwd, 'policy.onnx'), mlp({ sizes: [8, 16, 2], batch: 1 }), { sidecar });
  const { code, stdout, stderr } = await stepwell('inspect policy.onnx --env ./env.js --actions sample --json', {
    cwd,
  });
  assert.equal(code, 0, stderr);
  const { inputs, outputs, rowAxis, batching, fits, speeds, ...rest } = JSON.parse(stdout);
  assert.deepEqual([inputs[0].declared, outputs[0].shape, rowAxis, batching], ['float32[1, 8]', [2], 'fixed', 'free']);
  assert.deepEqual(rest.sidecar, sidecar);
  assert.deepEqual(fits[0].inputs, ['obs gets the observation, stacked 2 deep (axis last, padding zeros)']);
  assert.deepEqual(fits[0].actions, ['the action is drawn from the logits in logits']);
  assert.equal(speeds[0].rows, 1);
  assert.ok(speeds.every(({ forwardMs, rowsPerSecond }) => forwardMs > 0 && rowsPerSecond > 0));
});

test('inspect shows a file that a job would refuse, and then says why', async () => {
  const cwd = folder();
  writeModel(join(cwd, 'sac.onnx'), endingIn('Tanh', mlp({ sizes: [3, 1], output: 'action' })));
  const { code, stdout, stderr } = await stepwell('inspect sac.onnx --env Pendulum-v1', { cwd });
  assert.equal(code, 2, stderr);
  assert.match(stdout, /^output +action +float32\[batch, 1\] .*ends in Tanh$/m);
  assert.match(stderr, /scaling: rescale/);
});
