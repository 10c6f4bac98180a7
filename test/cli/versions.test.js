/** One result comes from one version of the environment's code and data. */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import {
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { ABSENT, CHANGED } from '../../dist/core/env-files.js';
import { FileLog } from '../../dist/envs/file-log.js';
import { FileWatch } from '../../dist/workers/files/watch.js';
import { begin } from '../hosts/support.js';
import { assertRefused, folder, runJob, start, stepwell, until } from '../support/cli.js';
import { Cluster } from '../support/cluster.js';
import { counter } from '../support/modules.js';

const EPISODES = 40;
/** This episode waits for as long as there is a file named `hold`, and then takes its host or thread down once. */
const PAUSE = 20;

const python = (reward, top = '') => `
import os, time, gymnasium as gym
${top}
class Env(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        self.seed = seed
        if seed == ${PAUSE} and os.path.exists("hold"):
            os.mkdir("reached")
            while os.path.exists("hold"): time.sleep(0.02)
            os._exit(1)
        return 0, {}
    def step(self, action):
        return 0, float(${reward}), True, False, {}
`;

const module = (reward, top = '') =>
  counter({
    length: '1',
    top: `import fs from 'node:fs';\n${top}`,
    onReset: `if (seed === ${PAUSE} && fs.existsSync('hold')) {
      fs.mkdirSync('reached');
      while (fs.existsSync('hold')) block(20);
      process.exit(1);
    }`,
    async: true,
  }).replace('reward: 1', `reward: Number(${reward})`);

const levels = Object.fromEntries(Array.from({ length: EPISODES + 8 }, (_, seed) => [`levels/${seed}`, '5']));
const LEVELS = { 'env.py': python('open(f"levels/{self.seed % 48}").read()'), ...levels };
const LAZY = { 'env.py': python('__import__("late").R'), 'late.py': 'R = 5' };
const jobOf = (files) =>
  `--env ${files['env.py'] ? 'py:env.py:Env' : './env.mjs'} --policy random --episodes ${EPISODES}`;
const manifestOf = (out) => JSON.parse(readFileSync(join(out, 'run.json'), 'utf8'));

describe('an edit in mid-run stops the job by name, and undoing it lets the job complete', { concurrency: 2 }, () => {
  const six = (text) => text.replace('5', '6');
  for (const [what, files, name, edit = six] of [
    ['the file of a Python environment', { 'env.py': python('5') }, 'env.py'],
    [
      'a module that no longer imports',
      { 'env.py': python('R', 'from part import R'), 'part.py': 'R = 5' },
      'part.py',
      () => 'R =',
    ],
    ['a module first imported in step', LAZY, 'late.py'],
    ['such a module, removed', LAZY, 'late.py', null],
    [
      'such a module, before its first import',
      { ...LAZY, 'env.py': python(`__import__("late").R if self.seed == ${PAUSE} else 5`) },
      'late.py',
    ],
    ['data read on import', { 'env.py': python('R', 'R = open("r.txt").read()'), 'r.txt': '5' }, 'r.txt'],
    ['the level of an earlier seed', LEVELS, 'levels/3'],
    [
      'what a JavaScript module imports',
      { 'env.mjs': module('R', "import R from './r.mjs';"), 'r.mjs': 'export default 5' },
      'r.mjs',
    ],
    [
      'what a JavaScript module reads',
      { 'env.mjs': module("await readFile('r.txt')", "import { readFile } from 'fs/promises';"), 'r.txt': '5' },
      'r.txt',
    ],
    [
      'what a JavaScript module imports by a computed name',
      { 'env.mjs': module('(await import(`${import.meta.dirname}/r.mjs`)).default'), 'r.mjs': 'export default 5' },
      'r.mjs',
    ],
  ]) {
    test(what, async () => {
      const cwd = folder({ ...files, hold: '' });
      const out = join(cwd, 'run');
      const job = `${jobOf(files)} --threads 1 --num-envs 1`;
      const command = start(`run ${job} --out ${out} --json`, { cwd });
      await until(() => existsSync(join(cwd, 'reached')), 'the pause');
      if (edit) writeFileSync(join(cwd, name), edit(files[name]));
      else rmSync(join(cwd, name));
      rmSync(join(cwd, 'hold'));
      const { code, stdout, stderr } = await command.done;
      assert.equal(code, 1, stderr);
      assert.ok(JSON.parse(stdout).error.startsWith(`${name}, which`), stdout);

      writeFileSync(join(cwd, name), files[name]);
      const { episodes } = await runJob(job, { cwd, out });
      assert.deepEqual(
        episodes.map((episode) => episode.return),
        Array(EPISODES).fill(5),
      );
    });
  }
});

test('resuming refuses a changed level by name, and takes the same files in another folder', async () => {
  const { out, cwd, lines } = await runJob(jobOf(LEVELS), { cwd: folder(LEVELS) });
  const { files } = manifestOf(out);
  assert.ok(['env.py', 'levels/0', 'levels/39'].every((name) => name in files));
  assert.ok(Object.keys(files).every((name) => name in LEVELS));
  rmSync(join(out, 'episodes', readdirSync(join(out, 'episodes')).sort().at(-1)));
  writeFileSync(join(cwd, 'levels/3'), '6');
  const before = manifestOf(out);
  assertRefused(
    await stepwell(`run ${jobOf(LEVELS)} --out ${out}`, { cwd }),
    /different job.* has changed, in levels\/3\./,
  );
  assert.deepEqual(manifestOf(out), before);
  const moved = folder({ ...LEVELS, 'env.py': LEVELS['env.py'].replaceAll('\n', '\r\n') });
  assert.equal((await runJob(jobOf(LEVELS), { cwd: moved, out })).lines, lines);
});

const loseShard = (out) => rmSync(join(out, 'episodes', readdirSync(join(out, 'episodes')).sort().at(-1)));
const runPython = (cwd, code) => execFileSync(process.env.STEPWELL_PYTHON, ['-c', code], { cwd });
const database = (name, journal) =>
  `import sqlite3; sqlite3.connect("${name}").executescript("pragma journal_mode=${journal}; create table t(v); insert into t values (5)").connection.close()\n`;

describe('resuming refuses a change to what was writable or missing, and goes on once it is undone', () => {
  const top = `
import sqlite3, contextlib, numpy as np
def select(name):
    with contextlib.closing(sqlite3.connect(name, uri=True)) as db: return db.execute("select v from t").fetchone()[0]
def optional():
    try: return int(open("extra").read())
    except FileNotFoundError: return 5
def reward():
    sqlite3.connect(":memory:").close()
    return max(np.memmap("map")[0] - 48, optional(), select("a.db"), select("wal.db"), select("file:r%20o.db?mode=ro"))`;
  const moduleTop = `
function read(name, flags) {
  if (name === 'extra') try { return fs.readFileSync(name); } catch { return 5; }
  const file = fs.openSync(name, flags);
  try { return fs.readFileSync(file); } finally { fs.closeSync(file); }
}`;
  for (const [what, files, databases] of [
    ['in Python', { 'env.py': python('reward()', top) }, { 'a.db': 'delete', 'wal.db': 'wal', 'r o.db': 'delete' }],
    ['in JavaScript', { 'env.mjs': module("Math.max(read('map', 'r+'), read('extra'))", moduleTop) }, {}],
  ]) {
    test(what, async () => {
      const cwd = folder({ ...files, map: '5' });
      for (const [name, journal] of Object.entries(databases)) runPython(cwd, database(name, journal));
      const { out } = await runJob(jobOf(files), { cwd });
      const present = ['map', ...Object.keys(databases)];
      assert.deepEqual(Object.keys(manifestOf(out).files).sort(), [...Object.keys(files), 'extra', ...present].sort());
      assert.equal(manifestOf(out).files.extra, ABSENT);
      loseShard(out);
      const originals = present.map((name) => [join(cwd, name), readFileSync(join(cwd, name))]);
      for (const name of ['map', 'extra']) writeFileSync(join(cwd, name), '6');
      for (const name of Object.keys(databases)) {
        runPython(
          cwd,
          `import sqlite3; sqlite3.connect("${name}").executescript("update t set v = 6").connection.close()`,
        );
      }
      assertRefused(
        await stepwell(`run ${jobOf(files)} --out ${out}`, { cwd }),
        present.length > 1 ? /has changed, in map, extra, a\.db and 2 more\./ : /has changed, in map, extra\./,
      );
      for (const [path, content] of originals) writeFileSync(path, content);
      rmSync(join(cwd, 'extra'));
      const { episodes } = await runJob(jobOf(files), { cwd, out });
      assert.deepEqual(
        episodes.map((episode) => episode.return),
        Array(EPISODES).fill(5),
      );
    });
  }
});

test('an environment may log to its databases and memory maps, and make the files that it misses', async () => {
  const top = `
import sqlite3, subprocess, numpy as np
kept = {}
def work(seed):
    if not kept: kept.update(wal=sqlite3.connect("wal.db", isolation_level=None), map=np.memmap("map"))
    kept["map"][seed % 64] += 1
    for db in (kept["wal"], sqlite3.connect("log.db", isolation_level=None), sqlite3.connect("new.db", isolation_level=None)):
        db.executescript("pragma synchronous=off; create table if not exists t(v); insert into t values (1)")
    with open("last", "r+") as last: last.write(str(seed))
    try: open(f"cache-{seed}").close()
    except FileNotFoundError: open(f"cache-{seed}", "w").close()
    try: open("built").close()
    except FileNotFoundError: subprocess.run(["touch", "built"])
    return 5`;
  const files = { 'env.py': python('work(self.seed)', top), map: '0'.repeat(64), last: '' };
  const cwd = folder(files);
  runPython(cwd, database('log.db', 'delete') + database('wal.db', 'wal'));
  const { out } = await runJob(jobOf(files), { cwd });
  assert.deepEqual(Object.keys(manifestOf(out).files), ['env.py']);
  loseShard(out);
  assert.equal((await runJob(jobOf(files), { cwd, out })).summary.policies[0].meanReturn, 5);
});

test('a cache entry that is yet to be made is not recorded as absent', async () => {
  const root = folder({});
  const [list, watch] = [new FileLog(join(root, 'log')), new FileWatch(join(root, 'log'), root)];
  for (const name of ['cache-1', 'cache-2', 'extra', '../elsewhere']) list.note(join(root, name), 'read');
  list.note(join(root, 'cache-1'), 'written');
  await watch.follow();
  await watch.look(false);
  assert.deepEqual(Object.fromEntries(watch.read), { extra: ABSENT });
});

test('a late worker with another module is refused by name', async (t) => {
  const cluster = await Cluster.start({ workers: 1, envs: folder({ ...LAZY, hold: '' }) });
  t.after(() => cluster.stop());
  const job = `submit --scheduler ${cluster.url} ${jobOf(LAZY)} --num-envs 1 --json`;
  const command = start(job, { env: cluster.env });
  const committed = () =>
    readdirSync(cluster.data, { recursive: true }).some((path) => /episodes\/random-.*\.arrow$/.test(path));
  await until(committed, 'the first episodes');
  await cluster.startWorker(folder({ ...LAZY, 'late.py': 'R = 6' }));
  await until(() => cluster.scheduler.stderr.includes('cannot run the job: late.py, which'), 'the refusal');
  rmSync(join(cluster.envs, 'hold'));
  const { code, stdout, stderr } = await command.done;
  assert.equal(code, 0, stderr);
  assert.equal(JSON.parse(stdout).policies[0].meanReturn, 5);
});

test("an edit that keeps a module's size and time is not hidden by Python's bytecode", async (t) => {
  const root = folder(LAZY);
  for (const reward of [5, 6]) {
    writeFileSync(join(root, 'late.py'), `R = ${reward}`);
    utimesSync(join(root, 'late.py'), 1e9, 1e9);
    const group = await begin(t, 'py:env.py:Env', [0], {}, { root });
    await group.step();
    assert.equal(group.agent.reward[0], reward);
  }
});

test('a file that is changed and changed back is refused only if it was read in between', async () => {
  const root = folder({ touched: '5', flipped: '5', gone: '5' });
  const [path, log] = [(name) => join(root, name), join(root, 'log')];
  const [list, watch] = [new FileLog(log), new FileWatch(log, root)];
  const look = () => watch.follow().then(() => watch.look(true));
  for (const name of readdirSync(root)) list.note(path(name), 'read');
  await look();
  const hash = watch.read.get('touched');
  for (const name of ['touched', 'flipped']) writeFileSync(path(name), '66');
  list.note(path('flipped'), 'read');
  for (const name of ['touched', 'flipped']) writeFileSync(path(name), '5');
  rmSync(path('gone'));
  await look();
  assert.match(hash, /^[\da-f]{16}$/);
  assert.deepEqual(Object.fromEntries(watch.read), { touched: hash, flipped: CHANGED, gone: CHANGED });
});

test('an environment may write and read its own files, and read the system and a huge file', async () => {
  const top = `
import subprocess, tempfile, pathlib
def work(seed):
    pathlib.Path("log.txt").read_text()
    with open("log.txt", "a") as log: log.write("x")
    with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as draft: draft.write(str(seed))
    open("cache").read()
    os.replace(draft.name, "cache")
    subprocess.run(f"echo {seed} > result", shell=True)
    for name in ("result", "huge", "/proc/self/stat", "uptime", "/dev/urandom"): open(name, "rb").read(1)
    return 5`;
  const files = { 'env.py': python('work(self.seed)', top), 'log.txt': '', cache: '', result: '', huge: '' };
  const cwd = folder(files);
  truncateSync(join(cwd, 'huge'), 2 ** 36);
  symlinkSync('/proc/uptime', join(cwd, 'uptime'));
  const { out } = await runJob(jobOf(files), { cwd });
  assert.deepEqual(Object.keys(manifestOf(out).files).sort(), ['env.py', 'huge']);
  rmSync(join(out, 'episodes', readdirSync(join(out, 'episodes'))[0]));
  await runJob(jobOf(files), { cwd, out });
});

test('a module may do the same, however it imports node:fs', async () => {
  const top = `
import * as all from 'fs';
import { appendFileSync, promises } from 'node:fs';
import read from './read.cjs';
async function work(seed) {
  all.readFileSync('log.txt');
  appendFileSync('log.txt', 'x');
  await promises.readFile('cache');
  fs.closeSync(fs.openSync('cache', 'w'));
  (await import('node:fs')).readFileSync(new URL('a', import.meta.url));
  read('/proc/self/stat');
  return read('b');
}`;
  const files = {
    'env.mjs': module('await work(seed)', top),
    'read.cjs': "module.exports = require('fs').readFileSync;",
    'log.txt': '',
    cache: '',
    a: '',
    b: '5',
  };
  const { out, summary } = await runJob(jobOf(files), { cwd: folder(files) });
  assert.equal(summary.policies[0].meanReturn, 5);
  assert.deepEqual(Object.keys(manifestOf(out).files).sort(), ['a', 'b', 'env.mjs', 'read.cjs']);
});
