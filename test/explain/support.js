import assert from 'node:assert/strict';
import { join } from 'node:path';
import { explain } from '../../dist/analysis/explain/explain.js';
import { folder, stepwell } from '../support/cli.js';

/** Runs a job, and gives its explanation, summary, folder and standard error. */
export async function explainJob(args, { out = join(folder(), 'run'), ...options } = {}) {
  const words = Array.isArray(args) ? args.map(String) : args.split(' ');
  const { code, stdout, stderr } = await stepwell(['run', ...words, '--out', out, '--json'], options);
  assert.equal(code, 0, stderr);
  return { ...(await explain(out)), summary: JSON.parse(stdout), out, stderr };
}

/** The one change in a stage. A loaded machine may well cause others. */
export function changeIn({ changes }, stage) {
  const found = changes.filter((change) => change.stage === stage);
  assert.ok(found.length > 0, `no change in ${stage} among ${JSON.stringify(changes)}`);
  return found.reduce((largest, change) => (change.factor > largest.factor ? change : largest));
}

export function assertNear(actual, expected, tolerance) {
  assert.ok(Math.abs(actual - expected) <= tolerance, `${actual} is not within ${tolerance} of ${expected}`);
}
