import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { folder, ROOT, runJob } from '../support/cli.js';

assert.ok(process.env.STEPWELL_PYTHON, 'Set STEPWELL_PYTHON to what scripts/python-env.sh prints.');

export const FIXTURES = join(import.meta.dirname, 'fixtures');

/** Calls a function of fixtures/readers.py. NaN and the infinities come back as text. */
export async function read(name, args, env = {}) {
  const { stdout } = await promisify(execFile)(
    process.env.STEPWELL_PYTHON,
    ['-B', join(FIXTURES, 'readers.py'), name, JSON.stringify([args].flat())],
    { env: { ...process.env, PYTHONPATH: join(ROOT, 'python'), ...env }, maxBuffer: 2 ** 28 },
  );
  return JSON.parse(stdout);
}

export const range = (length, first = 0) => Array.from({ length }, (_, index) => first + index);

export function assertNear(actual, expected, tolerance = 1e-4) {
  assert.equal(actual.length, expected.length);
  actual.forEach((value, at) => assert.ok(Math.abs(value - expected[at]) < tolerance, `${actual} is not ${expected}`));
}

/** The arguments that run a job from a file. The environment is given as a flag, so its path is not the file's. */
export function jobArgs({ env, ...job }) {
  return [join(folder({ 'job.yaml': JSON.stringify(job) }), 'job.yaml'), '--env', env];
}

export function record(job, options) {
  const args = jobArgs({ policy: 'random', record: true, ...job });
  return runJob([...args, '--threads', '1'], { cwd: FIXTURES, ...options });
}
