/** Models written by `stepwell.export` play in Stepwell as they do in their own frameworks. */
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { promisify } from 'node:util';
import { readEpisodes, run } from '../../dist/index.js';
import { folder, jsonLines, ROOT, runJob } from '../support/cli.js';

const FIXTURES = join(ROOT, 'test/heavy/export');
const installed = folder();

function python(args, cwd = folder()) {
  assert.ok(process.env.STEPWELL_PYTHON, 'Set STEPWELL_PYTHON to what `scripts/python-env.sh heavy` prints.');
  const env = { ...process.env, PYTHONPATH: installed, ORT_DISABLE_TELEMETRY: '1', OMP_NUM_THREADS: '1', TMPDIR: cwd };
  return promisify(execFile)(process.env.STEPWELL_PYTHON, args, { cwd, env });
}

async function returnsOf(job) {
  const out = join(folder(), 'run');
  await run(job, { out, threads: 1 });
  const returns = [];
  for await (const episode of readEpisodes(out)) {
    assert.equal(episode.status, 'ok', episode.error);
    returns.push(episode.return);
  }
  return returns;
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

describe('stepwell.export', { concurrency: 2 }, () => {
  test('gives the returns of the original, episode by episode', async (t) => {
    const dir = folder();
    const models = jsonLines((await python([join(FIXTURES, 'models.py'), dir])).stdout);
    assert.equal(models.length, 16);
    for (const { name, kind, returns, samples } of models) {
      const policy = join(dir, `${name}.onnx`);
      const env = kind.endsWith('-v1')
        ? { env: `gym:${kind}` }
        : { env: `py:${FIXTURES}/envs.py:make`, envArgs: { kind } };
      await t.test(name, async () => {
        const actual = await returnsOf({ ...env, policy, episodes: returns.length });
        const alike = returns.every((value, index) => Math.abs(actual[index] - value) < 1e-3 + 1e-5 * Math.abs(value));
        assert.ok(alike, `Expected ${returns}, got ${actual}.`);
      });
      if (!samples) continue;
      await t.test(`${name}, sampled`, async () => {
        const job = { ...env, envArgs: { kind, frozen: true }, policy, episodes: samples.length, actions: 'sample' };
        // Two samples of 2,000 from one distribution are further apart about once in a thousand seeds.
        const gap = distance(await returnsOf(job), samples);
        assert.ok(gap < 0.062, `The distributions are ${gap} apart.`);
      });
    }
  });

  test('refuses what it cannot export faithfully, and changes nothing', async () => {
    assert.match((await python([join(FIXTURES, 'safety.py')])).stderr, /Ran [1-9]\d* tests.*\s+OK\n/);
  });

  test('does what its page shows', async () => {
    const page = readFileSync(join(ROOT, 'docs/export.md'), 'utf8');
    const dir = folder();
    await python(['-c', Array.from(page.matchAll(/```python\n(.*?)```/gs), ([, code]) => code).join('\n')], dir);
    for (const job of ['--env gym:Pendulum-v1 --policy pendulum.onnx', '--env CartPole-v1 --policy agent.onnx']) {
      const { episodes } = await runJob(`${job} --episodes 3`, { cwd: dir });
      assert.equal(episodes.filter(({ status }) => status === 'ok').length, 3);
    }
  });

  test('is typed, and loads PyTorch only when it is used', async () => {
    const code =
      'import pathlib, stepwell, sys; print("torch" in sys.modules, *pathlib.Path(stepwell.__file__).parent.glob("*.typed"))';
    assert.equal((await python(['-c', code])).stdout, `False ${join(installed, 'stepwell/py.typed')}\n`);
  });
});
