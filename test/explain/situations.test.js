import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { getPriority, setPriority } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { explain } from '../../dist/analysis/explain/explain.js';
import { startNeighbours } from '../../examples/situations/neighbour.js';
import { writeNetwork } from '../../examples/situations/networks.js';
import { assertRefused, folder, ROOT, start, stepwell, until } from '../support/cli.js';
import { counter } from '../support/modules.js';
import { mlp, writeModel } from '../support/onnx.js';
import { below, named, readSpans } from '../support/spans.js';
import { assertNear, changeIn, explainJob } from './support.js';

const nets = folder();
const [arena, gated, camera, crowd] = ['arena', 'gated', 'camera', 'crowd'].map((name) => writeNetwork(nets, name));
const example = (name, policy, episodes) => {
  return ['--env', join(ROOT, 'examples', name), '--policy', policy, '--episodes', episodes];
};

test('the arena: a pass for each step is named as the limit, and left alone Stepwell shares passes', async () => {
  const alone = await explainJob([...example('arena.ts', arena, 200), '--num-envs', 1]);
  assert.match(alone.limit.stage, /^inference\./);
  assert.match(alone.limit.advice.join('\n'), /raise --num-envs, or leave it out/);
  assert.deepEqual([alone.batches.meanRows, alone.batches.requests], [6, alone.summary.steps]);
  assert.ok(alone.stderr.includes(alone.verdict[0]), 'the run ends with the verdict');

  const shared = await explainJob([...example('arena.ts', arena, 256), '--max-steps', 60]);
  assert.ok(shared.batches.meanRows > 24, `${shared.batches.meanRows} rows`);
  assert.equal(shared.durations['env.step'].count, shared.summary.steps);
});

test('the slow load and the cliff: the load has its parts, and the second network is a jump at step 95', async () => {
  const explained = await explainJob(example('situations/cliff.ts', gated, 1));
  const [load] = explained.loads;
  const span = below(named(readSpans(explained.out), 'job')[0], 'job.submit', 'policy.load');
  assert.equal(load.policy, 'gated');
  assertNear(span.ms, load.ms, 0.01);
  for (const part of ['read', 'create', 'warm-up']) {
    assert.ok(below(span, `policy.load.${part}`) && load.parts.some(({ name }) => name === part), part);
  }

  // Had the second network not been skipped at first, there would be no jump.
  const { kind, onset, text } = changeIn(explained, 'inference.forward');
  assert.deepEqual([kind, onset.episode], ['jump', 0]);
  assertNear(onset.step, 95, 5);
  assert.ok(explained.stderr.includes(explained.verdict[1]) && text.includes(`at step ${onset.step} of episode 0`));
});

test('the creep: a doubling is a drift, put down to the part that grew', async () => {
  const args = ['--env-arg', 'captureMs=20', '--env-arg', 'steps=100'];
  const explained = await explainJob([...example('situations/creep.ts', camera, 1), ...args]);
  const { kind, cause } = changeIn(explained, 'env.step');
  assert.deepEqual([kind, cause.kind], ['drift', 'environment-part']);
  assert.match(cause.evidence, /"capture"/);
  assert.ok(explained.timeline.signals.convertsLayout.includes(1));
});

test('the creep: passes that grow slower through a run are a drift, put down to their rows', async () => {
  // Starting with few agents makes the rise large beside a noisy machine's own.
  const explained = await explainJob([...example('situations/crowd.ts', crowd, 1), '--env-arg', 'first=8']);
  const { kind, cause, factor } = changeIn(explained, 'inference.forward');
  assert.deepEqual([kind, cause.kind], ['drift', 'larger-batch']);
  assert.ok(factor >= 1.5 && explained.batches.maxRows === 160);
});

async function assertContentionFound(t, placement, processTitle) {
  const cwd = folder({
    'env.mjs': counter({
      top: "import { existsSync, writeFileSync } from 'node:fs';",
      onStep: `
        while (step >= 40 && existsSync('probed') && !existsSync('crowded')) {
          writeFileSync('halfway', '');
          Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
        }`,
      length: 65,
    }),
  });
  // One 4 MB layer, applied so often that a pass outlasts the kernel's time slice.
  const { nodes, ...rest } = mlp({ sizes: [4, 1000, 1000, 2], batch: 1 });
  const [first, tanh, middle, ...last] = nodes;
  const repeats = Array.from({ length: 150 }, (_, index) => ({
    ...middle,
    input: middle.input.with(0, index === 0 ? middle.input[0] : `again${index}`),
    output: [index === 149 ? middle.output[0] : `again${index + 1}`],
  }));
  const policy = writeModel(join(cwd, 'slow.onnx'), { ...rest, nodes: [first, tanh, ...repeats, ...last] });

  const job = start(`run --env ./env.mjs --policy ${policy} --episodes 1 --inference ${placement} --out run`, { cwd });
  t.after(() => job.child.kill('SIGKILL'));
  // The probe steps the environment too, before the run has a fingerprint.
  const manifest = join(cwd, 'run/run.json');
  await until(() => existsSync(manifest) && readFileSync(manifest).includes('fingerprint'), 'the probe');
  writeFileSync(join(cwd, 'probed'), '');
  await until(() => existsSync(join(cwd, 'halfway')), 'the first steps');
  const stopNeighbours = startNeighbours(60);
  t.after(stopNeighbours);
  // On a machine that is loaded already, a few more processes would change little unless they came first.
  const { pid } = job.descendants().find(({ command }) => command.startsWith(processTitle));
  for (const thread of readdirSync(`/proc/${pid}/task`)) setPriority(Number(thread), Math.min(19, getPriority() + 6));
  if (existsSync(`/proc/${pid}/autogroup`)) writeFileSync(`/proc/${pid}/autogroup`, '6');
  writeFileSync(join(cwd, 'crowded'), '');
  assert.equal((await job.done).code, 0, job.stderr);
  stopNeighbours();
  const { cause, onset } = changeIn(await explain(join(cwd, 'run')), 'inference.forward');
  assert.equal(cause.kind, 'cpu-contention');
  assert.ok(onset.step >= 20, `from step ${onset.step}`);
}

test('the creep: local passes that busy processes slow down are put down to CPU contention', (t) =>
  assertContentionFound(t, 'local', 'stepwell-pool'));

test("the creep: so are a server's", (t) => assertContentionFound(t, 'shared', 'stepwell-inference'));

test("profile gives ONNX Runtime's operators, and leaves out a branch's own node", async () => {
  const { stdout, stderr } = await stepwell(['profile', gated, '--json']);
  const { operators } = JSON.parse(stdout || assert.fail(stderr));
  assert.match(operators[0].operator, /Gemm/);
  assert.ok(!operators.some(({ operator }) => operator === 'If'));
  assertNear(
    operators.reduce((sum, { share }) => sum + share, 0),
    1,
    1e-9,
  );
  assertRefused(await stepwell(['profile', gated, '--rows', '8']), /--rows 1/);
});
