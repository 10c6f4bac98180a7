/** The package as a user gets it: packed, and installed outside the checkout. */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { before, test } from 'node:test';
import { folder, ROOT, runJob } from '../support/cli.js';
import { counter } from '../support/modules.js';

const cwd = folder({
  'package.json': '{ "type": "module", "private": true }',
  'env.ts': `${counter()}\nexport const typed: number = 1;`,
  'main.ts': `
    import { run, type RunSummary } from 'stepwell';
    const summary: RunSummary = await run({ env: 'CartPole-v1', policy: 'random', episodes: 7 });
    console.log(summary.policies[0]!.episodes);
    // @ts-expect-error: not a mode
    export const never = () => run({ env: 'CartPole-v1', policy: 'random', episodes: 7, actions: 'best' });`,
});
const env = { ...process.env, ONNXRUNTIME_NODE_INSTALL: 'skip' };
const sh = (command, args, where = cwd) =>
  execFileSync(command, args, { cwd: where, env, encoding: 'utf8', stdio: 'pipe' });
const bin = join(cwd, 'node_modules/.bin/stepwell');

before(() => {
  const [{ filename }] = JSON.parse(sh('npm', ['pack', '--json', '--ignore-scripts', '--pack-destination', cwd], ROOT));
  sh('npm', ['install', '--prefer-offline', '--no-audit', `./${filename}`]);
});

test('it runs a built-in, a TypeScript module and a Python environment', async () => {
  assert.match(sh(bin, ['--version']), /^\d+\.\d+\.\d+/);
  for (const [name, expected] of [
    ['CartPole-v1', 500],
    ['./env.ts', 5],
    ['gym:CartPole-v1', 500],
  ]) {
    const job = `--env ${name} --policy node_modules/stepwell/examples/cartpole.onnx --episodes 4`;
    assert.equal((await runJob(job, { cwd, bin })).summary.policies[0].meanReturn, expected);
  }
});

test('the library imports with its types, and lets the program end', () => {
  const types = ['--types', 'node', '--typeRoots', join(ROOT, 'node_modules/@types')];
  sh(join(ROOT, 'node_modules/.bin/tsc'), [
    '--strict',
    '--module',
    'nodenext',
    '--target',
    'es2022',
    ...types,
    'main.ts',
  ]);
  assert.equal(sh(process.execPath, ['main.js']), '7\n');
});
