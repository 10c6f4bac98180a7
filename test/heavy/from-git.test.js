/** The last commit, installed from a git URL by the README's own commands. */
import assert from 'node:assert/strict';
import { dirname, resolve } from 'node:path';
import { before, test } from 'node:test';
import { sh, testInstalled } from '../package/installed.js';
import { folder, ROOT } from '../support/cli.js';
import { readmeBlocks } from '../support/readme.js';

const [fromGit, , pythonPackage] = readmeBlocks('Installing it');

before(() => sh(fromGit, { STEPWELL: resolve(ROOT) }));

testInstalled();

test('the Python package installs from it, and finds its command', () => {
  const target = folder();
  const PATH = `${dirname(process.env.STEPWELL_PYTHON)}:${process.env.PATH}`;
  // This Python has the dependencies and the build backend already, and must stay as it is.
  sh(pythonPackage, { PATH, PIP_TARGET: target, PIP_NO_DEPS: '1', PIP_NO_INDEX: '1', PIP_NO_BUILD_ISOLATION: '0' });
  const program = `
import stepwell
with stepwell.Client(threads=1) as client:
    job = client.submit("CartPole-v1", "examples/cartpole.onnx", episodes=3)
    print(stepwell.__file__, job.wait()["policies"][0]["meanReturn"])`;
  const printed = sh('python -c "$PROGRAM"', { PATH, PYTHONPATH: target, PROGRAM: program });
  assert.equal(printed, `${target}/stepwell/__init__.py 500\n`);
});
