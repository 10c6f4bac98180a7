/** Job files and names as people save and type them. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { didYouMean } from '../../dist/core/suggest.js';
import { readBundle } from '../../dist/policy/bundle.js';
import { assertRefused, CARTPOLE_POLICY, folder, runJob, stepwell } from '../support/cli.js';
import { counter } from '../support/modules.js';

const model = readFileSync(CARTPOLE_POLICY);

test('a file from Windows, in another folder, means what a clean one does', async () => {
  const lines = [
    '\uFEFF# Évaluation',
    'env: ./mon env.mjs  # beside this file',
    'policy: ../mes modèles/été 1.onnx',
    'episodes: 1e1',
    'seed: 10_000 ',
    'record: no',
    'trace: off',
    'envArgs: { lights: yes, sound: No, country: "no" }',
  ];
  const cwd = folder({
    'mes tâches/job.yaml': lines.join('\r\n'),
    'mes tâches/mon env.mjs': counter(),
    'mes modèles/été 1.onnx': model,
  });
  const { summary, episodes, out } = await runJob(['mes tâches/job.yaml'], { cwd });
  assert.deepEqual([summary.policies[0].name, episodes.length], ['été 1', 10]);
  assert.equal(episodes[0].seed, Math.imul(10_000, 1327217885) & 0x7fffffff);
  const { record, trace, envArgs } = JSON.parse(readFileSync(join(out, 'run.json'))).settings;
  assert.deepEqual([record, trace, envArgs], [false, 'off', { lights: true, sound: false, country: 'no' }]);
});

test('each fault of a job file comes with its fix', async () => {
  const cwd = folder({ 'job.yaml': 'num_episodes: 3\nenvArgs:\n  # size: 3\nstepTimeout: 30\nactions: gredy\n' });
  const result = await stepwell('run job.yaml', { cwd });
  assertRefused(result, /num_episodes: unknown key\. Did you mean episodes\?/);
  assert.match(result.stderr, /envArgs: has no value/);
  assert.match(result.stderr, /stepTimeout: expected a duration with its unit, such as 30s or 500ms, but got 30/);
  assert.match(result.stderr, /actions: .*Did you mean greedy\?/);
});

test('a misspelt name gets the nearest, and an unrelated one gets none', () => {
  const names = ['cpu', 'cuda', 'env', 'envArgs', 'policy', 'episodes', 'maxSteps'];
  const meant = { cdua: 'cuda', max_steps: 'maxSteps', 'ENV-ARGS': 'envArgs', policies: 'policy', environment: 'env' };
  for (const [typed, name] of Object.entries(meant)) assert.equal(didYouMean(typed, names), ` Did you mean ${name}?`);
  assert.equal(didYouMean('remarks', names), '');
});

test('a misspelt file gets the nearest one beside it', async () => {
  const cwd = folder({ 'job.yaml': '', 'maze.mjs': counter(), 'best.onnx': model });
  assertRefused(await stepwell('run jbo.yaml', { cwd }), /jbo\.yaml does not exist\. Did you mean job\.yaml\?/);
  assertRefused(await stepwell('check ./mase.mjs', { cwd }), /Did you mean maze\.mjs\?/);
  for (const typed of ['bets.onnx', 'best']) await assert.rejects(readBundle(join(cwd, typed)), /mean best\.onnx\?/);
  await assert.rejects(readBundle(join(cwd, 'randon')), /Did you mean random\?/);
});

test('a sidecar under the wrong name is refused, but a job file of that name is not', async () => {
  const beside = (name, text) => readBundle(join(folder({ 'best.onnx': model, [name]: text }), 'best.onnx'));
  for (const name of ['best.yaml', 'best.onnx.json']) {
    await assert.rejects(beside(name, '{"observation": {"divide": 2}}'), /Rename it to .*best\.onnx\.yaml/);
  }
  assert.equal((await beside('best.yaml', 'env: CartPole-v1')).sidecar, '{}');
});
