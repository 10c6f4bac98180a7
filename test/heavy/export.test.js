/** Models written by `stepwell.export` play in Stepwell as they do in their own frameworks. */
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { promisify } from 'node:util';
import { readEpisodes, run } from '../../dist/index.js';
import { folder, jsonLines, ROOT, runJob } from '../support/cli.js';

const FIXTURES = join(ROOT, 'test/heavy/export');
const [installed, dir] = [folder(), folder()];

function python(args, cwd = folder()) {
  assert.ok(process.env.STEPWELL_PYTHON, 'Set STEPWELL_PYTHON to what `scripts/python-env.sh heavy` prints.');
  const env = { ...process.env, PYTHONPATH: installed, ORT_DISABLE_TELEMETRY: '1', OMP_NUM_THREADS: '1', TMPDIR: cwd };
  return promisify(execFile)(process.env.STEPWELL_PYTHON, args, { cwd, env });
}

/** Plays all the models that share an environment in one job, and gives their returns by name. */
async function returnsOf(models, job) {
  const out = join(folder(), 'run');
  const { kind } = models[0];
  const env = kind.includes('-v')
    ? { env: `gym:${kind}` }
    : { env: `py:${FIXTURES}/envs.py:make`, envArgs: { kind, frozen: job.actions === 'sample' } };
  await run({ ...env, ...job, policy: models.map(({ name }) => join(dir, `${name}.onnx`)) }, { out, threads: 1 });
  const returns = {};
  for await (const episode of readEpisodes(out)) {
    assert.equal(episode.status, 'ok', episode.error);
    (returns[episode.policy.replace(/\.onnx$/, '')] ??= []).push(episode.return);
  }
  return returns;
}

function byKind(models) {
  return [...new Set(models.map(({ kind }) => kind))].map((kind) => models.filter((model) => model.kind === kind));
}

/** The largest gap between two samples' cumulative distributions, which is Kolmogorov and Smirnov's statistic. */
function distance(first, second) {
  // The margin keeps rounding from splitting values that are the same, as clipped and discrete actions are.
  const share = (sample, limit) => sample.filter((value) => value <= limit + 1e-4).length / sample.length;
  return Math.max(...first.map((limit) => Math.abs(share(first, limit) - share(second, limit))));
}

// Everything below uses the package as pip installs it by path, and never the source folder.
const offline = ['--no-deps', '--no-index', '--no-build-isolation', '--no-cache-dir'];
await python(['-m', 'pip', 'install', ...offline, '--target', installed, join(ROOT, 'python')]);

// Importing PyTorch and its exporter takes longer than several exports do, so one Python makes them all.
const page = readFileSync(join(ROOT, 'docs/export.md'), 'utf8');
writeFileSync(join(dir, 'page.py'), Array.from(page.matchAll(/```python\n(.*?)```/gs), ([, code]) => code).join('\n'));
const { stdout, stderr } = await python([join(FIXTURES, 'main.py')], dir);
const models = jsonLines(stdout);

describe('stepwell.export', { concurrency: 2 }, () => {
  test('exports every model', () => assert.equal(models.length, 21));

  for (const group of byKind(models)) {
    test(`gives the returns of the original, episode by episode: ${group.map(({ name }) => name).join(', ')}`, async () => {
      const played = await returnsOf(group, { episodes: group[0].returns.length });
      for (const { name, returns } of group) {
        const actual = played[name];
        const alike = returns.every((value, index) => Math.abs(actual[index] - value) < 1e-3 + 1e-5 * Math.abs(value));
        assert.ok(alike, `Expected ${returns} of ${name}, got ${actual}.`);
      }
    });
  }

  for (const group of byKind(models.filter(({ samples }) => samples))) {
    test(`samples as the original does: ${group.map(({ name }) => name).join(', ')}`, async () => {
      const played = await returnsOf(group, { episodes: group[0].samples.length, actions: 'sample' });
      for (const { name, samples } of group) {
        // Two samples of 2,000 from one distribution are further apart about once in a thousand seeds.
        const gap = distance(played[name], samples);
        assert.ok(gap < 0.062, `The distributions of ${name} are ${gap} apart.`);
      }
    });
  }

  test('is tried on a Taxi where the mask decides the return', () => {
    const returnsBy = (wanted) => new Set(models.find(({ name }) => name === wanted).returns);
    assert.deepEqual([returnsBy('ppo-taxi'), returnsBy('maskable-ppo-taxi')], [new Set([-2000]), new Set([-200])]);
  });

  test('runs a file only on the wrappers that it was exported for, so nothing is normalised twice or never', async () => {
    const play = async (policy, factory, envArgs = {}) => {
      const job = { env: `py:${FIXTURES}/envs.py:${factory}`, envArgs: { kind: 'torque', ...envArgs }, episodes: 4 };
      const out = join(folder(), 'run');
      const { policies } = await run({ ...job, policy: join(dir, `${policy}.onnx`) }, { out, threads: 1 });
      return policies[0].meanReturn;
    };
    assert.ok(Math.abs((await play('includes', 'make')) - (await play('leaves', 'restored'))) < 1e-4);
    await assert.rejects(play('includes', 'restored'), /work of NormalizeObservation, TransformObservation.*twice/);
    await assert.rejects(play('includes', 'restored', { clip_only: true }), /work of TransformObservation.*twice/);
    await assert.rejects(play('leaves', 'make'), /lacks TransformObservation, NormalizeObservation/);
    await assert.rejects(play('rescaled', 'make'), /lacks RescaleAction/);
  });

  test('refuses what it cannot export faithfully, and changes nothing', () => {
    assert.match(stderr, /Ran [1-9]\d* tests.*\s+OK\n/);
  });

  test('does what its page shows', async () => {
    for (const job of ['--env gym:Pendulum-v1 --policy pendulum.onnx', '--env CartPole-v1 --policy agent.onnx']) {
      const { episodes } = await runJob(`${job} --episodes 3 --threads 1`, { cwd: dir });
      assert.equal(episodes.filter(({ status }) => status === 'ok').length, 3);
    }
  });

  test('is typed, and loads PyTorch only when it is used', async () => {
    const code =
      'import pathlib, stepwell, sys; print("torch" in sys.modules, *pathlib.Path(stepwell.__file__).parent.glob("*.typed"))';
    assert.equal((await python(['-c', code])).stdout, `False ${join(installed, 'stepwell/py.typed')}\n`);
  });
});
