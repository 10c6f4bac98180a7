/** Gymnasium's own CartPole-v1 with a 64-64 network, against Gymnasium's vector environments and bare stepping. */
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { compare, measure, python, ROOT, stepwell, target } from './measure.js';

const model = join(ROOT, 'examples/cartpole.onnx');
const interpreter = python();
const cores = availableParallelism();
const gymnasium = (seconds, ...setting) =>
  measure(interpreter, [join(ROOT, 'bench/gym_cartpole.py'), model, seconds, ...setting].map(String));

/** A peer gets the best of these numbers of environments. Stepwell gets its defaults. */
async function tuned(mode, choices) {
  let best = { steps: 0 };
  for (const envs of choices) {
    const { steps } = await gymnasium(1, mode, envs, 1);
    if (steps > best.steps) best = { steps, envs };
  }
  return best.envs;
}

const syncEnvs = await tuned('sync', [32, 64, 256, 1024]);
const asyncEnvs = await tuned('async', [cores, 4 * cores, 16 * cores, 32 * cores]);
const job = ['--env', 'gym:CartPole-v1', '--policy', model, '--episodes', 2500 * cores];
const [ours, sync, async, syncPerCore, bare] = Object.values(
  await compare('gym:CartPole-v1, 64-64 network', {
    'stepwell run': () => stepwell(job, { env: { STEPWELL_PYTHON: interpreter } }),
    [`SyncVectorEnv (${syncEnvs} environments)`]: () => gymnasium(4, 'sync', syncEnvs, 1),
    [`AsyncVectorEnv (${asyncEnvs} environments)`]: () => gymnasium(4, 'async', asyncEnvs, 1),
    'a SyncVectorEnv loop on each core': () => gymnasium(4, 'sync', syncEnvs, cores),
    'bare stepping on each core, with no policy': () => gymnasium(4, 'bare', 1, cores),
  }),
);
target('twice the faster vector environment', ours.rate >= 2 * Math.max(sync.rate, async.rate));
target('ahead of a SyncVectorEnv loop on each core', ours.rate > syncPerCore.rate);
target('75% of bare stepping', ours.rate >= 0.75 * bare.rate);
