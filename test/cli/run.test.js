import assert from 'node:assert/strict';
import { copyFileSync, existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { resultTable } from '../../dist/cli/result.js';
import { explain, readEpisodes, run } from '../../dist/index.js';
import { threadsFor } from '../../dist/launch/useful-threads.js';
import { CARTPOLE_POLICY, folder, runJob, stepwell } from '../support/cli.js';
import { counter } from '../support/modules.js';
import { mlp, writeModel } from '../support/onnx.js';

test('the shipped policy scores 500, and the result has all its fields', async () => {
  const { summary, episodes } = await runJob(['--env', 'CartPole-v1', '--policy', CARTPOLE_POLICY, '--episodes', '50']);
  const [{ name, hash, episodes: count, failed, meanReturn, ci95, meanLength }] = summary.policies;
  assert.deepEqual([name, count, failed, meanReturn, ci95, meanLength], ['cartpole', 50, 0, 500, [500, 500], 500]);
  assert.match(hash, /^[0-9a-f]{64}$/);
  assert.deepEqual([summary.status, summary.steps, summary.device], ['completed', 25_000, 'cpu']);
  assert.equal(summary.stepsPerSecond, summary.steps / summary.seconds);
  const outcome = { status: 'ok', return: 500, length: 500, terminated: false, truncated: true, error: null };
  assert.deepEqual(episodes[49], { policy: 'cartpole', episode: 49, seed: 49, ...outcome });
});

test('without --json it prints a table, and the folder goes under runs/', async () => {
  const { code, stdout, cwd } = await stepwell('run --env CartPole-v1 --policy random --episodes 1e2 --max-steps 5');
  assert.equal(code, 0);
  assert.match(
    stdout,
    /^policy +episodes +failed +mean return +95% interval +mean length\nrandom +100 +0 +5 +5 to 5 +5\n/,
  );
  assert.ok(existsSync(join(cwd, /Run folder: (runs\/CartPole-v1-\w+)\n/.exec(stdout)[1], 'run.json')));
});

test("a policy that lacks another's metric has a dash for it, whatever the metric's name", () => {
  const policy = { episodes: 1, failed: 0, meanReturn: 1, ci95: null, meanLength: 1 };
  const policies = [{ constructor: 2 }, {}].map((metrics, at) => ({ ...policy, name: `p${at}`, metrics }));
  const text = resultTable({ policies, steps: 2, seconds: 1, stepsPerSecond: 2, device: 'cpu', dir: '.' });
  assert.match(text, /constructor\np0 .* 2\np1 .* -\n/);
});

test('several policies play the same seeds, and twins are played once', async () => {
  const cwd = folder({ 'a/.keep': '', 'b/.keep': '' });
  for (const twin of ['a', 'b']) copyFileSync(CARTPOLE_POLICY, join(cwd, twin, 'best.onnx'));
  writeModel(join(cwd, 'weak.onnx'), mlp({ sizes: [4, 8, 2] }), { external: true });
  const policies = '--policy weak.onnx --policy a/best.onnx --policy b/best.onnx';
  const { summary, episodes } = await runJob(`--env CartPole-v1 ${policies} --episodes 20 --seed 7`, { cwd });
  assert.deepEqual([...new Set(episodes.map(({ policy }) => policy))], ['weak', 'a/best', 'b/best']);
  assert.deepEqual(
    episodes.slice(0, 20).map(({ seed }) => seed),
    episodes.slice(40).map(({ seed }) => seed),
  );
  assert.deepEqual(
    summary.policies.map(({ meanReturn }) => meanReturn === 500),
    [false, true, true],
  );
  assert.equal(summary.steps, 20 * (500 + summary.policies[0].meanLength));
});

test('a built-in with few episodes gets one thread, unless more are asked for', async () => {
  const { out } = await runJob('--env CartPole-v1 --policy random --episodes 256');
  assert.equal((await explain(out)).workers[0].threads, 1);
  // A run would not show the second, since the first can play all of these before it has started.
  const job = { env: 'CartPole-v1', episodes: 256 };
  assert.deepEqual([threadsFor(job, 1, undefined), threadsFor(job, 1, 2)], [1, 2]);
});

test('`episodes` and `export` count the twins of an incomplete run once', async () => {
  const cwd = folder();
  for (const twin of ['a', 'b']) copyFileSync(CARTPOLE_POLICY, join(cwd, `${twin}.onnx`));
  const { out } = await runJob('--env CartPole-v1 --policy a.onnx --policy b.onnx --episodes 20 --threads 1', { cwd });
  const [first] = readdirSync(join(out, 'episodes'));
  assert.match(first, /-0+-0+7\.arrow$/);
  rmSync(join(out, 'episodes', first));
  for (const args of [
    ['episodes', out],
    ['export', out, '--episodes', 'some.csv'],
  ]) {
    assert.match((await stepwell(args)).stderr, /it has 12 of its 20 episodes/);
  }
});

test("short episodes are not favoured, and the interval is Student's", async () => {
  const cwd = folder({ 'env.mjs': counter({ length: 'seed % 2 ? 1000 : 10' }) });
  const { summary } = await runJob('--env ./env.mjs --policy random --episodes 100 --threads 3', { cwd });
  const [{ meanReturn, ci95 }] = summary.policies;
  assert.equal(meanReturn, 505);
  assert.ok(Math.abs(ci95[1] - 505 - (1.984217 * 495) / Math.sqrt(99)) < 1e-3, `${ci95}`);
});

test('a large job seed gives distinct seeds that fit a C int', async () => {
  const { episodes } = await runJob('--env CartPole-v1 --policy random --episodes 1000 --seed 1700000001');
  const expected = episodes.map((_, index) => Number((1700000001n * 1327217885n + BigInt(index)) % 2n ** 31n));
  assert.deepEqual(
    episodes.map(({ seed }) => seed),
    expected,
  );
  assert.equal(new Set(expected).size, 1000);
});

test("a job file's paths start from the file, and flags override it", async () => {
  const dir = folder({
    'my jobs/env.mjs': counter({ length: 'args.a + args.b' }),
    'my jobs/job.yaml':
      '\ufeff# mine\r\nenv: ./env.mjs\r\npolicy: p.onnx\r\nepisodes: 1_000\r\nenvArgs: {a: 1, b: 2}\r\n',
  });
  copyFileSync(CARTPOLE_POLICY, join(dir, 'my jobs/p.onnx'));
  const { summary } = await runJob([join(dir, 'my jobs/job.yaml'), '--env-arg', 'b=10']);
  assert.deepEqual([summary.policies[0].episodes, summary.policies[0].meanLength], [1000, 11]);
});

test('the library runs a job, reports progress and reads its episodes', async () => {
  const out = join(folder(), 'run');
  const states = [];
  const job = { env: 'CartPole-v1', policy: CARTPOLE_POLICY, episodes: 12 };
  const summary = await run(job, { out, onProgress: ({ state }) => states.push(state) });
  assert.equal(summary.policies[0].meanReturn, 500);
  assert.deepEqual([states[0], states.at(-1)], ['starting', 'completed']);
  const seeds = [];
  for await (const { seed } of readEpisodes(out)) seeds.push(seed);
  assert.deepEqual(seeds, [...Array(12).keys()]);
  assert.deepEqual(readdirSync(out).sort(), ['episodes', 'run.json', 'timings', 'traces']);
});
