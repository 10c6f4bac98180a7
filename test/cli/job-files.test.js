/** Job files and names as people save and type them. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Command } from 'commander';
import { readJobFile, readSimulationFile } from '../../dist/cli/job-file.js';
import { addJobFlags, jobOf } from '../../dist/cli/job-flags.js';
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

test('lines may end in a carriage return alone', async () => {
  const { seed, episodes } = await readJobFile(
    join(folder({ 'job.yaml': '# A job\rseed: 7\repisodes: 2\r' }), 'job.yaml'),
  );
  assert.deepEqual([seed, episodes], [7, 2]);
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

test("a quoted number is a number for every setting that takes one, and an environment's stays text", async () => {
  const numbers = { episodes: 2, seed: 0, maxSteps: 1000, numEnvs: 4, envsPerHost: 1, priority: -5, slowMs: 2.5 };
  const spaces = "{ type: box, shape: ['2'], low: '-1', high: ['1', inf] }, actionSpace: { type: discrete, n: '3' }";
  const cwd = folder({
    'job.yaml': `${Object.entries({ ...numbers, maxSteps: ' 1_000' })
      .map(([key, value]) => `${key}: "${value}"`)
      .join('\n')}
envArgs: { size: "12", levels: &both ["3", 4] }
resetOptions: { level: '1' }
seeds: *both
record: "true"
side: "7"
opponents: { "1": [{ policy: random, weight: "0.5" }] }`,
    'listen.yaml': `{ policy: random, threads: "2", agents: { n: { observationSpace: ${spaces} } } }`,
    'bad.yaml': 'episodes: "1,000"\nseed: "1.5"\nmaxSteps: ""\nstepTimeout: "30"',
  });
  assert.deepEqual(await readJobFile(join(cwd, 'job.yaml')), {
    ...(await readJobFile(join(folder({ 'empty.yaml': '' }), 'empty.yaml'))),
    ...{ ...numbers, seeds: [3, 4], record: true, side: '7', opponents: { 1: [{ policy: 'random', weight: 0.5 }] } },
    ...{ envArgs: { size: '12', levels: ['3', 4] }, resetOptions: { level: '1' } },
  });
  const { threads, agents } = await readSimulationFile(join(cwd, 'listen.yaml'));
  assert.deepEqual(
    [threads, agents.n],
    [
      2,
      {
        observationSpace: { type: 'box', shape: [2], low: -1, high: [1, 'inf'] },
        actionSpace: { type: 'discrete', n: 3 },
      },
    ],
  );
  await assert.rejects(
    readJobFile(join(cwd, 'bad.yaml')),
    /episodes: .*'1,000'.*\n.*seed: .*whole number.*\n.*maxSteps: .*\n.*stepTimeout: /,
  );
});

test('a value that is given twice is refused unless both are the same, and a flag overrides the file', async () => {
  const cwd = folder({
    'job.yaml': 'env: CartPole-v1\npolicy: random\nepisodes: 1\nenvArgs: { size: 1, kept: 2 }',
    'twice.yaml': 'envArgs:\n  size: 1\n  size: 2',
    'twice.json': '{ "episodes": 1, "episodes": 2 }',
  });
  const jobFrom = (flags) => {
    const command = addJobFlags(new Command().exitOverride().configureOutput({ writeErr: () => undefined }));
    return jobOf(join(cwd, 'job.yaml'), command.parse(flags.split(' '), { from: 'user' }).opts());
  };
  const { job } = await jobFrom('--env-arg size=[3] --env-arg size=[3.0] --env-arg constructor=1 --seed 1 --seed 1');
  assert.deepEqual([job.envArgs, job.seed], [{ size: [3], kept: 2, constructor: 1 }, 1]);
  for (const flags of [
    ...['--env-arg a=1 --env-arg b=1 --env-arg a=2', '--env-arg a=1 --env-arg=a="1"', '--env-arg a=None --env-arg a=0'],
    ...['--reset-option a=x --reset-option a=y', '--env a --env b', '--seed 0 --seed 1', '--seeds 1,2 --seeds 3'],
  ]) {
    assert.throws(() => jobFrom(flags), /is given twice/, flags);
  }
  for (const name of ['twice.yaml', 'twice.json']) await assert.rejects(readJobFile(join(cwd, name)), /must be unique/);
  const refused = await stepwell('check CartPole-v1 --env-arg size=3 --env-arg size=4');
  assertRefused(refused, /size is given twice, as 3 and as 4\. Keep one\./);
});
