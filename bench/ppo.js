/** The PPO example's time to a mean of 475 on CartPole, against Stable-Baselines3's PPO with the same settings. */
import { join } from 'node:path';
import { CLI, measure, median, python, ROOT, target } from './measure.js';

const SEEDS = [0, 1, 2, 3, 4];
const interpreter = python('heavy');
const env = { PYTHONPATH: join(ROOT, 'python'), STEPWELL_BIN: CLI };
const contenders = { 'examples/ppo.py': [], 'bench/ppo_sb3.py': [] };

for (const seed of SEEDS) {
  for (const [script, runs] of Object.entries(contenders)) {
    runs.push(await measure(interpreter, [join(ROOT, script), `--seed=${seed}`], env));
  }
}

const [ours, peer] = Object.values(contenders).map((runs) => {
  const of = (pick) => Number(median(runs.map(pick)).toFixed(2));
  return {
    solved: runs.filter(({ solved }) => solved).length,
    steps: of(({ steps }) => steps),
    'training s': of(({ seconds }) => seconds),
    'with start-up s': of(({ wallSeconds }) => wallSeconds),
  };
});
console.log(`Medians over ${SEEDS.length} seeds`);
console.table({ Stepwell: ours, 'Stable-Baselines3': peer });
target('every seed reaches 475', ours.solved === SEEDS.length);
for (const time of ['training s', 'with start-up s']) target(`half the time (${time})`, ours[time] <= peer[time] / 2);
