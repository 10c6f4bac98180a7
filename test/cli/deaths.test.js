/** Faults that take down a thread or a process, and so are dealt with from outside the loop. */
import assert from 'node:assert/strict';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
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
  ['an unhandled rejection', "Promise.reject(new Error('unheard'));", /unheard/],
]) {
  test(`${name} costs only its own episode`, async () => {
    const onStep = `if (seed === 13 && step === 2) { ${fault} }`;
    const cwd = folder({ 'env.mjs': counter({ top, onStep, async: fault.includes('await') }) });
    const job = `--env ./env.mjs --policy random --episodes 30 --step-timeout ${pattern.test('timed out') ? 1 : 60}s`;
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

test('a run outlives its inference process and its pool', async () => {
  const onStep = `if (seed === 9 && step === 2) { writeFileSync('reached', ''); while (existsSync('hold')) block(20); }`;
  const cwd = folder({
    hold: '',
    'env.mjs': counter({ top: "import { existsSync, writeFileSync } from 'node:fs';", onStep }),
  });
  const command = start(`run --env ./env.mjs --policy ${CARTPOLE_POLICY} --episodes 300 --inference shared --json`, {
    cwd,
  });
  await until(() => existsSync(join(cwd, 'reached')), 'the job to run');
  for (const { pid, command: title } of command.descendants()) {
    if (/^stepwell-(inference|pool)/.test(title)) process.kill(pid, 'SIGKILL');
  }
  rmSync(join(cwd, 'hold'));
  const { code, stdout, stderr } = await command.done;
  assert.equal(code, 0, stderr);
  assert.match(stderr, /inference process was killed by SIGKILL/);
  assert.equal(JSON.parse(stdout).steps, 1500);
});

test('all that an environment prints reaches standard error', async () => {
  const cwd = folder({
    'env.mjs': counter({ length: '100', onStep: 'if (seed < 200) console.log(`line ${seed} ${step}`);' }),
  });
  const { stderr } = await runJob('--env ./env.mjs --policy random --episodes 200', { cwd });
  // Episodes that are replayed print again.
  assert.equal(new Set(stderr.match(/line \d+ \d+\n/g)).size, 20_000);
});
