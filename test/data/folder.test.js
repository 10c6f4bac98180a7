import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { RunFolder } from '../../dist/runs/folder.js';
import { packPart } from '../../dist/runs/parts.js';
import { folder } from '../support/cli.js';
import { range } from './support.js';

async function open(t) {
  const run = await RunFolder.open(folder());
  t.after(() => run.close());
  await run.saveManifest({ settings: { record: true } });
  const stage = (attempt, rerun, part) =>
    run.stage(attempt, 'trajectories', packPart({ rerun, part }, [Buffer.from(`${attempt} ${rerun} ${part}`)]));
  const commit = (attempt) => run.commit(attempt, { hash: 'random', first: 0, count: 8 }, new Uint8Array(1));
  return { run, stage, commit };
}

test("a commit takes the parts of its attempt's last rerun, in whatever order they came", async (t) => {
  const { run, stage, commit } = await open(t);
  await Promise.all(range(11).map((part) => stage('a', 2, 10 - part)));
  await Promise.all([...range(13).map((part) => stage('a', 0, part)), stage('b', 3, 0)]);
  await commit('a');
  const names = readdirSync(join(run.dir, 'trajectories')).sort();
  assert.equal(names[0], 'random-0000000000-0000000007.01-of-11.arrow');
  assert.deepEqual(
    names.map((name) => readFileSync(join(run.dir, 'trajectories', name), 'utf8')),
    range(11).map((part) => `a 2 ${part}`),
  );
  await run.discard('b');
  assert.deepEqual(readdirSync(join(run.dir, '.staging')), []);
});

test('a shard that lacks a part is not committed', async (t) => {
  const { run, stage, commit } = await open(t);
  await stage('a', 0, 1);
  await assert.rejects(commit('a'), /did not arrive/);
  assert.ok(!readdirSync(run.dir).includes('episodes'));
});
