import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { explain } from '../../dist/analysis/explain/explain.js';
import { folder, stepwell } from '../support/cli.js';
import { Cluster } from '../support/cluster.js';
import { counter } from '../support/modules.js';
import { named, readSpans } from '../support/spans.js';
import { sleeperInPython } from './support.js';

const JOB = '--policy random --episodes 20 --step-timeout 1s --reset-timeout 1s'.split(' ');
const atStep = (statement, more) =>
  counter({ length: '10', onStep: `if (seed === 12 && step === 7) ${statement};`, ...more });
const HANG = atStep('block(60_000)');

async function failing(source, { file = 'env.mjs', env = `./${file}`, threads = '1' } = {}) {
  const cwd = folder({ [file]: source });
  const { code, stderr } = await stepwell(['run', '--env', env, ...JOB, '--threads', threads, '--out', 'run'], { cwd });
  assert.equal(code, 1, stderr);
  const out = join(cwd, 'run');
  return { ...(await explain(out)), out, stderr };
}

function assertKept({ slowest, verdict, out }, kind, stage = 'env.step', step = 7) {
  const lost = slowest.find(({ cause }) => cause.kind === kind);
  assert.deepEqual([lost?.episode, lost?.seed, lost?.step, lost?.stage], [12, 12, step, stage]);
  assert.match(verdict[1], new RegExp(`^Step ${step} of episode 12 never returned from ${stage}`));
  assert.doesNotMatch(verdict[0], /thread\.idle|--episodes/);
  if (out) assert.ok(named(readSpans(out), stage).some(({ traceId }) => traceId === lost.traceId));
}

function assertHeldUp({ limit, stages }, stage = 'env.step') {
  assert.equal(limit.stage, stage);
  assert.match(limit.text, /calls never returned/);
  assert.ok(stages[stage] >= 1.8, `${stages[stage]} s`);
}

test('a step that blocks its thread is kept, and is the limit even while other threads idle', async () => {
  const explained = await failing(HANG, { threads: '2' });
  assertKept(explained, 'timeout');
  assertHeldUp(explained);
  assert.ok(explained.stderr.includes(explained.verdict.join('\n')));
  const { stdout } = await stepwell(['trace', explained.out, '--episode', '12', '--step', '7']);
  assert.match(stdout, /env\.step .*◀ slow/);
});

test('so is a promise that never settles, in a step or a reset', async () => {
  const never = 'return new Promise(() => {})';
  const [step, reset] = await Promise.all([
    failing(atStep(never)),
    failing(counter({ onReset: `if (seed === 12) ${never};` })),
  ]);
  assertKept(step, 'timeout');
  assertHeldUp(step);
  assertKept(reset, 'timeout', 'env.reset', 0);
  assertHeldUp(reset, 'env.reset');
});

test('a step that ends its thread or its process is kept', async () => {
  const deaths = ['process.exit(3)', "{ block(300); process.kill(process.pid, 'SIGSEGV'); block(9000); }"];
  const [thread, pool] = await Promise.all(deaths.map((statement) => failing(atStep(statement))));
  assertKept(thread, 'crash');
  assertKept(pool, 'crash');
  assert.ok(pool.stages['env.step'] >= 0.29);
});

test("a Python environment's hang is kept", async () => {
  const source = sleeperInPython({ seed: 12, step: 7, seconds: 60, length: 10 });
  assertKept(await failing(source, { file: 'stuck.py', env: 'py:./stuck.py:Planted' }), 'timeout');
});

test('a hang is kept on a cluster too', async (t) => {
  const cluster = await Cluster.start({ workers: 1, envs: folder({ 'env.mjs': HANG }) });
  t.after(() => cluster.stop());
  const submit = ['submit', '--scheduler', cluster.url, '--env', './env.mjs', ...JOB, '--json'];
  const { stdout, stderr } = await stepwell(submit, { env: cluster.env, cwd: folder() });
  const explained = await cluster.get(`jobs/${JSON.parse(stdout || assert.fail(stderr)).id}/explain`);
  assertKept(explained, 'timeout');
  assertHeldUp(explained);
});

test('a run whose episodes all failed is given no limit', async () => {
  const { limit, verdict } = await failing(
    counter({ onStep: "if (step === 2) { block(20); throw new Error('no'); }" }),
  );
  assert.deepEqual([limit, verdict[0]], [null, 'Every episode failed, so there is no throughput to explain.']);
});
