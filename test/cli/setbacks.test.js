/** Faults that are Stepwell's or the machine's, which must never fail an episode. */
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { causeOf } from '../../dist/envs/modules/faults.js';
import { begin } from '../hosts/support.js';
import { folder, runJob } from '../support/cli.js';
import { counter } from '../support/modules.js';

/** An environment that runs `statement` in its step, where `seed` is the episode's. */
const python = (statement) => `
import errno, os, signal, sys, gymnasium as gym
def wrapped():
    try:
        os.write(os.open("/dev/full", os.O_WRONLY), b"x")
    except OSError as error:
        raise RuntimeError("cannot log") from error
class Env(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        self.seed = seed
        return 0, {}
    def step(self, action):
        seed = self.seed
        ${statement}
        return 0, 5.0, True, False, {}
`;

test('a Python fault is sorted by its class, number or signal, whatever its text says', async (t) => {
  const kill = (name) => `os.kill(os.getpid(), signal.${name})`;
  const faults = [
    ['bytearray(2**60)', 'setback'],
    ['import numpy; numpy.ones(2**57)', 'setback'],
    ['wrapped()', 'setback'],
    ['raise OSError(errno.EMFILE, "?")', 'setback'],
    ['raise OSError(errno.ENOMEM, "?")', 'setback'],
    ['raise RuntimeError("MemoryError: No space left on device")', 'error'],
    ['open("absent")', 'error'],
    ...['SIGKILL', 'SIGTERM', 'SIGINT', 'SIGBUS'].map((name) => [kill(name), 'setback']),
    [kill('SIGSEGV'), 'fatal'],
    ['sys.exit(1)', 'fatal'],
    [`os.kill(os.getppid(), signal.SIGKILL); ${kill('SIGSEGV')}`, 'setback'],
  ];
  const statements = JSON.stringify(faults.map(([statement]) => statement));
  const root = folder({ 'env.py': python(`exec(${statements}[seed])`) });
  const group = await begin(t, 'py:env.py:Env', [0], {}, { root });
  for (const [seed, [statement, kind]] of faults.entries()) {
    group.state.faults[0] = undefined;
    await group.reset([seed]);
    await group.step();
    assert.equal(group.state.faults[0]?.kind, kind, statement);
  }
});

test("a module's error is sorted by its code, whatever its text says", () => {
  const full = Object.assign(new Error('?'), { code: 'ENOSPC' });
  const errors = [full, new Error('?', { cause: full }), new AggregateError([full]), new Error('ENOSPC'), 'ENOSPC'];
  assert.deepEqual(
    errors.map((error) => causeOf(error).kind),
    ['setback', 'setback', 'setback', undefined, undefined],
  );
});

describe('a setback that lasts stops the job, and the same command completes it later', { concurrency: 2 }, () => {
  const inModule = (statement) => ({
    'env.mjs': counter({
      top: "import fs from 'node:fs';",
      onStep: `if (seed === 13 && fs.existsSync('bad')) ${statement}`,
    }),
  });
  const inPython = python('if seed == 13 and os.path.exists("bad"): os.kill(os.getpid(), signal.SIGKILL)');
  for (const [name, env, files, cause] of [
    ['a host is killed', 'py:env.py:Env', { 'env.py': inPython }, /seed 13 .*SIGKILL/],
    ['a pool is killed', './env.mjs', inModule("process.kill(process.pid, 'SIGKILL');"), /SIGKILL/],
    ['a disk is full', './env.mjs', inModule("fs.writeFileSync('/dev/full', 'x');"), /seed 13 .*ENOSPC/],
  ]) {
    test(name, async () => {
      const cwd = folder({ ...files, bad: '' });
      const job = `--env ${env} --policy random --episodes 30`;
      const { summary, episodes, out } = await runJob(job, { cwd, code: 1 });
      assert.match(summary.error, cause);
      assert.ok(episodes.every(({ status, seed }) => status === 'ok' && seed !== 13));
      rmSync(join(cwd, 'bad'));
      const again = await runJob(job, { cwd, out });
      assert.deepEqual([again.episodes.length, again.summary.policies[0].meanReturn], [30, 5]);
    });
  }
});

test('a setback that passes costs nothing, even if it comes twice', async () => {
  const onStep = `if (seed === 13 && ++tries <= 2) throw Object.assign(new Error('?'), { code: 'EMFILE' });`;
  const cwd = folder({ 'env.mjs': counter({ top: 'let tries = 0;', onStep }) });
  const { summary } = await runJob('--env ./env.mjs --policy random --episodes 30', { cwd });
  assert.deepEqual([summary.status, summary.steps], ['completed', 150]);
});
