import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { CARTPOLE_POLICY, folder, runJob } from '../support/cli.js';
import { counter } from '../support/modules.js';
import { below, named, readSpans } from '../support/spans.js';

const policy = ['--policy', CARTPOLE_POLICY];
const placeOf = ({ attributes }) => [attributes['stepwell.episode'], attributes['stepwell.step']];

test('--trace all gives every step a trace with its forward pass', async () => {
  const job = ['--env', 'CartPole-v1', ...policy, '--episodes', '30', '--max-steps', '100', '--seed', '5'];
  const { summary, episodes, out } = await runJob([...job, '--trace', 'all']);
  const spans = readSpans(out);
  const steps = named(spans, 'rollout.step');
  const [jobSpan] = named(spans, 'job');
  assert.equal(summary.steps, 3000);
  assert.equal(steps.length, 3000);
  assert.equal(new Set(steps.map((step) => `${placeOf(step)}`)).size, 3000);
  assert.equal(new Set(steps.map(({ traceId }) => traceId)).size, 3000);

  const rowsByBatch = new Map();
  for (const step of steps) {
    const { attributes, resource } = below(step, 'inference.request', 'inference.forward');
    assert.deepEqual(
      [step.resource['service.name'], resource['service.name']],
      ['stepwell-worker', 'stepwell-inference'],
    );
    assert.deepEqual(
      [attributes['stepwell.policy.hash'], attributes['stepwell.device']],
      [summary.policies[0].hash, 'cpu'],
    );
    assert.equal(step.attributes['stepwell.job.id'], summary.id);
    assert.equal(step.attributes['stepwell.seed'], episodes[placeOf(step)[0]].seed);
    assert.equal(step.links[0].traceId, jobSpan.traceId);
    assert.ok(below(step, 'env.step') && below(step, 'inference.request', 'inference.queue'));
    assert.equal(Boolean(below(step, 'env.reset')), placeOf(step)[1] === 0);
    const id = attributes['stepwell.batch.id'];
    rowsByBatch.set(id, (rowsByBatch.get(id) ?? attributes['stepwell.batch.rows']) - 1);
  }
  assert.deepEqual([...new Set(rowsByBatch.values())], [0], 'each batch has as many steps as it says it has rows');
  for (const parent of spans) {
    for (const child of parent.name.startsWith('policy.load') ? [] : parent.children) {
      const inside =
        child.startTimeUnixNano >= parent.startTimeUnixNano && child.endTimeUnixNano <= parent.endTimeUnixNano;
      assert.ok(inside, `${child.name} lies inside ${parent.name}`);
    }
  }
  assert.ok(below(jobSpan, 'job.submit', 'policy.load') && below(jobSpan, 'shard', 'shard.queue'));
});

for (const [episode, step] of [
  [0, 0],
  [613, 57],
]) {
  test(`by default, one step of 50 ms among 100,000 is kept: episode ${episode}, step ${step}`, async () => {
    const onStep = `if (seed === ${episode} && step === ${step}) block(50);`;
    const cwd = folder({ 'env.mjs': counter({ length: '100', onStep }) });
    const { summary, out } = await runJob(['--env', './env.mjs', ...policy, '--episodes', '1000'], { cwd });
    const steps = named(readSpans(out), 'rollout.step');
    const planted = steps.filter((kept) => `${placeOf(kept)}` === `${[episode, step]}`);
    assert.equal(summary.steps, 100_000);
    assert.equal(planted.length, 1);
    assert.ok(below(planted[0], 'env.step').ms >= 49);
    assert.ok(below(planted[0], 'inference.request', 'inference.forward'));
    assert.equal(planted[0].attributes['stepwell.kept'], 'slow');
    assert.ok(steps.length < 1500, `${steps.length} steps were kept`);
  });
}

test('steps that are all slow are kept only past --slow-ms', async () => {
  const cwd = folder({ 'env.mjs': counter({ onStep: 'block(30);' }) });
  const blamed = async (flags) => {
    const { out } = await runJob(`--env ./env.mjs --policy random --episodes 2${flags}`, { cwd });
    return named(readSpans(out), 'rollout.step').filter(
      ({ attributes }) => attributes['stepwell.blame'] === 'env.step',
    );
  };
  assert.ok((await blamed('')).length < 5);
  assert.ok((await blamed(' --slow-ms 20')).length > 5);
});

test('--trace off writes no traces', async () => {
  const { out } = await runJob('--env CartPole-v1 --policy random --episodes 10 --trace off');
  assert.equal(existsSync(join(out, 'traces')), false);
});
