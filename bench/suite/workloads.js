/** What is measured on each workload, the settings that each peer may choose from, and the targets. */
import { join } from 'node:path';
import { ROOT } from '../measure.js';
import { adapter, ceiling, CORES, onAllCores, peer, run, submit, unable } from './contenders.js';
import { MODELS } from './models.js';
import { atLeast, bestPeer, fastestOf, steppingAndInference } from './targets.js';
import { ppo, startUp } from './timed-workloads.js';

/** Between two jobs of Stepwell's own, starting and the last writes count too. */
const wholeJobs = (...target) => ({ ...atLeast(...target), field: 'wholeJob' });
const RECORDING = wholeJobs('with --record, 60% of the rate without', 0.6, 'stepwell', 'record');
const CLUSTER = wholeJobs('through BullMQ and TCP, 85% of run', 0.85, 'stepwell', 'cluster');
const TRACING = wholeJobs('with tracing, 97% of the rate without', 0.97, 'untraced');
const NATIVE = 'native-cartpole';

const recorded = (job) => run(job, 'record', ['--record']);
const untraced = (job) => run(job, 'untraced', ['--trace', 'off']);
/** A candidate for each number of environments. */
const sized = (sizes, settings = {}) => sizes.map((envs) => ({ envs, ...settings }));

function torchLoop(agents) {
  const identity = { id: 'torch-loop', name: 'PyTorch, one pass a step, no environment' };
  return adapter('torch_loop', '', onAllCores({ envs: agents }), identity);
}

/** Everything that steps one Python environment. `sizes` are numbers of environments for one process, rising. */
function pythonContenders(env, sizes, threads = 1) {
  // A framework has more to pay for each pass than a plain loop, and so gains from larger batches.
  const [small, large] = [sizes.slice(0, 2), sizes.slice(-2)];
  const [workers, envs] = [CORES, sizes.at(-1)];
  const vectors = [...sized(small, { threads }), ...[2, 8].map((each) => ({ workers: each * CORES, threads }))];
  return [
    peer('rllib', env, sized(large, { copies: CORES })),
    peer('sample-factory', env, [...sized(large, { workers }), { envs: large[0], workers, servers: CORES }]),
    peer('torchrl', env, [{ envs: large[0], workers }, ...sized(large, { workers, mode: 'manual' })]),
    peer('sb3', env, vectors),
    peer('gymnasium', env, vectors),
    peer('pufferlib', env, [
      { envs: small[1], threads },
      { envs, workers, threads },
      { envs, workers, mode: 'async' },
      { envs: small[1], copies: CORES },
      { envs, workers: 2 * CORES, mode: 'async' },
    ]),
    adapter('gymnasium', env, sized(small, { copies: CORES }), {
      id: 'sync-per-core',
      name: 'a SyncVectorEnv loop on each core',
    }),
    adapter('bare', env, [{ copies: CORES }], { id: 'bare', name: 'bare stepping on each core', role: 'limit' }),
  ];
}

/** EnvPool has its own C++ version of a task, so it is shown but is no peer "on the same Python environment". */
function envPoolBeside(env, sizes, threads = 1) {
  const candidates = [
    ...sized(sizes, { workers: CORES, mode: 'async' }),
    { envs: sizes.at(-1), workers: CORES, threads },
  ];
  return peer('envpool', env, candidates, { name: 'EnvPool, on its own C++ version', role: 'reference' });
}

const SIMULATOR_TARGETS = [
  atLeast('ahead of every peer on the same Python environment', 1, bestPeer),
  atLeast('85% of what stepping and inference alone allow', 0.85, steppingAndInference),
];

function cartpole() {
  const job = { env: 'CartPole-v1', episodesPerSecond: 12_000 * CORES };
  const alone = [1, CORES].flatMap((threads) => sized([1024, 4096, 16384], { threads }));
  return {
    title: 'Built-in CartPole, 64-64 network. Each peer has the fastest CartPole that it can run',
    model: MODELS.cartpole,
    contenders: [
      ...[run(job), untraced(job), recorded(job), submit(job)],
      peer('rllib', NATIVE, sized([64, 256, 1024], { copies: CORES })),
      peer('sample-factory', NATIVE, [
        { envs: 4096, workers: CORES },
        ...sized([4096, 8192], { workers: CORES, servers: CORES }),
      ]),
      peer('torchrl', NATIVE, sized([2048, 8192, 16384], { workers: CORES })),
      unable('sb3', 'it has no vectorised CartPole, and steps Python environments one by one: see gym-cartpole'),
      peer('envpool', NATIVE, [
        ...[1, CORES].map((workers) => ({ envs: 4096, workers })),
        ...[1, CORES].map((workers) => ({ envs: 4096, workers, mode: 'async' })),
      ]),
      peer('pufferlib', NATIVE, [
        ...sized([1024, 4096, 16384], { threads: CORES }),
        { envs: 2048 },
        { envs: 4096, workers: CORES, mode: 'async' },
      ]),
      adapter('gymnasium', NATIVE, alone, { id: 'numpy', name: "Gymnasium's NumPy loop in one process" }),
      adapter('gymnasium', NATIVE, sized([2048, 4096], { copies: CORES }), {
        id: 'numpy-per-core',
        name: 'a NumPy loop on each core',
      }),
      adapter('pufferlib', NATIVE, sized([1024, 4096], { copies: CORES }), {
        id: 'pufferlib-per-core',
        name: 'a PufferLib loop on each core',
        role: 'peer',
        suite: 'peer-pufferlib',
      }),
      ceiling([512, 1024, 2048, 8192]),
    ],
    targets: [
      atLeast('2 times the best peer framework', 2, bestPeer),
      atLeast('1.3 times the one-process NumPy loop', 1.3, 'numpy'),
      atLeast('50% of the ceiling', 0.5, 'ceiling'),
      ...[CLUSTER, RECORDING, TRACING],
    ],
  };
}

