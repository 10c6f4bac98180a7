/** The workloads whose figure is a time, and not a rate. */
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { CLI, measure, ROOT, scratch, stepwell } from '../measure.js';
import { interpreter, oneShot, PEERS } from './contenders.js';
import { MODELS } from './models.js';
import { atLeast } from './targets.js';

const SB3 = { id: 'sb3', name: PEERS.sb3.name, role: 'peer' };

const script = (path, args, env) => measure(interpreter('heavy'), [join(ROOT, path), ...args.map(String)], env);

export function ppo() {
  const train = (identity, path) =>
    oneShot(identity, async (_model, { round: seed }) => {
      const env = { PYTHONPATH: join(ROOT, 'python'), STEPWELL_BIN: CLI };
      const { solved, steps, seconds, wallSeconds } = await script(path, [`--seed=${seed}`], env);
      if (!solved) throw new Error(`Seed ${seed} did not reach 475 in ${steps} steps.`);
      return { value: seconds, steps, wallSeconds };
    });
  return {
    title: 'PPO on CartPole with the same settings: training time to a mean of 475, over 5 seeds',
    unit: 's',
    rounds: 5,
    model: MODELS.cartpole,
    contenders: [
      train({ id: 'stepwell', name: 'examples/ppo.py', role: 'stepwell' }, 'examples/ppo.py'),
      train(SB3, 'bench/ppo_sb3.py'),
    ],
    targets: [
      atLeast("half of Stable-Baselines3's time", 2, 'sb3'),
      { ...atLeast('the same with start-up', 2, 'sb3'), field: 'wallSeconds' },
    ],
  };
}

export function startUp() {
  const episodes = 100;
  const run = (id, env) =>
    oneShot({ id, name: `stepwell run --env ${env}`, role: 'stepwell' }, async (model) => {
      const job = ['--env', env, '--policy', model, '--episodes', episodes];
      const { wallSeconds, steps } = await stepwell(job, { env: { STEPWELL_PYTHON: interpreter('heavy') } });
      return { value: wallSeconds, steps };
    });
  const evaluatePolicy = {
    ...SB3,
    name: `${SB3.name}'s evaluate_policy`,
    candidates: [25, episodes].map((envs) => ({ envs })),
    async open(model, { envs }) {
      // Of the two checkpoints, the first is random and the second has the model's weights.
      const dir = mkdtempSync(join(scratch, 'checkpoint-'));
      await script('bench/compare_sb3.py', ['make', dir, 2, model]);
      rmSync(join(dir, 'step-00.zip'));
      return {
        async measure() {
          const { wallSeconds, steps } = await script('bench/compare_sb3.py', ['evaluate', dir, episodes, 500, envs]);
          return { value: wallSeconds, steps };
        },
        close: () => rmSync(dir, { recursive: true }),
      };
    },
  };
  return {
    title: `From the command to the result of ${episodes} CartPole episodes`,
    unit: 's',
    model: MODELS.cartpole,
    contenders: [run('stepwell', 'CartPole-v1'), run('gym', 'gym:CartPole-v1'), evaluatePolicy],
    targets: [
      atLeast("a third of Stable-Baselines3's time, built in", 3, 'sb3'),
      atLeast("a third of Stable-Baselines3's time, on the same Python environment", 3, 'sb3', 'gym'),
    ],
  };
}
