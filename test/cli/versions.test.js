/** One result comes from one version of the environment's code and data. */
import assert from 'node:assert/strict';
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
import { CHANGED } from '../../dist/core/env-files.js';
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
