/** Policies through the real command: threads, batches that mix episodes, and the inference process. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { assertRefused, folder, runJob, stepwell } from '../support/cli.js';
import { node, tensor, value, writeModel } from '../support/onnx.js';
import { counting, endingIn, identity } from './graphs.js';

/** A folder with env.js, whose `observe`, `reward` and `length` are expressions of `seed`, `step` and `action`. */
function scene({ observationSpace, actionSpace, observe, reward = 'action[0]', length = '1', info = '{}' }) {
  const source = `export default () => {
    let seed, step;
    const seen = () => ({ observation: ${observe}, info: ${info} });
    return {
      observationSpace: ${JSON.stringify(observationSpace)},
      actionSpace: ${JSON.stringify(actionSpace)},
      reset(given) { seed = given.seed; step = 0; return seen(); },
      step(action) { step++; return { ...seen(), reward: ${reward}, terminated: step >= (${length}), truncated: false }; },
    };
  };`;
  return folder({ 'env.js': source });
}

const box = (shape, more) => ({ type: 'box', shape, dtype: 'float32', ...more });
const returnsOf = ({ episodes }, policy) =>
  episodes.filter((each) => each.policy === policy).map((each) => each.return);

test('normalisation, rescaling and recurrent state hold for every episode of a job', async () => {
  const actionSpace = box([1], { low: -100, high: 500 });
  const cwd = scene({ observationSpace: box([1]), actionSpace, observe: '[14]', length: 'seed % 2 ? 5 : 3' });
  writeModel(join(cwd, 'plain.onnx'), identity([1]), { sidecar: 'observation:\n  normalize: { mean: 10, std: 2 }' });
  const unit = { observation: { divide: 28 }, action: { scaling: 'rescale' } };
  writeModel(join(cwd, 'unit.onnx'), { ...identity([1]), settings: unit });
  writeModel(join(cwd, 'counting.onnx'), counting());
  const policies = '--policy plain.onnx --policy unit.onnx --policy counting.onnx';
  const run = await runJob(`--env ./env.js ${policies} --episodes 40 --num-envs 6 --threads 2`, { cwd });
  const alternating = (even, odd) => Array.from({ length: 40 }, (_, episode) => (episode % 2 ? odd : even));
  assert.deepEqual(returnsOf(run, 'plain'), alternating(2 * 3, 2 * 5));
  assert.deepEqual(returnsOf(run, 'unit'), alternating(350 * 3, 350 * 5));
  assert.deepEqual(returnsOf(run, 'counting'), alternating(1 + 2 + 3, 1 + 2 + 3 + 4 + 5));
});

test('frames of bytes are stacked, cleared between episodes and scaled once', async () => {
  const cwd = scene({
    observationSpace: box([1, 1, 1], { dtype: 'uint8', low: 0, high: 255 }),
    actionSpace: box([3]),
    observe: '[step + 1]',
    reward: 'Math.round(255 * (100 * action[0] + 10 * action[1] + action[2]))',
    length: '4',
  });
  const sidecar = { observation: { stack: { depth: 3, axis: 'last', padding: 'zeros' }, divide: 255 } };
  writeModel(join(cwd, 'frames.onnx'), identity([3, 1, 1]), { sidecar });
  const run = await runJob('--env ./env.js --policy frames.onnx --episodes 20 --num-envs 4', { cwd });
  assert.deepEqual(returnsOf(run, 'frames'), Array(20).fill(1 + 12 + 123 + 234));
});

test('a mask and a start hold when sampling, and NaN or an empty mask fails one episode each', async () => {
  const cwd = scene({
    observationSpace: box([4]),
    actionSpace: { type: 'discrete', n: 4, start: -1 },
    observe: '[1e9, seed === 7 && step === 2 ? -1 : 1, 1, 1]',
    info: '{ action_mask: seed === 11 && step === 3 ? [0, 0, 0, 0] : [0, 1, 0, 1] }',
    reward: '({ 0: 1, 2: 100 })[action] ?? -1e6',
    length: '20',
  });
  writeModel(join(cwd, 'root.onnx'), endingIn('Sqrt', identity([4])), { sidecar: 'masks: apply' });
  const args = '--env ./env.js --policy root.onnx --episodes 32 --actions sample';
  const { episodes, lines } = await runJob(`${args} --threads 2`, { cwd, code: 1 });
  const failed = episodes.filter(({ status }) => status === 'failed');
  assert.deepEqual(
    failed.map(({ seed }) => seed),
    [7, 11],
  );
  assert.match(JSON.stringify(failed[0].error), /step\W+2.*output holds NaN|output holds NaN.*step\W+2/);
  assert.match(JSON.stringify(failed[1].error), /mask allows no action/);
  for (const { return: total } of episodes.filter((episode) => !failed.includes(episode))) {
    const [twos, zeros] = [Math.floor(total / 100), total % 100];
    assert.ok(twos > 0 && zeros > 0 && twos + zeros === 20, `${total}`);
  }
  assert.equal((await runJob(`${args} --num-envs 1`, { cwd, code: 1 })).lines, lines);
});

