/** A user's project outside the checkout, and what must work in it however Stepwell got there. */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { folder, ROOT, runJob } from '../support/cli.js';
import { counter } from '../support/modules.js';
import { readmeBlocks } from '../support/readme.js';

export const project = folder({
  'package.json': '{ "type": "module", "private": true }',
  'env.ts': `${counter()}\nexport const typed: number = 1;`,
});
// The README's commands name these by their paths in a clone.
for (const name of ['examples', 'envs']) cpSync(join(ROOT, name), join(project, name), { recursive: true });

/** npx may not fetch a package of the same name in place of the installed one. */
const NPM = { npm_config_yes: 'false', npm_config_prefer_offline: 'true', npm_config_audit: 'false' };

export function sh(script, env = {}) {
  const options = { cwd: project, env: { ...process.env, ...NPM, ...env }, encoding: 'utf8', stdio: 'pipe' };
  return execFileSync('bash', ['-ec', script], options);
}

export function testInstalled() {
  test('it runs a built-in, a TypeScript module and a Python environment', async () => {
    assert.match(sh('npx stepwell --version'), /^\d+\.\d+\.\d+/);
    const bin = join(project, 'node_modules/.bin/stepwell');
    for (const [name, expected] of [
      ['CartPole-v1', 500],
      ['./env.ts', 5],
      ['gym:CartPole-v1', 500],
    ]) {
      const job = `--env ${name} --policy node_modules/stepwell/examples/cartpole.onnx --episodes 4`;
      assert.equal((await runJob(job, { cwd: project, bin })).summary.policies[0].meanReturn, expected);
    }
  });

  test("the README's program compiles against the library's types, runs and ends", () => {
    const [, program] = readmeBlocks('Using it');
    const misuse = `
      // @ts-expect-error: not a mode
      export const never = () => run({ env: 'CartPole-v1', policy: 'random', episodes: 7, actions: 'best' });`;
    writeFileSync(join(project, 'main.ts'), program + misuse);
    const flags = '--strict --module nodenext --target es2022 --types node --typeRoots "$TOOLS/@types"';
    const printed = sh(`"$TOOLS/.bin/tsc" ${flags} main.ts; node main.js`, {
      TOOLS: join(ROOT, 'node_modules'),
      FORCE_COLOR: '0',
    });
    assert.equal(printed, '500 [ 500, 500 ]\n');
  });
}
