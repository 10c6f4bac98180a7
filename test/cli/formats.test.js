/** Run folders of earlier formats, which every later Stepwell must open whole. Never record them again. */
import assert from 'node:assert/strict';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { explain, exportRun, summarize } from '../../dist/index.js';
import { folder, ROOT } from '../support/cli.js';

// Made by: stepwell run --env CartPole-v1 --policy random --episodes 3 --record
test('a folder of format 1 gives its results, timings and trajectories', async () => {
  const dir = folder();
  cpSync(join(ROOT, 'test/cli/recorded/format-1'), dir, { recursive: true });
  const { status, steps, policies } = await summarize(dir);
  assert.deepEqual([status, steps, policies[0].episodes], ['completed', 91, 3]);
  assert.ok((await explain(dir)).stages['env.step'] > 0);
  const trajectories = join(dir, 'steps.parquet');
  assert.equal((await exportRun(dir, { trajectories })).episodes, 3);
  assert.equal(readFileSync(trajectories).toString('latin1', 0, 4), 'PAR1');
});
