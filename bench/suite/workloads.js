/**
 * What is measured, with which settings for each peer, and the targets. A workload has:
 *
 *   title, contenders, targets
 *   job         its `model` is a function that gives the file. `meanLength` sizes the peers that only count steps
 *   rounds      if not three
 *   exact       whether every episode lasts until its time limit, so that no rounding can change the number of steps
 *   fixedSize   whether `--scale` leaves it alone
 *   byTime      whether contenders are compared by their time, and not by their steps a second
 *   pss         whether memory is also measured with shared pages counted once
 *
 * The long jobs are sized to take Stepwell a little over 10 s on the machine of docs/benchmarks.md.
 */
import { join } from 'node:path';
import { ROOT } from '../measure.js';
import {
  bareGame,
  bareNetwork,
  cluster,
  CORES,
  gameLoop,
  peer,
  run,
  trainer,
  warmClient,
  warmSubmit,
} from './contenders.js';
import { MODELS, seededNetwork } from './models.js';
import { ahead, atLeast, gameAndNetwork, memoryAtMost } from './targets.js';

const FRAMEWORKS = ['rllib', 'sample-factory', 'torchrl', 'sb3'];
const shared = run('shared', ['--inference', 'shared'], { rounds: 1 });

/** A candidate for each number of environments. */
const sized = (sizes, settings = {}) => sizes.map((envs) => ({ envs, ...settings }));
const loop = (sizes, identity) => peer('loop', sized(sizes, { copies: CORES }), identity);
const gym = (id, model, episodes) => ({ env: `gym:${id}`, peerEnv: id, model, episodes });

/** Environments in one process, by what a step costs. A framework pays more for a pass, and so takes larger batches. */
const SIZES = {
  light: {
    loop: [64, 32, 128, 256],
    frameworks: [256, 64, 1024],
    rllib: [64, 256],
    sb3: [{ envs: 256 }, { envs: 64 }, { envs: 1024 }],
  },
  physics: {
    loop: [32, 16, 64],
    frameworks: [64, 32, 128],
    sb3: [{ envs: 64 }, { envs: 32 }, { workers: 2 * CORES }, { workers: 8 * CORES }],
  },
  atari: {
    loop: [2, 4, 8],
    frameworks: [4, 2, 8],
    sb3: [{ workers: 4 * CORES }, { workers: 2 * CORES }, { envs: 8 }].map((each) => ({ ...each, threads: CORES })),
  },
};

/** A Python environment against the loop and the frameworks. */
function longJob(title, job, sizes, { contenders = [], targets = [], ...rest } = {}) {
  const workers = CORES;
  return {
    title,
    job,
    contenders: [
      run(),
      loop(sizes.loop),
      peer('rllib', sized(sizes.rllib ?? sizes.frameworks, { copies: CORES })),
      peer('sample-factory', sized(sizes.frameworks, { workers })),
      peer('torchrl', [
        ...sized(sizes.frameworks, { workers, mode: 'manual' }),
        { envs: sizes.frameworks[0], workers },
      ]),
      peer('sb3', sizes.sb3),
      ...contenders,
    ],
    targets: [atLeast(0.95, 'loop'), ...FRAMEWORKS.map(ahead), ...targets],
    ...rest,
  };
}

/** Any Gymnasium id that shows a vector, with a seeded 64-64 network. */
function gymJob(id, episodesPerCore, sizes, more) {
  const job = { ...gym(id, () => seededNetwork(id), episodesPerCore * CORES), meanLength: more?.meanLength };
  return longJob(`\`gym:${id}\`, with a seeded 64-64 network`, job, sizes, more);
}

function shortJob(id, model, sizes, more) {
  return {
    title: `A short job of \`gym:${id}\``,
    job: gym(id, model, 100),
    fixedSize: true,
    rounds: 5,
    contenders: [run(), loop(sizes), shared],
    targets: [atLeast(0.8, 'loop')],
    ...more,
  };
}

/** A TypeScript game against what it and its network allow. */
function game(name, title, job, agents, networkCandidates) {
  const loops = networkCandidates.map(({ rows, ...rest }) => ({ envs: rows / agents, ...rest }));
  return {
    title,
    job: { env: join(ROOT, `examples/${name}.ts`), model: MODELS[name], ...job },
    contenders: [run(), bareGame, bareNetwork(agents, networkCandidates), gameLoop(loops), shared],
    targets: [atLeast(0.9, gameAndNetwork)],
  };
}

/** A process on each core, or one process with a thread for each. */
const onEachCore = (rows) => ({ rows, copies: CORES, threads: 1 });
const onAllCores = (rows) => ({ rows, copies: 1, threads: CORES });

