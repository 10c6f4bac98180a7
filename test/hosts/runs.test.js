/** Python environments through the real command. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { assertRefused, CARTPOLE_POLICY, folder, runJob, start, stepwell, until } from '../support/cli.js';
import { node, value, writeModel } from '../support/onnx.js';
import { below, named, readSpans } from '../support/spans.js';
import { FIXTURES } from './support.js';

/** Each thread starts hosts of its own, so a job has one thread unless its flags say otherwise. */
function words(factory, episodes, args = {}, flags = '') {
  const envArgs = Object.entries(args).flatMap(([key, value]) => ['--env-arg', `${key}=${JSON.stringify(value)}`]);
  const job = `--env py:${factory} --policy random --episodes ${episodes} --threads 1 ${flags}`;
  return [...job.trim().split(' '), ...envArgs];
}

const play = (factory, episodes, args, flags, code) =>
  runJob(words(factory, episodes, args, flags), { cwd: FIXTURES, code });
const column = ({ episodes }, key) => episodes.map((episode) => episode[key]);

describe('stepwell run', { concurrency: 2 }, () => {
  test('gym:CartPole-v1 gives the episodes of the built-in, from a large seed', async () => {
    const job = ['--policy', CARTPOLE_POLICY, '--policy', 'random', '--episodes', '60', '--seed', '1700000001'];
    const [hosted, builtIn] = await Promise.all(
      ['gym:CartPole-v1', 'CartPole-v1'].map((env) => runJob(['--env', env, ...job, '--max-steps', '100'])),
    );
    assert.equal(hosted.lines, builtIn.lines);
    assert.equal(new Set(column(hosted, 'seed')).size, 60);
    assert.deepEqual([hosted.summary.reproducible, hosted.summary.notes], [true, []]);
  });

  test('time limits hold in every episode, outermost or under a wrapper that reads them', async () => {
    const results = async (factory) =>
      (await play(`counter.py:${factory}`, 6, {}, '--num-envs 2')).episodes.map((one) => [one.return, one.truncated]);
    assert.deepEqual(await results('limited'), Array(6).fill([4, true]));
    assert.deepEqual(await results('PaidAtLimit'), Array(6).fill([104, true]));
  });

  test('an action is clipped to the bounds that the reset sets, and a note says when it is rounded', async () => {
    const identity = { inputs: [value('obs', ['rows', 1])], outputs: [value('action', ['rows', 1])] };
    const nodes = [node('Identity', ['obs'], ['action'])];
    const policy = writeModel(join(folder(), 'identity.onnx'), { ...identity, nodes });
    const run = async (name) => {
      const job = `--env py:settling.py:${name} --episodes 4 --threads 1 --reset-option limit=5 --policy`;
      const { summary } = await runJob([...job.split(' '), policy], { cwd: FIXTURES });
      return [summary.policies[0].meanReturn, summary.notes];
    };
    assert.deepEqual(await run('Throttle'), [2.75, []]);
    assert.deepEqual(await run('Gears'), [
      3,
      [
        'identity: The action is a box of int32, so the values of the output action are rounded to the nearest whole number.',
      ],
    ]);
  });

  test('short episodes are not favoured', async () => {
    const { summary } = await play('counter.py:Uneven', 100, {}, '--num-envs 32');
    assert.equal(summary.policies[0].meanReturn, 505);
  });

  test('np.random.seed in reset gives the same returns at any parallelism', async () => {
    const returns = [];
    for (const envs of [1, 2, 8]) {
      returns.push(
        column(
          await play('counter.py:GlobalRandom', 24, {}, `--num-envs ${envs} --threads ${Math.min(envs, 2)}`),
          'return',
        ),
      );
    }
    // The first three numbers that NumPy's global generator draws from seed 0.
    assert.equal(returns[0][0], 0.5488135039273248 + 0.7151893663724195 + 0.6027633760716439);
    assert.equal(new Set(returns[0]).size, 24);
    assert.deepEqual(returns, [returns[0], returns[0], returns[0]]);
  });

  test('state that survives a reset reaches the next episode, as in a plain loop', async () => {
    const run = await play('counter.py:Hidden', 40);
    assert.deepEqual(
      column(run, 'return'),
      Array.from({ length: 40 }, (_, episode) => 3 + episode),
    );
    assert.match(run.summary.notes.join(), /state survives a reset/);
  });

  test('generators that are seeded only when an instance is made do not repeat one episode', async () => {
    const run = await play('counter.py:SeededOnce', 40);
    for (const source of [0, 1, 2, 3])
      assert.equal(new Set(column(run, 'metrics').map((each) => each[source])).size, 40);
    assert.equal(run.summary.reproducible, true);
  });

  test('each fault costs its own episode, with its phase, step and cause, and printing costs nothing', async () => {
    const expected = [
      [3, 'raise', 2, /ValueError: the reactor melted[^]*in explode/],
      [7, 'nan', 4, /NaN.*observation|observation.*NaN/],
      [11, 'abort', 5, /SIGABRT[^]*last words/],
      [12, 'segfault', 0, /SIGSEGV/],
      [17, 'exit', 7, /exited with code 3/],
      [21, 'sleep', 1, /step did not return within 1 s[^]*in misbehave/],
      [25, 'spin', -1, /reset did not return within 1 s[^]*in spin/],
    ];
    const faults = Object.fromEntries([...expected, [30, 'print', 3]].map(([seed, fault, at]) => [seed, [fault, at]]));
    const run = await play('counter.py:Mixed', 32, { faults }, '--step-timeout 1s --reset-timeout 1s', 1);
    const failed = run.episodes.filter(({ status }) => status === 'failed');
    assert.deepEqual(
      failed.map(({ seed, phase, step }) => [seed, phase, step]),
      expected.map(([seed, , at]) => [seed, at < 0 ? 'reset' : 'step', Math.max(at, 0)]),
    );
    failed.forEach(({ error }, index) => assert.match(error, expected[index][3]));
    assert.deepEqual([run.episodes.length, run.summary.policies[0].meanReturn], [32, 8]);
    assert.match(run.stderr, /from C/);
  });

  test('one slow step among 100,000 is kept, with its episode and step', async () => {
    const args = { length: 100, fault: 'sleep', seconds: 0.2, seed: 613, at: 57 };
    const { out } = await play('counter.py:Counter', 1000, args);
    const slow = named(readSpans(out), 'rollout.step').filter((step) => below(step, 'env.step').ms >= 200);
    const places = slow.map(({ attributes }) => `${attributes['stepwell.episode']} ${attributes['stepwell.step']}`);
    assert.ok(places.includes('613 57'), `kept ${places}`);
  });

  test('a straggler holds up no other episode', async () => {
    const run = await play('counter.py:Straggler', 16, { folder: folder(), others: 15 }, '--num-envs 4');
    assert.deepEqual(column(run, 'return'), Array(16).fill(3));
  });

  test('a simulator that allows one instance runs with one in each host', async () => {
    const run = await play('counter.py:Exclusive', 50, {}, '--envs-per-host 1');
    assert.deepEqual(column(run, 'return'), Array(50).fill(3));
  });

  test('killing the command leaves no host, and no child of one', async () => {
    const job = words('counter.py:Counter', 1, { fault: 'spawn', seconds: 600 });
    const command = start(['run', ...job, '--out', folder()], { cwd: FIXTURES });
    await until(() => command.descendants().some((found) => found.command.startsWith('sleep')), 'the child');
    command.child.kill('SIGKILL');
    assert.deepEqual((await command.done).descendants(), []);
  });

  test('agents keep their own returns and lengths', async () => {
    const { episodes } = await play('games.py:Relay', 10);
    for (const { agents, length } of episodes) {
      assert.deepEqual([agents.A.length, agents.B.length, agents.C.length, length], [2, 5, 2, 5]);
    }
  });

  test('random tic-tac-toe makes no illegal move', async () => {
    const { episodes } = await play('pettingzoo.classic.tictactoe_v3:env', 200);
    // An illegal move would give -1 and 0. Whoever moved last is the only one who can have won.
    for (const { agents, length } of episodes) {
      const first = length % 2 ? 1 : -1;
      const returns = [agents.player_1.return, agents.player_2.return];
      assert.deepEqual(returns, length === 9 && returns[0] === 0 ? [0, 0] : [first, -first]);
    }
  });

  test('a VectorEnv runs in waves, and a native one is not called reproducible', async () => {
    const seeded = await play('vectors.py:seeded', 10, { mode: 'NextStep' });
    assert.deepEqual(column(seeded, 'length'), [2, 3, 4, 2, 3, 4, 2, 3, 4, 2]);
    const { summary } = await play('vectors.py:native', 30);
    assert.deepEqual([summary.reproducible, summary.policies[0].episodes], [false, 30]);
  });

  test('a misspelt id is bad input', async () => {
    assertRefused(await stepwell('run --env gym:CartPol-v1 --policy random --episodes 1'), /Did you mean/);
  });
});
