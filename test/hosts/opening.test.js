import assert from 'node:assert/strict';
import { appendFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { begin, folderFor, groupIn, open, withVariables } from './support.js';

const ENV = `import gymnasium as gym
from spaces import ID

gym.register("Mine-v0", lambda: gym.make(ID))
def make():
    return gym.make(ID)
`;

/** `spaces` is also the name of one of the host's own modules. */
function project(t, files = {}) {
  const root = folderFor(t);
  for (const [name, text] of Object.entries({ 'mine.py': ENV, 'spaces.py': 'ID = "CartPole-v1"\n', ...files })) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  }
  return root;
}

describe('opening', { concurrency: 2 }, () => {
  for (const [env, message, request] of [
    ['gym:', /names nothing/],
    ['gym:CartPol-v1', /Did you mean: `CartPole`/],
    ['gym:absent:Thing-v0', /No module named 'absent'.*Install it for .*python/],
    ['gym:CartPole-v1', /unexpected keyword argument 'size'/, { args: { size: 3 } }],
    ['py:./counter.py', /Write py:\.\/counter\.py:make/],
    ['py:./absent.py:make', /There is no file/],
    ['py:./counter.py:Countre', /Did you mean Counter\?/],
    ['py:./counter.py:Counter', /Counter\(length, .*unexpected keyword argument 'size'/, { args: { size: 3 } }],
    ['py:./counter.py:Counter', /Did you mean length\?/, { args: { lenght: 3 } }],
    ['py:./counter.py:explode', /ValueError: the reactor melted\nTraceback/, { args: { env: 0 } }],
    ['py:./counter.py:abort', /killed by SIGABRT.*\nlast words/, { args: { env: 0 } }],
    ['py:./counter.py:spin', /start did not return within 1 s/, { args: { env: 0 }, timeoutsMs: { start: 1000 } }],
    ['py:./shapes.py:every_space', /must return a Gymnasium or PettingZoo environment/],
    ['py:./shapes.py:Words', /Text\. Add a wrapper/],
    ['py:os:getcwd', /only factories in its folder/, { confined: true }],
    ['py:./imports.py:getcwd', /only what the file itself defines/, { confined: true }],
    ['py:../support.js:make', /outside this worker's folder/, { confined: true }],
    ['exec:./counter.py', /not executable/],
  ]) {
    test(`${env} is refused with ${message.source}`, (t) =>
      assert.rejects(open(t, env, request), { name: 'InputError', message }));
  }

  test('a missing Python, or one without Gymnasium, is named', async (t) => {
    const using = (variables) => withVariables(variables, () => open(t, 'gym:CartPole-v1'));
    const root = folderFor(t);
    await assert.rejects(
      using({ STEPWELL_PYTHON: '', VIRTUAL_ENV: root }),
      /bin\/python could not be.*STEPWELL_PYTHON/,
    );
    writeFileSync(join(root, 'bare'), `#!/bin/sh\nexec "${process.env.STEPWELL_PYTHON}" -S "$@"\n`, { mode: 0o755 });
    await assert.rejects(
      using({ STEPWELL_PYTHON: join(root, 'bare') }),
      /no module named (numpy|gymnasium).*pip install/,
    );
  });

  test('a module can register an id, and a file in a package can import relatively', async (t) => {
    const root = project(t, { 'pack/__init__.py': '', 'pack/a.py': 'from .b import make\n', 'pack/b.py': ENV });
    for (const env of ['gym:mine:Mine-v0', 'py:pack/a.py:make']) {
      assert.deepEqual((await open(t, env, { root })).agents[0].actionSpace, { type: 'discrete', n: 2 });
    }
  });

  test('the fingerprint follows the content of imported files, not their place or line endings', async (t) => {
    const fingerprintOf = async (files) => (await open(t, 'py:mine.py:make', { root: project(t, files) })).fingerprint;
    const original = await fingerprintOf();
    assert.equal(
      await fingerprintOf({ 'mine.py': `\ufeff${ENV.replaceAll('\n', '\r\n')}`, 'unused.py': '' }),
      original,
    );
    assert.notEqual(await fingerprintOf({ 'spaces.py': 'ID = "CartPole-v1"\nGRAVITY = 9\n' }), original);
  });

  test('ids that share their code have different fingerprints', async (t) => {
    const [small, large] = await Promise.all(['gym:FrozenLake-v1', 'gym:FrozenLake8x8-v1'].map((env) => open(t, env)));
    assert.notEqual(small.fingerprint, large.fingerprint);
  });

  test('the first group takes over the first host, and a later host refuses code that has changed', async (t) => {
    const root = project(t);
    const source = await open(t, 'py:mine.py:make', { root });
    appendFileSync(join(root, 'mine.py'), 'EDITED = True\n');
    const [first, second] = [groupIn(t, source), groupIn(t, source)];
    await first.reset([0]);
    await second.reset([0]);
    assert.equal(first.state.faults[0], undefined);
    assert.match(second.state.faults[0].message, /changed since the job began/);
    assert.equal(second.state.faults[0].kind, 'setback');
  });

  test('a factory that hands out one instance twice is caught', async (t) => {
    const root = project(t, { 'one.py': 'import mine\nenv = mine.make()\nmake = lambda: env\n' });
    const { state } = await begin(t, 'py:one.py:make', [0, 1], {}, { root });
    assert.match(state.faults[1].message, /had returned before/);
  });
});
