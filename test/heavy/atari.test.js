import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { promisify } from 'node:util';
import { folder, ROOT, runJob } from '../support/cli.js';

describe('Atari', { concurrency: 2 }, () => {
  test("an SB3 model with its wrappers and frame stack gets evaluate_policy's score, game by game", async () => {
    const model = join(folder(), 'cnn.onnx');
    const { stdout } = await promisify(execFile)(
      process.env.STEPWELL_PYTHON,
      [join(import.meta.dirname, 'fixtures/atari_reference.py'), model, '3'],
      { env: { ...process.env, PYTHONPATH: join(ROOT, 'python') } },
    );
    const games = JSON.parse(stdout);
    assert.ok(
      games.every(({ actions }) => actions > 3),
      'the policy reacts to what it sees',
    );
    const job = '--env py:examples/atari.py:make --env-arg game=SpaceInvaders --episodes 3 --threads 1';
    const { episodes, summary } = await runJob([...job.split(' '), '--policy', model], { cwd: ROOT });
    const results = (list) => list.map((game) => [game.return, game.length]);
    assert.deepEqual(results(episodes), results(games));
    assert.deepEqual([summary.reproducible, summary.notes], [true, []]);
  });

  test('a game that is restored, not loaded again, plays each seed frame for frame as Gymnasium does', async () => {
    const script = join(import.meta.dirname, 'fixtures/atari_reloads.py');
    const env = { ...process.env, PYTHONPATH: join(ROOT, 'python') };
    const { stdout } = await promisify(execFile)(process.env.STEPWELL_PYTHON, [script], { env });
    const games = JSON.parse(stdout);
    for (const { kept, plain } of games) assert.deepEqual(kept, plain);
    assert.deepEqual(
      games.map(({ loads }) => loads),
      [1, 3, 1, 3],
    );
  });

  test("each seed still places Adventure's objects", async () => {
    const program = `
import json, ale_py
from stepwell.host.atari import keep_loaded
game = ale_py.AtariEnv("adventure", mode=2, obs_type="ram", repeat_action_probability=0.0)
starts = lambda: [game.reset(seed=seed)[0].tobytes().hex() for seed in (1, 2, 3)]
plain = starts()
keep_loaded(game)
print(json.dumps([plain, starts()]))`;
    const env = { ...process.env, PYTHONPATH: join(ROOT, 'python') };
    const { stdout } = await promisify(execFile)(process.env.STEPWELL_PYTHON, ['-c', program], { env });
    const [plain, kept] = JSON.parse(stdout);
    assert.equal(new Set(plain).size, 3);
    assert.deepEqual(kept, plain);
  });

  test('gym:ALE/ ids need no import, and play whole games', async () => {
    const { episodes } = await runJob('--env gym:ALE/Breakout-v5 --policy random --episodes 2 --threads 1');
    assert.deepEqual(
      episodes.map(({ terminated, metrics }) => [terminated, metrics.lives]),
      Array(2).fill([true, 0]),
    );
  });
});
