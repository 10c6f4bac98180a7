/** 15 environments whose steps wait 5 ms, alone and then beside one that waits 500 ms: as a module, and in Python. */
import { join } from 'node:path';
import { readEpisodes } from '../dist/index.js';
import { compare, python, ROOT, stepwell, target } from './measure.js';

const EPISODES = 300;
const ENVS = {
  module: join(ROOT, 'bench/straggler-env.js'),
  Python: `py:${join(ROOT, 'bench/straggler_env.py')}:Waiting`,
};

/** Counts the middle half of the quick episodes, which leaves out starting up and the straggler's last steps. */
async function quickOnes(env, straggler) {
  const job = ['--env', env, '--env-arg', `straggler=${straggler}`, '--policy', join(ROOT, 'examples/cartpole.onnx')];
  const size = ['--episodes', EPISODES, '--num-envs', straggler ? 16 : 15];
  const result = await stepwell([...job, ...size], { env: { STEPWELL_PYTHON: python() } });
  const episodes = [];
  for await (const episode of readEpisodes(result.dir)) if (episode.seed > 0) episodes.push(episode);
  const ends = episodes.map(({ metrics }) => metrics.endSeconds).sort((a, b) => a - b);
  const [first, last] = [EPISODES / 4, (EPISODES * 3) / 4];
  return { ...result, steps: (last - first) * episodes[0].length, seconds: ends[last] - ends[first] };
}

for (const [kind, env] of Object.entries(ENVS)) {
  const contenders = { beside: () => quickOnes(env, true), alone: () => quickOnes(env, false) };
  const { beside, alone } = await compare(`15 quick environments beside a straggler: ${kind}`, contenders, 1);
  target(`${kind}: the 15 keep 80% of their rate`, beside.rate >= 0.8 * alone.rate);
}
