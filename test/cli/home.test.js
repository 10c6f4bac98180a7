/** Paths that start with `~` where no shell has expanded it. */
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { expandHome, expandHomeInEnv } from '../../dist/core/home-path.js';
import * as library from '../../dist/index.js';
import { startLearner } from '../streams/learner.js';
import { assertRefused, CARTPOLE_POLICY, folder, ROOT, start, stepwell } from '../support/cli.js';
import { logged } from '../support/cluster.js';
import { counter } from '../support/modules.js';

const home = folder({
  'env.mjs': counter({ length: "args.name === '~/text' ? 7 : 5" }),
  'maze.py': readFileSync(join(ROOT, 'examples/maze.py')),
  'best.onnx': readFileSync(CARTPOLE_POLICY),
  'jobs/job.yaml': 'env: ~/env.mjs\nenvArgs: { name: ~/text }\npolicy: ~/*.onnx\nepisodes: 2\n',
});
process.env.HOME = home;
const cwd = folder();
process.chdir(cwd);

test('only a leading ~ that stands alone is the home folder', () => {
  assert.deepEqual(['~', '~/a', '~a', 'a/~/b', './~'].map(expandHome), [home, `${home}/a`, '~a', 'a/~/b', './~']);
  const names = ['~/a.ts', 'py:~/a.py:make', 'exec:~/sim', 'gym:~/A-v0'];
  assert.deepEqual(names.map(expandHomeInEnv), [`${home}/a.ts`, `py:${home}/a.py:make`, `exec:${home}/sim`, names[3]]);
});

test("commands, job files and the library expand it, but not in an environment's argument", async () => {
  const ran = await stepwell('run ~/jobs/job.yaml --out=~/run --json', { cwd });
  assert.equal(JSON.parse(ran.stdout).policies[0].meanReturn, 7);
  const readers = ['episodes ~/run', 'compare ~/run', 'explain ~/run', 'report ~/run --out=~/report.html'];
  for (const { code, stderr } of await Promise.all(readers.map((args) => stepwell(args, { cwd }))))
    assert.equal(code, 0, stderr);

  assert.equal((await library.summarize('~/run')).steps, 14);
  assert.equal((await library.compare('~/run')).steps, 14);
  assert.equal((await library.explain('~/run')).id, JSON.parse(ran.stdout).id);
  assert.equal((await library.readEpisodes('~/run').next()).value.length, 7);
  await library.exportRun('~/run', { episodes: '~/episodes.csv' });
  assert.ok((await library.replay('~/run', { episode: 0, gif: false, out: '~/again' })).matched);
  for (const name of ['report.html', 'episodes.csv', 'again/run.json']) assert.ok(existsSync(join(home, name)), name);
  assert.deepEqual(readdirSync(cwd), []);
});

test("so do a Python factory's name, an opponent and the environment variables", async () => {
  symlinkSync(join(process.env.STEPWELL_PYTHON, '../..'), join(home, 'venv'));
  const env = { STEPWELL_PYTHON: '~/venv/bin/python', STEPWELL_HOME: '~/kept' };
  const job = 'run --env=py:~/maze.py:make --policy random --episodes 1 --threads 1 --out=~/maze';
  const { code, stderr } = await stepwell(job, { cwd, env });
  assert.equal(code, 0, stderr);
  const { prepareJob } = await import('../../dist/launch/prepare.js');
  const { settings } = await prepareJob({ env: 'a', policy: 'random', episodes: 1, opponents: { b: '~/best.onnx' } });
  assert.equal(settings.opponents[0].choices[0].path, join(home, 'best.onnx'));
  assert.deepEqual(readdirSync(cwd), []);
});

test("a client's ~ is its own home, and a server does not take one for its own", async (t) => {
  const server = start('serve --port 0 --threads 1 --data=~/data --envs=~', { cwd, env: { STEPWELL_HOME: '~/kept' } });
  t.after(() => (server.child.kill('SIGKILL'), server.done));
  const { url, data } = await logged(server, 'Scheduler listening');
  assert.equal(data, join(home, 'data'));

  const program = `import stepwell
job = stepwell.Client("${url}").submit("~/env.mjs", "~/best.onnx", episodes=2)
print("steps", job.wait()["steps"])`;
  await startLearner(['-c', program], { STEPWELL_TOKEN_FILE: '~/kept/token' }, cwd).says(/steps 10/);

  const token = readFileSync(join(home, 'kept/token'), 'utf8').trim();
  const submit = `submit --scheduler ${url} --env=~/env.mjs --policy random --episodes 1 --detach`;
  const stranger = await stepwell(submit, { env: { HOME: folder(), STEPWELL_TOKEN: token } });
  assertRefused(stranger, /outside this worker's folder/);

  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const body = { settings: { env: '~/env.mjs', episodes: 1 }, policies: [{ name: 'random', hash: 'random' }] };
  const { id } = await (await fetch(`${url}/v1/jobs`, { method: 'POST', headers, body: JSON.stringify(body) })).json();
  await assert.rejects(library.watchJob(id, { scheduler: url, token }), /There is no file .*\/~\/env\.mjs/);
  assert.deepEqual(readdirSync(cwd), []);
});
