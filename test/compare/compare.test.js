import assert from 'node:assert/strict';
import {
  appendFileSync,
  copyFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { readResults } from '../../dist/analysis/report.js';
import { compare } from '../../dist/index.js';
import { assertRefused, CARTPOLE_POLICY, folder, runJob, stepwell } from '../support/cli.js';
import { Cluster } from '../support/cluster.js';
import { counter } from '../support/modules.js';
import { mlp, writeModel } from '../support/onnx.js';

function checkpoints(steps, files) {
  const cwd = folder(files);
  mkdirSync(join(cwd, 'ckpt'));
  for (const step of steps) writeModel(join(cwd, `ckpt/step-${step}.onnx`), mlp({ sizes: [4, 8, 2], seed: step }));
  return cwd;
}

test('50 checkpoints, with twins and a corrupt one, give 4,900 results and one named failure', async () => {
  const cwd = checkpoints(Array.from({ length: 47 }, (_, index) => index + 1));
  for (const step of [48, 49]) copyFileSync(CARTPOLE_POLICY, join(cwd, `ckpt/step-${step}.onnx`));
  // A doc string gives the twin a hash of its own, so that both are really played.
  appendFileSync(join(cwd, 'ckpt/step-49.onnx'), Buffer.from([0x32, 0x01, 0x41]));
  writeFileSync(join(cwd, 'ckpt/step-50.onnx'), readFileSync(CARTPOLE_POLICY).subarray(0, 500));
  const job = '--env CartPole-v1 --policy ckpt --episodes 100';
  const { summary, episodes, stderr, out } = await runJob(job, { cwd, verb: ['compare'], code: 1 });

  assert.equal(episodes.filter(({ status }) => status === 'ok').length, 4900);
  assert.equal(summary.rejected.map(({ name }) => name).join(), 'step-50');
  assert.match(stderr, /step-50 was left out/);
  const returnsOf = (name) => episodes.flatMap((episode) => (episode.policy === name ? episode.return : []));
  assert.deepEqual(returnsOf('step-49'), returnsOf('step-48'));
  const { ranking, verdict } = summary.comparison;
  assert.ok(ranking.every(({ name }, index) => name === `step-${index + 1}`));
  assert.deepEqual(ranking[48].difference, { mean: 0, ci95: [0, 0], seeds: 100, differing: 0 });
  assert.equal(
    verdict,
    'step-48 cannot be told apart from step-49: they score the same on every seed. 47 others are worse.',
  );
  const gap = returnsOf('step-1').reduce((sum, value, seed) => sum + value - returnsOf('step-48')[seed], 0) / 100;
  assert.equal(ranking[0].difference.mean, gap);

  assert.deepEqual(JSON.parse(JSON.stringify(await compare(out))), summary);
  assert.equal((await readResults(out)).comparison.verdict, verdict);
  const { stdout, code } = await stepwell(['compare', out]);
  assert.equal(code, 1);
  assert.match(stdout, /^step-49 +100 +0 .* 0 +0 to 0 +tied/m);
  assert.match(stdout, /^note: Left out, as unreadable or unfit: step-50/m);
});

test('adding a checkpoint plays only that one, and replacing one starts afresh', async () => {
  const cwd = checkpoints([2, 3]);
  const again = async () => {
    const { stdout, stderr, code } = await stepwell('compare --env CartPole-v1 --policy ckpt --episodes 20 --json', {
      cwd,
    });
    assert.equal(code, 0, stderr);
    return JSON.parse(stdout);
  };
  const { dir } = await again();
  const shards = () =>
    readdirSync(join(dir, 'episodes')).map((name) => `${name} ${statSync(join(dir, 'episodes', name)).mtimeMs}`);
  const before = shards();
  writeModel(join(cwd, 'ckpt/step-1.onnx'), mlp({ sizes: [4, 2] }));
  const second = await again();
  assert.equal(second.dir, dir);
  assert.equal(
    second.policies.map(({ name, episodes }) => `${name} ${episodes}`).join(),
    'step-1 20,step-2 20,step-3 20',
  );
  assert.deepEqual(
    shards().filter((shard) => !shard.startsWith(second.policies[0].hash.slice(0, 16))),
    before,
  );

  writeModel(join(cwd, 'ckpt/step-1.onnx'), mlp({ sizes: [4, 2], seed: 9 }));
  assert.notEqual((await again()).dir, dir);
});

test('failed and missing episodes are named, and left out of both sides of a difference', async () => {
  const env = counter({ length: 'seed + 1', onStep: 'if (action && seed === 9) throw new Error("no");' });
  const cwd = checkpoints([], { 'env.mjs': env });
  writeFileSync(join(cwd, 'job.yaml'), 'env: ./env.mjs\npolicy: [random, ckpt]\nseeds: [9, 0, 1, 2]');
  const never = mlp({ sizes: [4, 2] });
  for (const { rawData } of never.initializers) rawData.fill(0);
  writeModel(join(cwd, 'ckpt/never.onnx'), never);
  const { summary, out } = await runJob('job.yaml', { cwd, verb: ['compare'], code: 1 });
  const { verdict, caveats, ranking } = summary.comparison;
  assert.match(verdict, /^On the episodes that were finished, random cannot be told apart from never/);
  assert.match(verdict, /random itself has no result on 1 of 4 seeds\.$/);
  assert.match(caveats[0], /^Episodes failed for random\./);
  assert.deepEqual(ranking[1].difference, { mean: 0, ci95: [0, 0], seeds: 3, differing: 0 });

  for (const name of readdirSync(join(out, 'episodes')))
    if (name.startsWith('random')) rmSync(join(out, 'episodes', name));
  const { comparison, status } = await compare(out);
  assert.equal(status, 'failed');
  assert.equal(comparison.ranking.map(({ standing }) => standing).join(), 'unranked,best');
  assert.match(comparison.caveats[0], /^Episodes have not been played for random/);
  assertRefused(await stepwell('compare ckpt --env CartPole-v1', { cwd }), /write --policy ckpt/);
});

test('a cluster gives the same comparison, and adds to it', async (t) => {
  const cluster = await Cluster.start({ workers: 1 });
  t.after(() => cluster.stop());
  const cwd = checkpoints([1, 2]);
  const job = 'compare --env CartPole-v1 --policy ckpt --episodes 30 --json';
  const play = async (flags) => JSON.parse((await stepwell(`${job} ${flags}`, { cwd, env: cluster.env })).stdout);
  const first = await play(`--scheduler ${cluster.url}`);
  copyFileSync(CARTPOLE_POLICY, join(cwd, 'ckpt/step-3.onnx'));
  const [second, local] = await Promise.all([play(`--scheduler ${cluster.url}`), play('--out local')]);
  assert.equal(second.id, first.id);
  assert.deepEqual(second.comparison, local.comparison);
  assert.equal(second.comparison.verdict, 'step-3 is the best, with 95% confidence.');
});
