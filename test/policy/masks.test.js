/** Whether a policy keeps to a mask that comes beside the observation. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { openStream } from '../../dist/index.js';
import { assertRefused, folder, runJob, stepwell } from '../support/cli.js';
import { value, writeModel } from '../support/onnx.js';
import { endingIn, identity } from './graphs.js';
import { box, discrete, modelOf, playerOf, refusal, sidecarsIn } from './serve.js';

const SCORES = identity([2]);
const FINISHED = endingIn('ArgMax', SCORES, { axis: 1, keepdims: 0 }, value('action', ['batch'], 'int64'));
const TAKING = { ...SCORES, inputs: [...SCORES.inputs, value('action_mask', ['batch', 2])] };
TAKING.nodes = endingIn('Identity', SCORES).nodes.with(1, {
  ...SCORES.nodes[0],
  opType: 'Max',
  input: ['raw', 'action_mask'],
});

/** The action of a policy that prefers 0, under a mask that allows only 1 unless another is given. */
async function actionOf(parts, { sidecar, game, mask = [0, 1], inside } = {}) {
  const space = inside ? { type: 'dict', spaces: { action_mask: box([2]), observation: box([2]) } } : box([2]);
  const player = await playerOf(await modelOf(parts, { sidecar }), space, discrete(2), { game });
  player.agent.mask = Uint8Array.from(mask);
  const [[action]] = await player.step([...(inside ?? []), 5, 2]);
  assert.deepEqual([...player.failures], []);
  return action;
}

test('a silent file is refused with both choices, and each choice does what it says', async () => {
  const sidecars = sidecarsIn(await refusal(actionOf(SCORES)));
  assert.deepEqual(sidecars, [{ masks: 'apply' }, { masks: 'ignore' }]);
  assert.deepEqual(await Promise.all(sidecars.map((sidecar) => actionOf(SCORES, { sidecar }))), [1, 0]);
  const embedded = { ...SCORES, settings: { masks: 'apply' } };
  assert.deepEqual([await actionOf(embedded), await actionOf(embedded, { sidecar: 'masks: ignore' })], [1, 0]);
});

test("a game's mask and an observation's are applied whatever the file says", async () => {
  for (const sidecar of [undefined, 'masks: ignore']) {
    assert.equal(await actionOf(SCORES, { sidecar, game: true }), 1);
    assert.equal(await actionOf(SCORES, { sidecar, inside: [0, 1] }), 1);
  }
  await refusal(actionOf(SCORES, { inside: [1, 1] }));
});

test('a file need not say what its graph shows, or what could change no action', async () => {
  assert.equal(await actionOf(TAKING), 1);
  assert.equal(await actionOf(FINISHED), 0);
  assert.equal(await actionOf(SCORES, { mask: [1, 1] }), 0);
});

/** Pays the action for 5 steps. Only the last step of episodes from seed 30 on has a mask, which allows only 1. */
const LATE = `export default () => {
  let seed, step;
  const seen = () => ({ observation: [50, 2], info: seed >= 30 && step === 4 ? { action_mask: [0, 1] } : {} });
  return {
    observationSpace: { type: 'box', shape: [2] },
    actionSpace: { type: 'discrete', n: 2 },
    reset: (given) => ((seed = given.seed), (step = 0), seen()),
    step: (action) => (step++, { ...seen(), reward: action, terminated: step === 5, truncated: false }),
  };
};`;

function lateMask() {
  const cwd = folder({ 'env.js': LATE });
  for (const masks of ['apply', 'ignore']) writeModel(join(cwd, `${masks}.onnx`), SCORES, { sidecar: { masks } });
  writeModel(join(cwd, 'silent.onnx'), SCORES);
  return cwd;
}

test('a mask that comes late in a job is applied, ignored, or refused with no result', async () => {
  const cwd = lateMask();
  const job = '--env ./env.js --episodes 40 --threads 1 --num-envs 1';
  const { summary } = await runJob(`${job} --policy apply.onnx --policy ignore.onnx`, { cwd });
  assert.deepEqual(
    summary.policies.map(({ meanReturn }) => meanReturn),
    [0.25, 0],
  );
  const refused = await stepwell(`run ${job} --policy silent.onnx`, { cwd });
  assertRefused(refused, /Policy silent: .*^ +masks: apply$.*^ +masks: ignore$/ms);
});

test('a job that is refused at its first episode leaves its folder free for the corrected one', async () => {
  const cwd = lateMask();
  const job = '--env ./env.js --seed 30 --episodes 4 --policy';
  assertRefused(await stepwell(`run ${job} silent.onnx --out run`, { cwd }), /masks: apply/);
  const { summary } = await runJob(`${job} apply.onnx`, { cwd, out: join(cwd, 'run') });
  assert.equal(summary.policies[0].meanReturn, 1);
});

test('a stream of a silent file ends with the same refusal', async (t) => {
  const cwd = lateMask();
  const job = { env: join(cwd, 'env.js'), policy: join(cwd, 'silent.onnx'), envs: 1, steps: 5, seed: 30 };
  const next = async () => {
    const stream = await openStream(job, { threads: 1 });
    t.after(() => stream.close());
    return stream.next();
  };
  assert.match(await refusal(next()), /masks: apply.*masks: ignore/s);
});