test('a graph that mixes rows is served a row at a time, and the run says so', async () => {
  const cwd = scene({ observationSpace: box([1]), actionSpace: box([1]), observe: '[seed]' });
  writeModel(join(cwd, 'mixing.onnx'), {
    inputs: [value('obs', [1, 1])],
    outputs: [value('action', [1, 1])],
    nodes: [node('CumSum', ['obs', 'rows'], 'action')],
    initializers: [tensor('rows', [], [0], 'int64')],
  });
  const run = await runJob('--env ./env.js --policy mixing.onnx --episodes 30', { cwd });
  assert.deepEqual(returnsOf(run, 'mixing'), [...Array(30).keys()]);
  assert.match(run.stderr, /a row at a time/);
});

test('a policy with two readings is refused before the first episode', async () => {
  const cwd = scene({ observationSpace: box([1]), actionSpace: box([1], { low: 300, high: 500 }), observe: '[0]' });
  writeModel(join(cwd, 'sac.onnx'), endingIn('Tanh', identity([1])));
  const result = await stepwell('run --env ./env.js --policy sac.onnx --episodes 1', { cwd });
  assertRefused(result, /Policy sac: .*ends in Tanh.*scaling: rescale.*scaling: clip/s);
});

test('a random output costs a job its reproducibility only when the job reads it', async () => {
  const cwd = scene({ observationSpace: box([1]), actionSpace: box([1]), observe: '[3]' });
  const parts = identity([1], 'deterministic_actions');
  parts.nodes.push(node('RandomNormalLike', ['obs'], 'actions'));
  parts.outputs.unshift(value('actions', ['batch', 1]));
  writeModel(join(cwd, 'both.onnx'), parts);
  const job = '--env ./env.js --policy both.onnx --episodes 4';
  const { summary: greedy } = await runJob(job, { cwd });
  assert.deepEqual([greedy.policies[0].meanReturn, greedy.reproducible, greedy.notes], [3, true, []]);
  const { summary: sampled } = await runJob(`${job} --actions sample`, { cwd });
  assert.equal(sampled.reproducible, false);
  assert.match(sampled.notes[0], /its own random numbers for "actions"/);
});

for (const inference of ['local', 'shared']) {
  test(`squeezed outputs and inputs of width 0 act rightly in passes of every size, ${inference}`, async () => {
    const observe = '[seed, 1, 0]';
    const reward = 'action[0] + 100 * action[1]';
    const cwd = scene({ observationSpace: box([3]), actionSpace: box([3]), observe, reward, length: 'seed + 1' });
    const files = {
      // As PyTorch declares it when it is told that the first axis is the batch.
      mislabelled: endingIn('Squeeze', identity([3]), {}, value('action', ['batch'])),
      rowless: endingIn('Squeeze', identity([3]), {}, value('action', [3])),
    };
    for (const batch of ['batch', 1]) {
      files[`empty-${batch}`] = {
        inputs: [value('action_masks', [batch, 0]), value('obs', [batch, 3]), value('recurrent_in', [batch, 1, 0])],
        outputs: [value('action', [batch, 3]), value('recurrent_out', [batch, 1, 0])],
        nodes: [
          node('Flatten', ['recurrent_in'], 'memory'),
          node('Concat', ['action_masks', 'obs', 'memory'], 'action', { axis: 1 }),
          node('Cast', ['recurrent_in'], 'recurrent_out', { to: 1 }),
        ],
      };
    }
    for (const [name, parts] of Object.entries(files)) writeModel(join(cwd, `${name}.onnx`), parts);
    const run = await runJob(`--env ./env.js --policy . --episodes 6 --num-envs 6 --inference ${inference}`, { cwd });
    const expected = Array.from({ length: 6 }, (_, seed) => (seed + 100) * (seed + 1));
    for (const name of Object.keys(files)) assert.deepEqual(returnsOf(run, name), expected, name);
    assert.deepEqual(run.summary.notes, []);
  });
}
