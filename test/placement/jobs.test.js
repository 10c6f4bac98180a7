/** Where a job's forward passes run, through the real command. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { twoLayerLstm } from '../policy/graphs.js';
import { assertRefused, CARTPOLE_POLICY, folder, runJob, stepwell } from '../support/cli.js';
import { counter } from '../support/modules.js';
import { mlp, writeModel } from '../support/onnx.js';
import { below, named, readSpans } from '../support/spans.js';

/** Each observation follows from the last action, and the reward is made of its bits, so any rounding shows. */
const CHAOS = `
const box = { type: 'box', shape: [3], dtype: 'float32' };
export default () => {
  let seed, step;
  return {
    observationSpace: box,
    actionSpace: box,
    reset: (given) => (([seed, step] = [given.seed, 0]), { observation: [Math.sin(seed), Math.cos(seed), 0] }),
    step: (action) => ({
      observation: Array.from(action, (value) => Math.sin(1000 * value)),
      reward: new Uint32Array(Float32Array.from(action).buffer).reduce((sum, bits) => sum + bits, 0),
      terminated: ++step >= 5 + (seed % 20),
      truncated: false,
    }),
  };
};`;

/** An episode's return is the number of inference processes that its command has at that moment. */
const COUNTS_SERVERS = counter({
  top: `import { readdirSync, readFileSync } from 'node:fs';
    const read = (pid, name) => { try { return readFileSync('/proc/' + pid + '/' + name, 'latin1'); } catch { return ''; } };
    const servers = () => readdirSync('/proc').filter((pid) =>
      read(pid, 'cmdline').includes('inference') && read(pid, 'stat').split(') ')[1]?.split(' ')[1] == process.ppid);`,
  onStep: 'return { observation: [0, 0, 0, 0], reward: servers().length, terminated: true, truncated: false };',
});

async function bothWays(args, options) {
  const local = await runJob(`${args} --inference local --threads 2`, options);
  const shared = await runJob(`${args} --inference shared --num-envs 7`, options);
  assert.deepEqual([local.summary.inference, shared.summary.inference], ['local', 'shared']);
  assert.equal(local.lines, shared.lines);
  return local.episodes.map((episode) => episode.return);
}

test('both placements give the same episodes for plain and recurrent policies', async () => {
  const cwd = folder({ 'chaos.js': CHAOS });
  writeModel(join(cwd, 'plain.onnx'), mlp({ sizes: [3, 37, 19, 3], output: 'action' }));
  writeModel(join(cwd, 'lstm.onnx'), twoLayerLstm());
  const returns = await bothWays('--env ./chaos.js --policy plain.onnx --policy lstm.onnx --episodes 100', { cwd });
  assert.equal(new Set(returns).size, 200);
});

test('both placements sample the same actions', async () => {
  const cwd = folder();
  writeModel(join(cwd, 'unsure.onnx'), mlp({ sizes: [4, 33, 2] }));
  for (const env of ['CartPole-v1', 'gym:CartPole-v1']) {
    const returns = await bothWays(`--env ${env} --policy unsure.onnx --episodes 300 --actions sample`, { cwd });
    assert.ok(new Set(returns).size > 10);
  }
});

test('both placements give a step the same spans, which name its forward pass', async () => {
  for (const placement of ['local', 'shared']) {
    const job = `--env CartPole-v1 --policy ${CARTPOLE_POLICY} --episodes 4 --max-steps 3 --trace all`;
    const steps = named(readSpans((await runJob(`${job} --inference ${placement}`)).out), 'rollout.step');
    const passes = steps.map((step) => below(step, 'inference.request', 'inference.forward').attributes);
    assert.ok(steps.every((step) => below(step, 'inference.request', 'inference.queue')));
    assert.deepEqual(new Set(passes.map((pass) => pass['stepwell.inference'])), new Set([placement]));
    assert.deepEqual([passes.length, new Set(passes.map((pass) => pass['stepwell.batch.id'])).size], [12, 3]);
  }
});

test('auto starts no server for a small model, and one for a large model', async () => {
  const cwd = folder({ 'servers.js': COUNTS_SERVERS });
  writeModel(join(cwd, 'large.onnx'), mlp({ sizes: [4, 3000, 3000, 2] }));
  for (const [policy, inference, servers] of [
    [CARTPOLE_POLICY, 'local', 0],
    ['large.onnx', 'shared', 1],
  ]) {
    const { summary } = await runJob(`--env ./servers.js --policy ${policy} --episodes 1`, { cwd });
    assert.deepEqual([summary.inference, summary.policies[0].meanReturn], [inference, servers]);
  }
});

test('a job file names the placement, and a run resumes under the other', async () => {
  const job = `env: CartPole-v1\npolicy: ${CARTPOLE_POLICY}\nepisodes: 3\ninference: shared\n`;
  const cwd = folder({ 'job.yaml': job });
  const first = await runJob('job.yaml', { cwd });
  const again = await runJob('job.yaml --inference local', { cwd, out: first.out });
  assert.deepEqual([first.summary.inference, again.lines], ['shared', first.lines]);
});

test('a local pass on a GPU is refused', async () => {
  const args = `run --env CartPole-v1 --policy ${CARTPOLE_POLICY} --episodes 1 --inference local --device cuda`;
  assertRefused(await stepwell(args), /--inference local runs on the CPU, and --device is cuda/);
});

for (const [name, hang] of [
  ['a busy loop', 'for (;;);'],
  ['a blocking call', 'block(Infinity);'],
]) {
  test(`a step that hangs in ${name} beside local passes costs only its episode`, async () => {
    const cwd = folder({ 'env.js': counter({ length: '40', onStep: `if (seed === 5 && step === 30) { ${hang} }` }) });
    // The other thread is inside ONNX Runtime nearly all the time.
    writeModel(join(cwd, 'wide.onnx'), mlp({ sizes: [4, 1000, 1000, 2] }));
    const job = '--env ./env.js --policy wide.onnx --episodes 600 --step-timeout 500ms --inference local --threads 2';
    const { episodes, stderr } = await runJob(job, { cwd, code: 1 });
    const failed = episodes.filter(({ status }) => status === 'failed');
    assert.deepEqual(
      failed.map(({ seed, step }) => [seed, step]),
      [[5, 30]],
    );
    assert.match(failed[0].error, /timed out/);
    assert.equal(episodes.filter((episode) => episode.return === 40).length, 599);
    assert.doesNotMatch(stderr, /took down its process/);
  });
}
