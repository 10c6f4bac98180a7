/** What the documented recipes read, with pyarrow, from a folder that a crash has left. */
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { copyFileSync, cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { mirrorRun } from '../../dist/launch/mirror.js';
import { RunFolder } from '../../dist/runs/folder.js';
import { folder, ROOT, stepwell } from '../support/cli.js';
import { range } from './support.js';

const RELEASED = join(ROOT, 'test/cli/recorded/format-1');

const recipeOf = (page) =>
  [...readFileSync(join(ROOT, 'docs', page), 'utf8').matchAll(/^```python\n(.*?)^```/gms)]
    .map(([, code]) => code.replace(/runs\/(first|data)/g, 'out').replace(/^.*duckdb.*$/gm, ''))
    .find((code) => code.includes('pyarrow.dataset'));

/** The episodes by each page's recipe, and by pyarrow given the whole of `episodes/`. */
async function episodesIn(cwd) {
  const program = `${recipeOf('run-folder.md')}${recipeOf('datasets.md')}
import json
def numbers(table): return sorted(table["episode"].to_pylist())
print(json.dumps({
    "episodes": numbers(episodes),
    "trajectories": numbers(steps.to_table(filter=pyarrow.dataset.field("step") == 0)),
    "folder": numbers(pyarrow.dataset.dataset("out/episodes", format="arrow").to_table()),
}))`;
  return JSON.parse((await promisify(execFile)(process.env.STEPWELL_PYTHON, ['-c', program], { cwd })).stdout);
}

const everywhere = (episodes) => ({ episodes, trajectories: episodes, folder: episodes });
const filesIn = (dir) => ['episodes', 'trajectories'].flatMap((name) => readdirSync(join(dir, name))).sort();

test('a kill at the last moment before a commit leaves nothing that is counted, then or after resuming', async () => {
  const cwd = folder({
    'kill.cjs': `
      const fs = require('node:fs');
      let commits = 0;
      for (const [owner, name] of [[fs, 'renameSync'], [fs.promises, 'rename']]) {
        const rename = owner[name];
        owner[name] = (from, to) => {
          if (to.includes('/episodes/') && ++commits === 2) process.kill(process.pid, 'SIGKILL');
          return rename(from, to);
        };
      }`,
  });
  const job = 'run --env CartPole-v1 --policy random --episodes 300 --threads 2 --record --out out';
  const killed = await stepwell(job, { cwd, env: { NODE_OPTIONS: `--require ${join(cwd, 'kill.cjs')}` } });
  assert.equal(killed.child.signalCode, 'SIGKILL');
  const [only, ...others] = readdirSync(join(cwd, 'out/episodes'));
  assert.deepEqual(others, []);
  const [first, last] = only.match(/\d{10}/g).map(Number);
  assert.deepEqual(await episodesIn(cwd), everywhere(range(last - first + 1, first)));
  assert.ok(!readdirSync(join(cwd, 'out/.staging')).some((name) => name.endsWith('.arrow')));

  assert.equal((await stepwell(job, { cwd })).code, 0);
  assert.deepEqual(await episodesIn(cwd), everywhere(range(300)));
});

test('the recipes pass over the drafts of version 0.1, and the next job in the folder removes them', async (t) => {
  const cwd = folder();
  const out = join(cwd, 'out');
  cpSync(RELEASED, out, { recursive: true });
  for (const name of ['episodes', 'trajectories']) {
    const file = join(out, name, readdirSync(join(out, name))[0]);
    copyFileSync(file, `${file}.0a1b2c3d`);
    copyFileSync(file, `${file}.part`);
  }
  const { episodes, trajectories } = await episodesIn(cwd);
  assert.deepEqual([episodes, trajectories], [range(3), range(3)]);

  writeFileSync(join(out, 'episodes/notes.part'), "The user's own.");
  const run = await RunFolder.open(out);
  t.after(() => run.close());
  await run.saveManifest(run.recorded);
  assert.deepEqual(filesIn(out), ['notes.part', ...filesIn(RELEASED)]);
});

test('a fetch shows only whole, committed shards at every moment', async (t) => {
  const paths = ['episodes', 'trajectories'].flatMap((name) =>
    readdirSync(join(RELEASED, name)).map((file) => `${name}/${file}`),
  );
  const uncommitted = 'trajectories/random-0000000003-0000000009.1-of-1.arrow';
  const run = await RunFolder.open(folder());
  t.after(() => run.close());
  const seen = [];
  const scheduler = {
    files: async () => [...paths, uncommitted].map((path) => ({ path, bytes: 2 })),
    openFile: async () =>
      Readable.from(
        (function* () {
          yield Buffer.from('{');
          seen.push(
            readdirSync(run.dir, { recursive: true }).filter((path) => /^(episodes|trajectories)\//.test(path)),
          );
          yield Buffer.from('}');
        })(),
      ),
  };
  await mirrorRun(scheduler, 'job', run);
  assert.deepEqual(filesIn(run.dir), filesIn(RELEASED));
  for (const present of seen) {
    assert.ok(present.every((path) => paths.includes(path)));
    assert.equal(present.filter((path) => path.startsWith('episodes')).length * 2, present.length);
  }
});

test('a later fetch drops the episodes that the job has discarded', async () => {
  const dir = folder();
  const fetch = async (manifest, name, text) => {
    const run = await RunFolder.open(dir);
    const scheduler = {
      files: async () => [{ path: `episodes/random-0000000000-000000000${name}.arrow`, bytes: text.length }],
      openFile: async (_job, path) =>
        Readable.from([Buffer.from(path === 'run.json' ? JSON.stringify(manifest) : text)]),
    };
    await mirrorRun(scheduler, 'job', run).finally(() => run.close());
    return readdirSync(join(dir, 'episodes')).map((file) => readFileSync(join(dir, 'episodes', file), 'utf8'));
  };
  const manifest = JSON.parse(readFileSync(join(RELEASED, 'run.json'), 'utf8'));
  assert.deepEqual(await fetch(manifest, 7, 'old'), ['old']);
  assert.deepEqual(await fetch({ ...manifest, discards: 2 }, 7, 'new'), ['new']);
  assert.deepEqual(await fetch({ ...manifest, discards: 4 }, 9, 'all'), ['all']);
});