function tracing(env, episodesPerCore) {
  return {
    title: `What tracing costs on \`${env}\``,
    job: { env, model: MODELS.cartpole, episodes: episodesPerCore * CORES },
    exact: true,
    rounds: 8,
    contenders: [run(), run('untraced', ['--trace', 'off'])],
    targets: [atLeast(0.98, 'untraced')],
  };
}

export const WORKLOADS = {
  'gym-cartpole': longJob(
    '`gym:CartPole-v1`, with a trained 64-64 network',
    gym('CartPole-v1', MODELS.cartpole, 3584 * CORES),
    SIZES.light,
    { exact: true, contenders: [shared] },
  ),
  mujoco: gymJob('HalfCheetah-v5', 256, SIZES.physics, {
    exact: true,
    pss: true,
    meanLength: 1000,
    contenders: [shared, peer('envpool', sized([64, 32, 128], { workers: CORES, mode: 'async' }))],
    targets: [memoryAtMost(605)],
  }),
  atari: longJob(
    "Atari Breakout in Stable-Baselines3's wrappers, with the DQN paper's network and seeded weights",
    { env: `py:${join(ROOT, 'examples/atari.py')}:make`, peerEnv: 'atari', model: MODELS.atari, episodes: 96 * CORES },
    SIZES.atari,
    {
      contenders: [
        shared,
        peer('loop', [{ envs: 4, copies: CORES, mode: 'seed-once' }], {
          ...{ id: 'seed-once', name: 'The loop, seeding each environment once', work: 'as many episodes' },
          ...{ rounds: 1, warms: false },
        }),
      ],
    },
  ),
  acrobot: gymJob('Acrobot-v1', 640, SIZES.light),
  hopper: gymJob('Hopper-v5', 1792, SIZES.physics),

  cartpole: {
    title: 'The built-in CartPole, with a trained 64-64 network',
    job: {
      env: 'CartPole-v1',
      peerEnv: 'CartPole-v1',
      model: MODELS.cartpole,
      episodes: 98_304 * CORES,
      meanLength: 500,
    },
    contenders: [
      run(),
      peer('numpy', sized([4096, 2048, 8192], { copies: CORES })),
      peer('pufferlib', [
        ...sized([4096, 1024], { copies: CORES }),
        { envs: 4096, threads: CORES },
        { envs: 4096, workers: CORES },
      ]),
      run('record', ['--record']),
      shared,
      cluster,
    ],
    targets: [ahead('numpy'), atLeast(0.9, 'pufferlib'), atLeast(0.6, 'stepwell', 'record')],
  },
  arena: game(
    'arena',
    'The arena: six agents, each with 231 observations and 90 actions',
    { episodes: 1280 * CORES },
    6,
    [...[384, 96, 1536].map(onEachCore), onAllCores(1536)],
  ),
  // Short episodes, or the job would hold too few of them to fill a batch.
  frames: game('frames', 'Frames, with a network of 300 MB', { envArgs: { balls: 1 }, episodes: 448 * CORES }, 1, [
    ...[512, 256, 1024].map(onAllCores),
    ...[256, 512].map(onEachCore),
  ]),

  'short-mujoco': shortJob('HalfCheetah-v5', () => seededNetwork('HalfCheetah-v5'), [25, 10, 17, 50], { exact: true }),
  'short-lander': shortJob('LunarLander-v3', MODELS.lander, [17, 10, 25, 50]),
  'short-cartpole': shortJob('CartPole-v1', MODELS.cartpole, [], {
    exact: true,
    contenders: [run(), peer('loop', sized([50, 34, 100]), { name: 'A loop in one process' }), warmSubmit, warmClient],
    targets: [atLeast(0.5, 'loop'), atLeast(1, 'loop', 'submit')],
  }),

  'tracing-cartpole': tracing('CartPole-v1', 32_768),
  'tracing-gym': tracing('gym:CartPole-v1', 1024),

  waiting: {
    title: '16 environments whose steps wait 1 to 50 ms',
    job: {
      env: `py:${join(ROOT, 'bench/waiting_env.py')}:Waiting`,
      peerEnv: 'waiting',
      model: MODELS.cartpole,
      episodes: 96,
    },
    exact: true,
    rounds: 1,
    contenders: [run('stepwell', ['--num-envs', 16]), peer('gymnasium', [{ workers: 16 }], { warms: false })],
    targets: [],
  },
  ppo: {
    title: 'PPO on CartPole to a mean of 475, with the same settings and a seed for each round',
    job: {},
    byTime: true,
    contenders: [
      trainer('stepwell', '`examples/ppo.py`', 'examples/ppo.py'),
      trainer('sb3', 'Stable-Baselines3', 'bench/ppo_sb3.py'),
    ],
    targets: [],
  },
};
