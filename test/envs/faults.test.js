/** The ways in which rollout systems go wrong over environments, each with the right value, through the real command. */
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { folder, runJob, start, until } from '../support/cli.js';
import { counter } from '../support/modules.js';

function run(source, flags, options) {
  return runJob(`--env ./env.ts --policy random ${flags}`, { cwd: folder({ 'env.ts': source }), ...options });
}

const failuresOf = ({ episodes }) => episodes.filter(({ status }) => status === 'failed');
const placesOf = (result) => failuresOf(result).map(({ seed, phase, step }) => [seed, phase, step]);

describe('a module', { concurrency: 3 }, () => {
  test("a time limit, the environment's or the job's, is not taken for an ending", async () => {
    const source = counter({ length: 'seed === 0 ? 3 : 99' }).replace(
      'truncated: false',
      'truncated: seed === 1 && step === 4',
    );
    const { episodes } = await run(source, '--episodes 3 --max-steps 5');
    assert.deepEqual(
      episodes.map(({ length, terminated, truncated }) => [length, terminated, truncated]),
      [
        [3, true, false],
        [4, false, true],
        [5, false, true],
      ],
    );
  });

  test('is given each seed once, whatever the number of threads', async () => {
    const source = counter({ length: '1' }).replace('reward: 1', 'reward: seed');
    for (const threads of [1, 4]) {
      const { episodes } = await run(source, `--episodes 1000 --threads ${threads}`);
      assert.deepEqual(
        episodes.map((episode) => episode.return),
        [...Array(1000).keys()],
      );
    }
  });

  test('whose state survives reset plays in order, on one instance', async () => {
    const source = counter({ onReset: 'args.resets = (args.resets ?? 0) + 1;' }).replace(
      'reward: 1',
      'reward: args.resets',
    );
    const { episodes, stderr } = await run(source, '--episodes 50 --num-envs 2');
    assert.deepEqual(
      episodes.map((episode) => episode.return),
      Array.from({ length: 50 }, (_, episode) => 5 * (episode + 1)),
    );
    assert.match(stderr, /state survives a reset/);
  });

  test('with one generator for all its instances gives the same returns in 1, 2 and 8', async () => {
    const top = 'let state = 0; const random = () => (state = (state * 31 + 7) % 1009);';
    const source = counter({ top, length: '1', onReset: 'state = seed;' }).replace('reward: 1', 'reward: random()');
    for (const envs of [1, 2, 8]) {
      const { episodes } = await run(source, `--episodes 40 --num-envs ${envs}`);
      assert.deepEqual(
        episodes.map((episode) => episode.return),
        episodes.map(({ seed }) => (seed * 31 + 7) % 1009),
      );
    }
  });

  test('that draws on Math.random is said not to be reproducible', async () => {
    const { stderr } = await run(counter().replace('reward: 1', 'reward: Math.random()'), '--episodes 5');
    assert.match(stderr, /cannot be reproduced/);
  });

  test('rewards the right player in tic-tac-toe', async () => {
    const source = `
      const MOVES = [0, 3, 1, 4, 2];
      export default () => {
        let turn: number;
        const offer = (player: string) => ({
          observations: { [player]: [turn] },
          infos: { [player]: { action_mask: Array.from({ length: 9 }, (_, cell) => cell === MOVES[turn]) } },
        });
        return {
          possibleAgents: ['x', 'o'],
          observationSpace: { type: 'box', shape: [1] },
          actionSpace: { type: 'discrete', n: 9 },
          reset: () => ((turn = 0), offer('x')),
          step(actions: Record<string, number>) {
            if (JSON.stringify(actions) !== JSON.stringify({ ['xo'[turn % 2]]: MOVES[turn] })) throw new Error('illegal');
            if (++turn < 5) return { ...offer('xo'[turn % 2]), rewards: {}, terminations: {} };
            return { observations: {}, rewards: { x: 1, o: -1 }, terminations: { x: true, o: true } };
          },
        };
      };`;
    const { episodes } = await run(source, '--episodes 20');
    for (const { agents } of episodes) {
      assert.deepEqual(agents, { x: { return: 1, length: 3 }, o: { return: -1, length: 2 } });
    }
  });

  test('whose agents end at different times plays one episode', async () => {
    const source = `export default () => {
      let step = 0;
      const each = (value: unknown) => (step > 2 ? { b: value } : { a: value, b: value });
      return {
        possibleAgents: ['a', 'b'],
        observationSpace: { type: 'box', shape: [1] },
        actionSpace: { type: 'discrete', n: 2 },
        reset: async () => ((step = 0), { observations: each([0]) }),
        step: async () => (step++, { observations: each([step]), rewards: each(1), terminations: { a: step === 2, b: step === 5 } }),
      };
    };`;
    const [{ agents, length, terminated }] = (await run(source, '--episodes 1')).episodes;
    assert.deepEqual(
      [agents, length, terminated],
      [{ a: { return: 2, length: 2 }, b: { return: 5, length: 5 } }, 5, true],
    );
  });

  test('that gives NaN, or throws, in one of 32 environments fails that episode alone', async () => {
    const source = counter({ onStep: "if (seed === 20 && step === 1) throw new Error('boom');" })
      .replace('[step, 0, 0, 0]', '[step, 0, seed === 7 && step === 4 ? NaN : 0, 0]')
      .replace('reward: 1', 'reward: seed === 9 ? NaN : 1');
    const result = await run(source, '--episodes 32 --num-envs 32 --threads 1', { code: 1 });
    assert.deepEqual(placesOf(result), [
      [7, 'step', 3],
      [9, 'step', 0],
      [20, 'step', 1],
    ]);
    const errors = failuresOf(result).map(({ error }) => error);
    assert.match(errors.join('\n'), /observation\[2\] is NaN\n.*reward is NaN\n.*Error: boom[^]*env\.ts:\d+/);
    assert.equal(result.episodes.filter((episode) => episode.return === 5).length, 29);
  });

  for (const [name, parts, place] of [
    [
      'a promise that never settles',
      { async: true, onStep: 'if (seed === 3 && step === 2) await new Promise(() => {});' },
      [3, 'step', 2],
    ],
    ['a blocked reset', { onReset: 'if (seed === 3) block(1e9);' }, [3, 'reset', 0]],
    [
      'a busy loop after an await',
      { async: true, onStep: 'await null; while (seed === 3 && step === 2);' },
      [3, 'step', 2],
    ],
  ]) {
    test(`with ${name} fails with its phase, seed and step`, async () => {
      const result = await run(counter(parts), '--episodes 8 --step-timeout 500ms --reset-timeout 500ms', { code: 1 });
      assert.deepEqual(placesOf(result), [place]);
      assert.match(failuresOf(result)[0].error, /within 0.5 s/);
    });
  }

  test("whose honest steps take a second completes, though together they pass one step's deadline", async () => {
    const source = counter({ length: '1', onStep: 'if (seed < 4) block(1000);' });
    const { summary } = await run(source, '--episodes 4 --num-envs 4 --threads 1 --step-timeout 3s');
    assert.equal(summary.policies[0].meanReturn, 1);
  });

  test('that prints leaves the result unharmed', async () => {
    const top = "import { writeSync } from 'node:fs';";
    const { summary, stderr } = await run(
      counter({ top, onReset: "console.log('{one'); writeSync(1, '{two');" }),
      '--episodes 3',
    );
    assert.equal(summary.policies[0].meanReturn, 5);
    for (const text of ['{one', '{two']) assert.ok(stderr.includes(text), stderr);
  });

  test('leaves no child behind when the run is killed', async () => {
    const top = "import { spawn } from 'node:child_process'; spawn('sleep', ['600']);";
    const cwd = folder({ 'env.ts': counter({ top, length: 'Infinity' }) });
    const command = start('run --env ./env.ts --policy random --episodes 1', { cwd });
    await until(() => command.descendants().some((found) => found.command.startsWith('sleep')), 'the child');
    command.child.kill('SIGKILL');
    assert.deepEqual((await command.done).descendants(), []);
  });

  test('that straggles in one episode does not hold up the others', async () => {
    // The straggler's step ends only once all the other episodes have.
    const onStep = `
      await sleep(5);
      if (seed === 0) while (ended.size < 15) await sleep(5);
      else if (seed < 16 && step === 4) ended.add(seed);`;
    const top = "import { setTimeout as sleep } from 'node:timers/promises'; const ended = new Set();";
    const { summary } = await run(counter({ top, onStep, async: true }), '--episodes 16 --num-envs 16 --threads 1');
    assert.equal(summary.policies[0].meanReturn, 5);
  });

  test('that is vectorised loses only the episodes that throw or hang', async () => {
    const source = `export default () => ({
      observationSpace: { type: 'box', shape: [1] },
      actionSpace: { type: 'discrete', n: 2 },
      vector(size: number) {
        const [observations, rewards, terminated] = [new Float32Array(size), new Float64Array(size), new Uint8Array(size)];
        return {
          reset({ slots, seeds }) {
            for (const slot of slots) [observations[slot], rewards[slot]] = [0, seeds[slot]];
            return { observations };
          },
          step({ slots }) {
            for (const slot of slots) {
              if (rewards[slot] === 13 && observations[slot] === 1) throw new Error('unlucky');
              while (rewards[slot] === 45 && observations[slot] === 2);
              terminated[slot] = ++observations[slot] === 3 ? 1 : 0;
            }
            return { observations, rewards, terminated };
          },
        };
      },
    });`;
    const result = await run(source, '--episodes 100 --num-envs 32 --step-timeout 500ms', { code: 1 });
    assert.deepEqual(placesOf(result), [
      [13, 'step', 1],
      [45, 'step', 2],
    ]);
    for (const episode of result.episodes) assert.equal(episode.return, episode.error ? null : 3 * episode.seed);
  });

  test('is closed when the run ends', async () => {
    const top = "import { writeFileSync } from 'node:fs';";
    const source = counter({ top }).replace(
      'reset(given) {',
      "close: () => seed < 9 && writeFileSync('closed', ''), reset(given) {",
    );
    assert.ok(existsSync(join((await run(source, '--episodes 9')).cwd, 'closed')));
  });
});
