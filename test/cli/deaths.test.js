/** Faults that take down a thread or a process, and so are dealt with from outside the loop. */
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { CARTPOLE_POLICY, folder, runJob, start, until } from '../support/cli.js';
import { counter } from '../support/modules.js';

const top = "import { execFileSync } from 'node:child_process';";

for (const [name, fault, pattern] of [
  ['a busy loop', 'for (;;);', /timed out/],
  ['a hang in native code', "execFileSync('sleep', ['600']);", /timed out/],
  ['an exit', 'process.exit(3);', /exited with code: 3/],
  ['a crash of the process', "process.kill(process.pid, 'SIGSEGV'); block(9000);", /SIGSEGV/],
  ['an uncaught exception', "await new Promise(() => setImmediate(() => { throw new Error('stray'); }));", /stray/],
]) {
  test(`${name} costs only its own episode`, async () => {
    const onStep = `if (seed === 13 && step === 2) { ${fault} }`;
    const cwd = folder({ 'env.mjs': counter({ top, onStep, async: fault.includes('await') }) });
    const job = '--env ./env.mjs --policy random --episodes 30 --step-timeout 1s';
    const { episodes, summary } = await runJob(job, { cwd, code: 1 });
    const failed = episodes.filter(({ status }) => status === 'failed');
    assert.deepEqual(
      failed.map(({ seed, phase, step }) => [seed, phase, step]),
      [[13, 'step', 2]],
    );
    assert.match(failed[0].error, pattern);
    assert.deepEqual([summary.status, episodes.length, summary.policies[0].meanReturn], ['failed', 30, 5]);
  });
}

test('a job whose episodes all fail alike stops early and says so', async () => {
  const cwd = folder({ 'env.mjs': counter({ onStep: "throw new Error('no licence for ' + seed);" }) });
  const { summary, stderr } = await runJob('--env ./env.mjs --policy random --episodes 1e9', { cwd, code: 1 });
  assert.match(stderr, /Stopped random early.*no licence for 0/);
  assert.ok(summary.policies[0].episodes < 1e6);
});

test('a run outlives its inference process and its pool, with the same episodes', async () => {
  const job = ['--env', 'CartPole-v1', '--policy', CARTPOLE_POLICY, '--episodes', '30000', '--actions', 'sample'];
  const calm = await runJob(job);
  const command = start(['run', ...job, '--out', 'out', '--json']);
  for (const title of ['stepwell-inference', 'stepwell-pool']) {
    const { pid } = await until(() => command.descendants().find((found) => found.command.startsWith(title)), title);
    await until(() => command.stderr.includes('steps/s') || command.child.exitCode !== null, 'progress');
    process.kill(pid, 'SIGKILL');
  }
  const { code, stdout, stderr } = await command.done;
  assert.equal(code, 0, stderr);
  assert.match(stderr, /inference process was killed by SIGKILL/);
  assert.deepEqual(JSON.parse(stdout).policies, calm.summary.policies);
});
