import assert from 'node:assert/strict';
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { tableFromIPC } from '@uwdata/flechette';
import { assertRefused, folder, runJob, stepwell } from '../support/cli.js';
import { mlp, node, value, writeModel } from '../support/onnx.js';
import { rockPaperScissors } from './games.js';

const verb = ['tournament'];
const cellsOf = ({ comparison }) =>
  comparison.tournament.matrix.map((row) => row.map((games) => (games ? Object.values(games).join('-') : '')));

test('rock, paper and scissors give the exact win matrix', async () => {
  const cwd = rockPaperScissors();
  const job = '--env ./rps.mjs --policy rock.onnx --policy paper.onnx --policy scissors.onnx --episodes 10';
  const { summary, out } = await runJob(job, { cwd, verb });
  assert.deepEqual(cellsOf(summary), [
    ['', '0-0-20', '20-0-0'],
    ['20-0-0', '', '0-0-20'],
    ['0-0-20', '20-0-0', ''],
  ]);
  assert.match(summary.comparison.verdict, /^rock cannot be told apart from paper and scissors/);
  assert.match((await stepwell(['tournament', out])).stdout, /^2 +paper +20-0-0 +0-0-20$/m);

  copyFileSync(join(cwd, 'paper.onnx'), join(cwd, 'twin.onnx'));
  const more = await runJob(`${job} --policy twin.onnx`, { cwd, verb, out });
  assert.deepEqual(cellsOf(more.summary)[3], ['20-0-0', '0-20-0', '0-0-20', '']);
});

test('teams swap seats, a fixed third party is on neither, and a failed game drops its return match', async () => {
  const cwd = folder({
    'teams.mjs': `export default () => {
      const possibleAgents = ['red_0', 'red_1', 'blue_0', 'judge'];
      const all = (value) => Object.fromEntries(possibleAgents.map((name) => [name, value]));
      let seed;
      return {
        possibleAgents,
        observationSpace: { type: 'box', shape: [1] },
        actionSpace: { type: 'discrete', n: 3 },
        reset: (given) => ((seed = given.seed), { observations: all([0]) }),
        step({ red_0 }) {
          if (seed === 3 && red_0 === 0) throw new Error('no');
          return { observations: all([0]), rewards: { red_0: 2, red_1: 2, blue_0: 1, judge: red_0 * 99 }, terminations: all(true) };
        },
      };
    };`,
  });
  const games = rockPaperScissors();
  const job = `--env ./teams.mjs --policy ${games}/rock.onnx --policy ${games}/paper.onnx --episodes 5`;
  assertRefused(await stepwell(`tournament ${job}`, { cwd }), /Name the agents of one with --side/);
  const { summary } = await runJob(`${job} --side red_* --opponent judge=random`, { cwd, verb, code: 1 });
  assert.deepEqual(cellsOf(summary), [
    ['', '4-0-4'],
    ['4-0-4', ''],
  ]);
});

test("PettingZoo's tic-tac-toe plays a tournament with no illegal move, and its rows name who played", async () => {
  const cwd = folder();
  for (const seed of [1, 2]) {
    const { nodes, ...network } = mlp({ sizes: [18, 16, 9], seed, input: 'flat' });
    writeModel(join(cwd, `net-${seed}.onnx`), {
      ...network,
      inputs: [value('observation', ['batch', 3, 3, 2])],
      nodes: [node('Flatten', ['observation'], 'flat'), ...nodes],
    });
  }
  const job = '--env py:pettingzoo.classic.tictactoe_v3:env --policy . --policy random --episodes 20 --actions sample';
  const { summary, out } = await runJob(`${job} --record --threads 1`, { cwd, verb });
  for (const { wins, draws, losses } of summary.comparison.tournament.players) assert.equal(wins + draws + losses, 80);

  const games = new Map();
  for (const name of readdirSync(join(out, 'trajectories'))) {
    for (const row of tableFromIPC(readFileSync(join(out, 'trajectories', name)), { useBigInt: false }).toArray()) {
      assert.equal(row.opponent, row.agent === 'player_2' ? row.policy.split(' vs ')[1] : null);
      const key = `${row.policy} ${row.episode}`;
      games.set(key, [...(games.get(key) ?? []), row.action]);
    }
  }
  assert.equal(games.size, 120);
  for (const squares of games.values())
    assert.ok(squares.length >= 5 && new Set(squares).size === squares.length, `${squares}`);
});

test('an unfit player is named once, and a pairing that never finishes leaves no winner', async () => {
  const cwd = rockPaperScissors();
  const game = readFileSync(join(cwd, 'rps.mjs'), 'utf8');
  writeFileSync(
    join(cwd, 'rps.mjs'),
    game.replace('const reward', "if (left + right === 2 && left !== 1) throw new Error('no');$&"),
  );
  writeModel(join(cwd, 'wide.onnx'), mlp({ sizes: [5, 3] }));
  const { summary } = await runJob('--env ./rps.mjs --policy *.onnx --episodes 5', { cwd, verb, code: 1 });
  assert.deepEqual(
    summary.rejected.map(({ name }) => name),
    ['wide'],
  );
  assert.deepEqual(
    summary.comparison.tournament.players.map(({ score }) => score),
    [0.5, null, null],
  );
  assert.doesNotMatch(summary.comparison.verdict, /95%/);
});
