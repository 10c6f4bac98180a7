import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { folder, runJob } from '../support/cli.js';
import { node, tensor, value, writeModel } from '../support/onnx.js';

// Each joint's torque is minus its angle. Weights of 0 and -1 give the same bits in NumPy and in ONNX Runtime.
const REFERENCE = `
import json, gymnasium, numpy
env, results = gymnasium.make("Hopper-v5"), []
for seed in range(8):
    observation, _ = env.reset(seed=seed)
    total, done = 0.0, False
    while not done:
        observation, reward, terminated, truncated, info = env.step(-observation[2:5].astype(numpy.float32).clip(-1, 1))
        total, done = total + float(reward), terminated or truncated
    results.append([total, info["x_position"]])
print(json.dumps(results))
`;

test('Hopper-v5 gives the returns and metrics of a plain Gymnasium loop', async () => {
  const model = join(folder(), 'hopper.onnx');
  const weights = Array.from({ length: 33 }, (_, index) => (Math.floor(index / 3) === (index % 3) + 2 ? -1 : 0));
  const parts = {
    inputs: [value('observation', ['batch', 11])],
    outputs: [value('action', ['batch', 3])],
    nodes: [node('MatMul', ['observation', 'weights'], ['action'])],
    initializers: [tensor('weights', [11, 3], weights)],
  };
  writeModel(model, parts, { sidecar: { action: { scaling: 'clip' } } });
  const { episodes, summary } = await runJob(['--env', 'gym:Hopper-v5', '--policy', model, '--episodes', '8']);
  assert.deepEqual(
    episodes.map((episode) => [episode.return, episode.metrics.x_position]),
    JSON.parse(execFileSync(process.env.STEPWELL_PYTHON, ['-c', REFERENCE])),
  );
  assert.equal(summary.reproducible, true);
});
