/** What a lane makes of a policy's graphs. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { Runner } from '../../dist/inference/runner.js';
import { mlp, node, value, writeModel } from '../support/onnx.js';
import { folder, refusal, stored } from './serve.js';

async function runnerOf(t, parts) {
  const dir = await stored(writeModel(join(folder(), 'policy.onnx'), parts));
  const runner = new Runner({ key: 'policy', hash: 'policy', dir, bytes: 1000, device: 'cpu', threads: 1 });
  t.after(() => runner.release());
  await runner.load();
  return runner;
}

test('the value network runs only for requests that ask for the value', async (t) => {
  const [actor, critic] = [mlp({ sizes: [4, 8, 2] }), mlp({ sizes: [4, 8, 1], output: 'value' })];
  const joined = (part) => [...actor[part], ...critic[part]];
  const runner = await runnerOf(t, {
    ...actor,
    outputs: joined('outputs'),
    nodes: joined('nodes'),
    initializers: joined('initializers'),
  });
  const tensors = [{ name: 'obs', dtype: 'float32', shape: [1, 4], data: Float32Array.of(1, 2, 3, 4) }];
  const run = async (needed, asked) => (await runner.passesFor(tensors, needed)).run([{ count: 1, tensors }], asked);
  assert.deepEqual(await run(['logits'], ['logits']), await run(['logits', 'value'], ['logits']));
  await assert.rejects(run(['logits'], ['value']), /output/);
});

test('a batch fixed above 1 whose rows affect each other is refused', async (t) => {
  const parts = {
    inputs: [value('obs', [3, 2])],
    outputs: [value('logits', [3, 2])],
    nodes: [node('ReduceMean', ['obs'], 'mean', { axes: [0] }), node('Sub', ['obs', 'mean'], 'logits')],
  };
  assert.match(await refusal(runnerOf(t, parts)), /fixed at a batch of 3, .* changes when rows share a pass/);
});
