/** Environments whose episodes depend on more than their seed. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { replay } from '../../dist/index.js';
import { assertRefused, folder, runJob, stepwell } from '../support/cli.js';
import { counter } from '../support/modules.js';
import { assertSame, ENVS, FIXTURES, plainLoop, play, POLICIES } from './drawn.js';

const upTo = (length) => [...Array(length).keys()];
const manifestOf = (dir) => JSON.parse(readFileSync(join(dir, 'run.json'), 'utf8'));
const returnsOf = ({ episodes }) => episodes.map((episode) => episode.return);
const runPython = (name, flags, options) =>
  runJob(`--env py:stateful.py:${name} --policy random ${flags}`, { cwd: FIXTURES, ...options });

describe("a plain loop's episodes come from", { concurrency: 2 }, () => {
  for (const [title, language, args, episodes, instances, reproducible = true] of [
    ['levels that take turns', 'python', { state: 'resets' }, 10, 'kept'],
    ['a generator that is seeded once', 'python', { state: 'own generator' }, 10, 'kept'],
    ['a level that rises after 1,500 episodes', 'python', { state: 'endings', every: 1500 }, 1600, 'kept'],
    ['a step count that no replay reaches, in Python', 'python', { state: 'steps', every: 12_000 }, 4000, 'kept'],
    ['what an instance keeps from its first seed', 'module', { state: 'first seed' }, 10, 'kept'],
    ['a count in a global', 'module', { state: 'global count', shows: 'metric' }, 10, 'kept'],
    ['state beneath unseeded noise in Python', 'python', { state: 'resets', noise: 'reward' }, 10, 'kept', false],
    ['state beneath unseeded noise in a module', 'module', { state: 'resets', noise: 'reward' }, 10, 'kept', false],
    ['unseeded noise alone, side by side', 'python', { noise: 'reward' }, 10, 'reused', false],
    ['a reward normaliser, side by side', 'python', { wrapped: ['normalise reward'] }, 10, 'reused'],
  ]) {
    test(title, async () => {
      const { results, summary } = await play(language, args, { episodes, threads: 2 });
      assertSame(results, await plainLoop(language, args, upTo(episodes)), args);
      assert.deepEqual([manifestOf(summary.dir).instances, summary.reproducible], [instances, reproducible]);
      if (instances === 'kept')
        assert.match(summary.notes.join(), /(state survives a reset|count grows)[^]*--instances new/);
    });
  }

  test('a level that rises only when a long episode ends, on any number of threads', async () => {
    const source = counter({ length: '300', onStep: 'if (step === 299) args.level = (args.level ?? 0) + 1;' });
    const cwd = folder({ 'env.mjs': source.replace('reward: 1', 'reward: step === 1 ? (args.level ?? 0) : 0') });
    for (const threads of [1, 2]) {
      const run = await runJob(`--env ./env.mjs --policy random --episodes 100 --threads ${threads}`, { cwd });
      assert.deepEqual(returnsOf(run), upTo(100));
    }
  });

  test('a step count that no replay reaches, in a module', async () => {
    const source = counter({ onStep: 'block(1); args.steps = (args.steps ?? 0) + 1;' });
    const cwd = folder({ 'env.mjs': source.replace('reward: 1', 'reward: Number(args.steps > 1200)') });
    const { summary } = await runJob('--env ./env.mjs --policy random --episodes 300', { cwd });
    assert.equal(summary.policies[0].meanReturn, 1);
    assert.match(summary.notes.join(), /args.steps grows/);
  });

  test('counts that nothing reads, side by side however long the job', async () => {
    const cwd = folder({
      'env.mjs': counter({
        top: 'let games = 0; const log = [];',
        onReset: 'games++; log.push(seed);',
        onStep: 'block(1);',
      }),
    });
    for (const run of [
      await runJob('--env ./env.mjs --policy random --episodes 300', { cwd }),
      await runPython('Logging', '--episodes 8000'),
    ]) {
      assert.deepEqual([run.summary.notes, manifestOf(run.out).instances], [[], 'reused']);
    }
  });

  test('a level that rises with the number of seeds seen', async () => {
    const source = counter({ length: '1', onReset: '(args.seen ??= new Set()).add(seed);' });
    const cwd = folder({ 'env.mjs': source.replace('reward: 1', 'reward: Number(args.seen.size > 150)') });
    assert.equal(
      (await runJob('--env ./env.mjs --policy random --episodes 200', { cwd })).summary.policies[0].meanReturn,
      0.25,
    );
  });

  test('a module that crashes only in a replay', async () => {
    const cwd = folder({ 'env.mjs': counter({ onReset: 'if (seed === 25) process.exit(1);' }) });
    const run = await runJob('--env ./env.mjs --policy random --episodes 20 --threads 1', { cwd });
    assert.deepEqual(returnsOf(run), Array(20).fill(5));
    assert.match(run.stderr, /In a replay, the environment ended its thread/);
  });

  test('a metric that never repeats, without starting over', async () => {
    const { summary } = await play('python', { noise: 'metric' }, { episodes: 20 });
    assert.deepEqual([summary.reproducible, summary.notes, manifestOf(summary.dir).discards], [true, [], undefined]);
  });

  test('instances that fail only in company', async () => {
    const run = await runPython('Jealous', '--episodes 20 --threads 1');
    assert.deepEqual(returnsOf(run), Array(20).fill(3));
    assert.match(run.summary.notes.join(), /a process of its own/);
  });

  test('a kept instance for each policy, with its steps recorded once, and a replay that matches', async () => {
    const args = { state: 'resets', action: 'box' };
    const job = { episodes: 12, policy: [POLICIES.box, 'random'], record: true, threads: 1 };
    const { results, summary } = await play('module', args, job);
    assert.deepEqual(results.slice(0, 12), await plainLoop('module', args, upTo(12)));
    const again = await replay(summary.dir, { policy: 'random', episode: 7, gif: false, envs: FIXTURES });
    assert.deepEqual(again.differences, []);
    const { stdout } = await stepwell(['episodes', summary.dir]);
    assert.equal(stdout.trim().split('\n').length, 24);
  });
});

describe('--instances', { concurrency: 2 }, () => {
  test('new starts each episode afresh, with other draws from a generator however it is held', async () => {
    const levels = await play('python', { state: 'resets' }, { episodes: 6, instances: 'new' });
    const fresh = await Promise.all(upTo(6).map((seed) => plainLoop('module', { state: 'resets' }, [seed])));
    assert.deepEqual(levels.results, fresh.flat());
    const dice = await runPython('HiddenDice', '--episodes 10 --instances new');
    for (const name of ['listed', 'enclosed']) {
      assert.equal(new Set(dice.episodes.map(({ metrics }) => metrics[name])).size, 10, name);
    }
    assert.equal(dice.summary.reproducible, true);
  });

  test('is asked for when a normaliser is still updating, and kept then gives the plain loop', async () => {
    const args = { wrapped: ['normalise'], shows: 'observation', action: 'box' };
    const words = ['run', '--env', ENVS.python, '--policy', POLICIES.box, '--episodes', '5'];
    const refused = await stepwell(
      [...words, '--env-arg', 'wrapped=["normalise"]', '--env-arg', 'action=box', '--out', join(folder(), 'run')],
      { cwd: FIXTURES },
    );
    assertRefused(refused, /NormalizeObservation is still updating[^]*\n {2}--instances kept .*\n {2}--instances new /);
    const { results } = await play('python', args, { episodes: 5, instances: 'kept' });
    assert.deepEqual(results, await plainLoop('python', args, upTo(5)));
  });

  test('is asked for when the lanes of a vector environment keep state', async () => {
    const words = ['run', ...'--env py:stateful.py:counting_lanes --policy random --episodes 4 --out'.split(' ')];
    assertRefused(await stepwell([...words, join(folder(), 'run')], { cwd: FIXTURES }), /lanes[^]*kept[^]*new/);
    assert.deepEqual(returnsOf(await runPython('counting_lanes', '--episodes 4 --instances new')), [1, 1, 1, 1]);
  });

  test('kept lists a failed episode without trying it again on a new instance', async () => {
    const run = await runPython('Counting', '--episodes 4 --instances kept --env-arg fails_at=3', { code: 1 });
    assert.deepEqual(returnsOf(run), [1, 2, null, 1]);
  });
});
