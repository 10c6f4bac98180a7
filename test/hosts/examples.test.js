import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { begin, EXAMPLES, folderFor, open } from './support.js';

test('the native example pays a paddle that follows the ball', async (t) => {
  const root = folderFor(t);
  const program = join(root, 'catch');
  execFileSync('c++', ['-std=c++17', '-Wall', '-Werror', join(EXAMPLES, 'catch.cpp'), '-o', program]);
  const seeds = Array.from({ length: 21 }, (_, seed) => seed);
  const group = await begin(t, 'exec:./catch', seeds, {}, { root });
  assert.equal(new Set(seeds.map((slot) => group.observation(slot)[0])).size, 5);
  for (let step = 0; step < 9; step++) {
    for (const slot of seeds) {
      const [ball, row, paddle] = group.observation(slot);
      assert.equal(row, step);
      group.agent.action[0].data[slot] = Math.sign(ball - paddle);
    }
    await group.step();
  }
  assert.deepEqual([...group.agent.reward, ...group.state.ended], Array(42).fill(1));

  await group.env.close();
  appendFileSync(program, 'rebuilt');
  assert.notEqual((await open(t, 'exec:./catch', { root })).fingerprint, group.source.fingerprint);
});

test('the maze masks its walls and reports success', async (t) => {
  const group = await begin(t, 'py:maze.py:make', [0], { size: 3 }, { root: EXAMPLES });
  assert.deepEqual([...group.agent.mask], [0, 1, 1, 0]);
  for (const move of [1, 1, 2, 2]) {
    group.agent.action[0].data[0] = move;
    await group.step();
  }
  assert.deepEqual(group.state.metrics[0], { success: 1 });
});
