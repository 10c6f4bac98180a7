import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { folder, ROOT, until } from '../support/cli.js';

/** Starts a Python program that can import the client and find the command. `done` gives its exit code. */
export function startLearner(args, env = {}, cwd = folder()) {
  assert.ok(process.env.STEPWELL_PYTHON, 'Set STEPWELL_PYTHON to what scripts/python-env.sh prints.');
  const child = spawn(process.env.STEPWELL_PYTHON, ['-u', ...args], {
    cwd,
    env: {
      ...process.env,
      PYTHONPATH: join(ROOT, 'python'),
      STEPWELL_BIN: join(ROOT, 'dist/cli/main.js'),
      STEPWELL_HOME: folder(),
      // A local server's hosts must get the learner's Python without being told.
      STEPWELL_PYTHON: '',
      OMP_NUM_THREADS: '1',
      ...env,
    },
  });
  const learner = { child, stdout: '', stderr: '', done: once(child, 'close').then(([code]) => code) };
  for (const name of ['stdout', 'stderr'])
    child[name].setEncoding('utf8').on('data', (text) => (learner[name] += text));
  learner.says = (pattern) =>
    until(() => {
      const found = pattern.exec(learner.stdout + learner.stderr);
      assert.ok(found || !child.stderr.closed || !child.stdout.closed, `No ${pattern} in:\n${learner.stderr}`);
      return found;
    }, pattern);
  return learner;
}

/** Runs a file of unit tests. A local server shares its standard error, so this ends only when that has ended too. */
export async function passes(file, env, cwd) {
  const learner = startLearner([join(ROOT, file), '-v'], env, cwd);
  assert.equal(await learner.done, 0, learner.stderr);
  assert.match(learner.stderr, /Ran [1-9]\d* tests/);
}
