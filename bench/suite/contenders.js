/**
 * The kinds of contender. Each has:
 *
 *   id, name    what `--only` and the targets call it, and what is printed
 *   role        'stepwell', 'peer', 'limit' or 'reference'. "Every peer" means those whose role is 'peer'
 *   candidates  settings, of which tuning keeps the fastest. Without them it has none to choose
 *   install()   makes its Python environment
 *   open(model, settings)  resolves to { measure(options), close() }. `measure` resolves to { value, … }
 *   unable      in place of `open`: why it cannot run this workload
 */
import { rmSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Cluster } from '../../test/support/cluster.js';
import { python, ROOT, scratch, stepwell } from '../measure.js';
import { startCopies } from './contender-process.js';
import { warmRate } from './warm-rate.js';

export const CORES = availableParallelism();

/** `suite` is the environment of scripts/python-env.sh that has it. */
export const PEERS = {
  rllib: { name: 'RLlib', suite: 'peer-rllib' },
  'sample-factory': { name: 'Sample Factory', suite: 'peer-sample-factory' },
  torchrl: { name: 'TorchRL', suite: 'peer-torchrl' },
  sb3: { name: 'Stable-Baselines3', suite: 'peer-base' },
  gymnasium: { name: 'Gymnasium', suite: 'peer-base' },
  envpool: { name: 'EnvPool', suite: 'peer-envpool' },
  pufferlib: { name: 'PufferLib', suite: 'peer-pufferlib' },
};

const PEER_ENV = {
  PYTHONPATH: [join(ROOT, 'bench'), join(ROOT, 'examples')].join(':'),
  RAY_USAGE_STATS_ENABLED: '0',
  RAY_ENABLE_AUTO_CONNECT: '0',
  WANDB_MODE: 'disabled',
  TMPDIR: scratch,
};

const interpreters = new Map();

/** Makes the environment if need be. */
export function interpreter(suite) {
  if (!interpreters.has(suite)) interpreters.set(suite, python(suite));
  return interpreters.get(suite);
}

/** A module of peers/ on the environment `env`. A candidate is a `Task` of harness.py, with `copies` of the process. */
export function adapter(module, env, candidates, { suite = 'peer-base', ...identity }) {
  return {
    role: 'reference',
    ...identity,
    candidates,
    install: () => interpreter(suite),
    open(model, { copies = 1, ...settings }) {
      const args = ['-m', `peers.${module}`, JSON.stringify({ env, model, ...settings })];
      // Left alone, math libraries would start a thread for each core in every worker.
      const threads = `${settings.threads ?? 1}`;
      const variables = { ...PEER_ENV, OMP_NUM_THREADS: threads, OPENBLAS_NUM_THREADS: threads };
      return startCopies(copies, interpreter(suite), args, variables);
    },
  };
}

export function peer(id, env, candidates, identity = {}) {
  return adapter(id.replace('-', '_'), env, candidates, { id, role: 'peer', ...PEERS[id], ...identity });
}

export function unable(id, reason) {
  return { id, name: PEERS[id].name, role: 'peer', unable: reason };
}

/** A process on each core, or one process with a thread for each. */
export function onAllCores(settings) {
  return [
    { ...settings, copies: CORES, threads: 1 },
    { ...settings, copies: 1, threads: CORES },
  ];
}

export function ceiling(batches, rowsPerStep = 1) {
  return {
    id: 'ceiling',
    name: 'ceiling: the model alone',
    role: 'limit',
    candidates: batches.flatMap((rows) => onAllCores({ rows })),
    open(model, { copies, ...settings }) {
      const task = JSON.stringify({ model, rowsPerStep, ...settings });
      return startCopies(copies, process.execPath, [join(ROOT, 'bench/suite/ceiling-process.js'), task]);
    },
  };
}

/** A contender that starts afresh in each round. */
export function oneShot(identity, measure) {
  return { ...identity, open: (model) => ({ measure: (options) => measure(model, options), close() {} }) };
}

/** `episodesPerSecond` sizes the job, to last about `--seconds` on this many cores. */
async function play({ env, episodesPerSecond, suite }, model, { seconds }, flags, options = {}) {
  const job = ['--env', env, '--policy', model, '--episodes', Math.ceil(episodesPerSecond * seconds), ...flags];
  const variables = { ...options.env, ...(suite && { STEPWELL_PYTHON: interpreter(suite) }) };
  const result = await stepwell(job, { ...options, env: variables });
  const { steps, stepsPerSecond: wholeJob, wallSeconds, peakMb } = result;
  // An untraced run has no timeline.
  const value = flags.includes('--trace') ? wholeJob : await warmRate(result.dir);
  rmSync(result.dir, { recursive: true });
  return { value, wholeJob, steps, seconds: result.seconds, wallSeconds, peakMb };
}

/** `stepwell run`, with default settings but for `flags`. */
export function run(job, id = 'stepwell', flags = []) {
  const identity = { id, name: ['stepwell run', ...flags].join(' '), role: 'stepwell' };
  return oneShot(identity, (model, options) => play(job, model, options, flags));
}

/** The same job through Redis and three roles, on loopback. They start for each round, and so are as cold as `run`. */
export function submit(job) {
  return oneShot({ id: 'cluster', name: 'stepwell submit', role: 'stepwell' }, async (model, options) => {
    const cluster = await Cluster.start({ workers: 0 });
    const stop = () => cluster.stop();
    process.on('exit', stop);
    try {
      await cluster.startWorker(ROOT, '--threads', `${CORES}`);
      const remote = { ...job, env: job.env.replace(ROOT, './') };
      const verb = ['submit', '--scheduler', cluster.url];
      // The memory that was measured is only the client's.
      return { ...(await play(remote, model, options, [], { verb, env: cluster.env })), peakMb: undefined };
    } finally {
      process.off('exit', stop);
      await stop();
    }
  });
}