function arena() {
  const job = { env: join(ROOT, 'examples/arena.ts'), episodesPerSecond: 120 * CORES };
  return {
    title: 'Arena: 231 observations, 90 actions, six agents. A step is six rows',
    model: MODELS.arena,
    contenders: [run(job), untraced(job), submit(job), torchLoop(6), ceiling([96, 384, 1536, 6144], 6)],
    targets: [
      atLeast('75% of the ceiling', 0.75, 'ceiling'),
      atLeast('4 times a PyTorch loop with one pass a step on every core', 4, 'torch-loop'),
      ...[CLUSTER, TRACING],
    ],
  };
}

function frames() {
  // Short episodes, or a few seconds would hold too few of them to fill a batch.
  const job = { env: join(ROOT, 'examples/frames.ts'), episodesPerSecond: 40 * CORES };
  const onnxLoop = {
    ...ceiling([1]),
    id: 'onnx-loop',
    name: 'ONNX Runtime, one pass a step, no environment',
    role: 'reference',
  };
  const fasterLoop = fastestOf(({ id }) => id.endsWith('-loop'));
  return {
    title: 'Frames: the 72960-1024-512-256-128-3 network',
    model: MODELS.frames,
    contenders: [run(job, 'stepwell', ['--env-arg', 'balls=1']), torchLoop(1), onnxLoop, ceiling([256, 512, 1024])],
    targets: [atLeast('80% of the ceiling', 0.8, 'ceiling'), atLeast('10 times one pass a step', 10, fasterLoop)],
  };
}

function gymCartpole() {
  return {
    title: 'gym:CartPole-v1, 64-64 network',
    model: MODELS.cartpole,
    contenders: [
      run({ env: 'gym:CartPole-v1', suite: 'heavy', episodesPerSecond: 400 * CORES }),
      unable('envpool', 'it runs only its own C++ environments: see cartpole'),
      ...pythonContenders('CartPole-v1', [64, 256, 1024]),
    ],
    targets: [
      atLeast('ahead of every peer', 1, bestPeer),
      atLeast('ahead of a SyncVectorEnv loop on each core', 1, 'sync-per-core'),
      atLeast('75% of bare stepping on all cores', 0.75, 'bare'),
    ],
  };
}

function mujoco() {
  return {
    title: 'gym:HalfCheetah-v5, 64-64 network',
    model: MODELS.mujoco,
    contenders: [
      run({ env: 'gym:HalfCheetah-v5', suite: 'heavy', episodesPerSecond: 25 * CORES }),
      ...pythonContenders('HalfCheetah-v5', [16, 64, 256]),
      envPoolBeside('HalfCheetah-v5', [32, 128]),
      ceiling([1024]),
    ],
    targets: SIMULATOR_TARGETS,
  };
}

function atari() {
  const job = { env: `py:${join(ROOT, 'examples/atari.py')}:make`, suite: 'heavy', episodesPerSecond: 5 * CORES };
  return {
    title: "Atari Breakout in Stable-Baselines3's wrappers, with the DQN paper's network",
    model: MODELS.atari,
    contenders: [
      ...[run(job), recorded(job)],
      ...pythonContenders('atari', [4, 12], CORES),
      envPoolBeside('atari', [8, 32], CORES),
      ceiling([8, 32]),
    ],
    targets: [...SIMULATOR_TARGETS, RECORDING],
  };
}

function waiting() {
  const size = 16;
  const job = { env: `py:${join(ROOT, 'bench/waiting_env.py')}:Waiting`, suite: 'heavy', episodesPerSecond: 60 };
  return {
    title: 'Steps that wait 1 to 50 ms, with a long tail',
    model: MODELS.cartpole,
    contenders: [
      run(job, 'stepwell', ['--num-envs', size]),
      run(job, 'default-size'),
      peer('gymnasium', 'waiting', [{ workers: size }], { name: "Gymnasium's AsyncVectorEnv" }),
    ],
    targets: [atLeast('2 times a lock-step vector environment of the same size', 2, 'gymnasium')],
  };
}

/** Each gives { title, model(), contenders, targets }, and may add `unit` ('s') and a fixed number of `rounds`. */
export const WORKLOADS = {
  cartpole,
  arena,
  frames,
  'gym-cartpole': gymCartpole,
  mujoco,
  atari,
  waiting,
  ppo,
  'start-up': startUp,
};
