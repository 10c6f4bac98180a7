import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { assertRefused, CARTPOLE_POLICY, folder, runJob, stepwell } from '../support/cli.js';
import { freePort } from '../support/cluster.js';

const model = readFileSync(CARTPOLE_POLICY);
const files = {
  'good.onnx': model,
  'cut.onnx': model.subarray(0, 9000),
  'job.yaml': 'env: CartPole-v1\nepsiodes: 3\n',
};
const closedPort = await freePort();
const job = '--env CartPole-v1 --policy random --episodes 3';

for (const [args, pattern] of [
  ['run --env Cartpole-v2 --policy random --episodes 3', /Did you mean CartPole-v1/],
  ['run --env ./none.ts --policy good.onnx --episodes 3', /none\.ts/],
  [`run ${job} --thread 2`, /unknown option '--thread'[^]*--threads/],
  ['run --env CartPole-v1 --episodes 3', /needs --policy/],
  [`run ${job} --seed -1 --step-timeout 30`, /seed: .*\n.*stepTimeout: .*30s/],
  [`run ${job} --threads 0`, /threads/],
  ['run job.yaml', /epsiodes.*Did you mean episodes/],
  ['run --env CartPole-v1 --policy none.onnx --episodes 3', /none\.onnx/],
  ['run --env CartPole-v1 --policy cut.onnx --episodes 3', /cut\.onnx.*cut/s],
  ['run --env Acrobot-v1 --policy good.onnx --episodes 3', /Policy good: .*4.*6/s],
  [`run ${job} --out good.onnx`, /good\.onnx cannot be written to/],
  ['episodes .', /not a run folder/],
  [`scheduler --redis redis://127.0.0.1:${closedPort} --port 0`, /Redis at .* cannot be reached .*redis-server/],
  [`worker --scheduler http://127.0.0.1:${closedPort} --redis redis://127.0.0.1:${closedPort}`, /Redis at/],
  [`submit --scheduler http://127.0.0.1:${closedPort} ${job}`, /No answer from the scheduler .*ECONNREFUSED/],
  [`submit --scheduler localhost ${job}`, /should be a URL/],
]) {
  test(`refuses, and leaves nothing behind: ${args}`, async () => {
    const cwd = folder(files);
    assertRefused(await stepwell(args, { cwd }), pattern);
    assert.deepEqual(readdirSync(cwd).sort(), Object.keys(files).sort());
  });
}

test('a run folder of a later format, or with a damaged file, is named as such', async () => {
  const { out } = await runJob(job);
  const [name] = readdirSync(join(out, 'episodes'));
  writeFileSync(join(out, 'episodes', name), 'ARROW1');
  assertRefused(await stepwell(['episodes', out]), /\.arrow is damaged/);
  writeFileSync(join(out, 'run.json'), '{"format": 2}');
  assertRefused(await stepwell(['episodes', out]), /format 2, and this Stepwell reads format 1/);
  assertRefused(await stepwell(['run', ...job.split(' '), '--out', out]), /format 2/);
});
