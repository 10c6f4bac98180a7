import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { expandPolicy } from '../../dist/launch/policy-files.js';
import { assertRefused, folder, runJob, stepwell } from '../support/cli.js';
import { mlp, writeModel } from '../support/onnx.js';
import { rockPaperScissors } from './games.js';

const cwd = rockPaperScissors();

test('opponents are drawn by weight from the seed alone, and only the policy scores', async () => {
  const job =
    '--env ./rps.mjs --policy paper.onnx --opponent r*=rock.onnx@3 --opponent r*=scissors.onnx --episodes 2000';
  const { episodes, lines } = await runJob(job, { cwd });
  for (const episode of episodes)
    assert.equal(episode.return, { rock: 1, scissors: -1 }[episode.agents.right.opponent]);
  const rocks = episodes.filter(({ agents }) => agents.right.opponent === 'rock').length;
  assert.ok(Math.abs(rocks - 1500) < 60, `${rocks} rocks`);
  assert.equal((await runJob(`${job} --threads 1 --num-envs 3`, { cwd })).lines, lines);
});

test('seats that do not add up are refused', async () => {
  const run = (flags) => stepwell(`run --env ./rps.mjs --policy paper.onnx --episodes 1 ${flags}`, { cwd });
  assertRefused(await run('--opponent rigth=rock.onnx'), /Did you mean right/);
  assertRefused(await run('--opponent *=rock.onnx'), /take every seat/);
});

test('a folder plays in natural order on listed seeds, without its damaged and unfit files', async () => {
  mkdirSync(join(cwd, 'ckpt'));
  for (const step of [1000, 900]) writeModel(join(cwd, `ckpt/step-${step}.onnx`), mlp({ sizes: [4, 2], seed: step }));
  writeModel(join(cwd, 'ckpt/wide.onnx'), mlp({ sizes: [5, 2] }));
  writeFileSync(join(cwd, 'ckpt/cut.onnx'), '');
  const { summary, episodes } = await runJob('--env CartPole-v1 --policy ckpt --seeds 7,2-3', { cwd, code: 1 });
  assert.deepEqual(
    episodes.map(({ policy, seed }) => `${policy} ${seed}`),
    [900, 1000].flatMap((step) => [7, 2, 3].map((seed) => `step-${step} ${seed}`)),
  );
  assert.deepEqual(
    summary.rejected.map(({ name }) => name),
    ['cut', 'wide'],
  );
});

test("brackets in a folder's name are no part of a glob", async () => {
  const files = ['a/2.onnx', 'a/10.onnx', 'b/1.onnx'].map((name) => `é (copy) [1]/${name}`);
  const dir = folder(Object.fromEntries(files.map((name) => [name, ''])));
  assert.deepEqual(
    await expandPolicy(join(dir, 'é (copy) [1]/*/*.onnx')),
    files.map((name) => join(dir, name)),
  );
});
