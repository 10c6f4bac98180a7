/** 50 checkpoints on 100 seeds of Gymnasium's CartPole-v1, against a loop over Stable-Baselines3's evaluate_policy. */
import { join } from 'node:path';
import { compare, measure, python, ROOT, scratch, stepwell, target } from './measure.js';

const CHECKPOINTS = Number(process.argv[2] ?? 50);
const EPISODES = 100;
/** Whole episodes would take the plain loop many minutes. Short ones favour it, as start-up then weighs more. */
const MAX_STEPS = 70;

const interpreter = python('heavy');
const sb3 = (verb, ...args) =>
  measure(interpreter, [join(ROOT, 'bench/compare_sb3.py'), verb, scratch, ...args].map(String));
await sb3('make', CHECKPOINTS, join(ROOT, 'examples/cartpole.onnx'));

const job = [
  '--env',
  'gym:CartPole-v1',
  '--policy',
  join(scratch, '*.onnx'),
  '--episodes',
  EPISODES,
  '--max-steps',
  MAX_STEPS,
];
let ours, loop, vectorised;
await compare(
  `${CHECKPOINTS} checkpoints, ${EPISODES} seeds, up to ${MAX_STEPS} steps`,
  {
    'stepwell compare': async () =>
      (ours = await stepwell(job, { verb: ['compare'], env: { STEPWELL_PYTHON: interpreter } })),
    evaluate_policy: async () => (loop = await sb3('evaluate', EPISODES, MAX_STEPS, 1)),
    [`evaluate_policy, ${EPISODES} environments`]: async () =>
      (vectorised = await sb3('evaluate', EPISODES, MAX_STEPS, EPISODES)),
  },
  1,
);
const seconds = [ours, loop, vectorised].map(({ wallSeconds }) => `${wallSeconds.toFixed(1)} s`);
console.log(`With start-up: ${seconds.join(', ')}`);
// With an environment for each episode, Stable-Baselines3 plays seeds 0 to 99 too.
const same = ours.policies.every(({ meanReturn }, index) => Math.abs(meanReturn - vectorised.means[index]) < 0.05);
target('the same means as Stable-Baselines3 on the same seeds', same);
target('5 times as fast as the loop, start-up included', loop.wallSeconds >= 5 * ours.wallSeconds);
