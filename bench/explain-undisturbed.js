/** How often `explain` reports a change in runs that nothing disturbs. Run it on a quiet machine. */
import { join } from 'node:path';
import { explain } from '../dist/index.js';
import { writeNetwork } from '../examples/situations/networks.js';
import { ROOT, scratch, stepwell, target } from './measure.js';

const RUNS = 20;
const cartpole = join(ROOT, 'examples/cartpole.onnx');
const example = (name) => join(ROOT, 'examples', name);
const JOBS = [
  ['--env', 'CartPole-v1', '--policy', cartpole, '--episodes', 40_000],
  ['--env', example('arena.ts'), '--policy', writeNetwork(scratch, 'arena'), '--episodes', 600],
  ['--env', 'CartPole-v1', '--policy', cartpole, '--episodes', 50, '--num-envs', 1],
  ['--env', example('frames.ts'), '--policy', 'random', '--episodes', 1500],
  ['--env', example('situations/creep.ts'), '--policy', writeNetwork(scratch, 'camera'), '--episodes', 4].concat([
    '--env-arg',
    'growth=1',
  ]),
];

let reported = 0;
for (let run = 0; run < RUNS; run++) {
  const job = JOBS[run % JOBS.length];
  const { changes, seconds } = await explain((await stepwell(job)).dir);
  console.log(
    `${job[1].split('/').at(-1)}, ${seconds.toFixed(1)} s: ${changes.map(({ text }) => text).join(' ') || 'nothing'}`,
  );
  if (changes.length > 0) reported++;
}
target(`a change reported in at most 1 of ${RUNS} runs (${reported})`, reported <= 1);
