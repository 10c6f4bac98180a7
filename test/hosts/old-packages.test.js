import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { folderOf } from '../envs/group.js';
import { open, withVariables } from './support.js';

const PACKAGE = join(import.meta.dirname, '../../python');
const OLD_GYMNASIUM = { 'gymnasium/__init__.py': '__version__ = "0.29.1"\n' };
const REFUSAL = /needs Gymnasium 1\.0 or later, but .* has Gymnasium 0\.29\.1\. Run .*pip install --upgrade/;

test('a host refuses an old Gymnasium, even one that cannot be imported', async (t) => {
  const broken = {
    'gymnasium/__init__.py': 'raise AttributeError("np.float_ was removed")\n',
    'gymnasium-0.29.1.dist-info/METADATA': 'Name: gymnasium\nVersion: 0.29.1\n',
  };
  for (const files of [OLD_GYMNASIUM, broken]) {
    const opening = withVariables({ PYTHONPATH: folderOf(t, files) }, () =>
      open(t, 'gym:CartPole-v1', { servers: null }),
    );
    await assert.rejects(opening, { name: 'InputError', message: REFUSAL });
  }
});

test('a host names the old gym', async (t) => {
  const root = folderOf(t, {
    'gym/__init__.py': '__version__ = "0.21.0"\n',
    'gym/spaces.py': 'class Discrete: pass\n',
    'old.py':
      'import gym.spaces\nclass Old:\n observation_space = action_space = gym.spaces.Discrete()\n reset = step = id\n',
  });
  for (const env of ['py:old.py:Old', 'gym:old:Old-v0']) {
    await assert.rejects(open(t, env, { root }), /from gym 0\.21\.0, and Stepwell needs Gymnasium 1\.0/);
  }
});

test('the Python package refuses an old Gymnasium or Minari', (t) => {
  const toMinari = 'from stepwell.datasets import to_minari; to_minari("run", "a/b-v0")';
  const minari = (version) => ({ 'minari/__init__.py': `__version__ = "${version}"\n` });
  for (const [files, code, message] of [
    [OLD_GYMNASIUM, 'from stepwell import export', REFUSAL],
    [{ ...OLD_GYMNASIUM, ...minari('0.10.0') }, toMinari, REFUSAL],
    [minari('0.5.3'), toMinari, /needs Minari 0\.5\.4 or later, but .* has Minari 0\.5\.3/],
  ]) {
    const env = { ...process.env, PYTHONPATH: `${folderOf(t, files)}:${PACKAGE}` };
    assert.match(spawnSync(process.env.STEPWELL_PYTHON, ['-c', code], { env, encoding: 'utf8' }).stderr, message);
  }
});
