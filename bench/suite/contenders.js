/**
 * The kinds of contender. Each has:
 *
 *   id, name    what `--only` and the targets call it, and what is printed
 *   work        'episodes' if it plays the job's own episodes, and otherwise a phrase for what it does
 *   candidates  its settings, the fastest first. The others run only with `--tune`
 *   rounds      the most rounds that it gets, if that is fewer than the workload's
 *   framework   whether it is stopped when far behind, and has one round unless it is near
 *   warms       whether it first plays a few episodes untimed, to fill the caches of files and compiled code
 *   measure(job, settings, options)  runs it once, and resolves to { steps, meanReturn, seconds, … } or { rate }
 *
 * A job is { env, envArgs, peerEnv, model, episodes, meanLength, round }.
 */
import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { start, until } from '../../test/support/cli.js';
import { Cluster, freePort, TOKEN } from '../../test/support/cluster.js';
import { CLI, measure, python, ROOT, scratch, stepwell } from '../measure.js';

export const CORES = availableParallelism();
const BARE_SECONDS = 1.5;
const SERVER_WARM_UP_JOBS = 3;

/** `suite` is the environment of scripts/python-env.sh that has it. */
const PEERS = {
  loop: { name: 'A loop on each core' },
  numpy: { name: 'A NumPy loop on each core', module: 'numpy_loop', work: 'as many steps' },
  pufferlib: { name: 'PufferLib, on its own CartPole in C', suite: 'peer-pufferlib', work: 'as many steps' },
  envpool: { name: 'EnvPool, on its own version in C++', suite: 'peer-envpool', work: 'as many steps', rounds: 1 },
  gymnasium: { name: "Gymnasium's `AsyncVectorEnv`" },
  rllib: { name: 'RLlib', suite: 'peer-rllib', framework: true },
  'sample-factory': { name: 'Sample Factory', module: 'sample_factory', suite: 'peer-sample-factory', framework: true },
  torchrl: { name: 'TorchRL', suite: 'peer-torchrl', framework: true },
  sb3: { name: 'Stable-Baselines3', framework: true },
};

const interpreters = new Map();

/** Makes the environment if need be. Stepwell's hosts run in the one that all peers' are built on. */
function interpreter(suite = 'peer-base') {
  if (!interpreters.has(suite)) interpreters.set(suite, python(suite));
  return interpreters.get(suite);
}

/** Runs Python in a new folder, with bench/peers and Stepwell's own package on its path. */
export function runPython(args, { suite, threads = 1, env, ...options } = {}) {
  const cwd = mkdtempSync(join(scratch, 'python-'));
  const variables = {
    PYTHONPATH: [join(ROOT, 'bench'), join(ROOT, 'python')].join(':'),
    STEPWELL_BIN: CLI,
    RAY_USAGE_STATS_ENABLED: '0',
    RAY_ENABLE_AUTO_CONNECT: '0',
    WANDB_MODE: 'disabled',
    TMPDIR: cwd,
    // Left alone, math libraries would start a thread for each core in every worker.
    OMP_NUM_THREADS: `${threads}`,
    OPENBLAS_NUM_THREADS: `${threads}`,
  };
  return measure(interpreter(suite), args.map(String), { ...variables, ...env }, { cwd, ...options });
}

const outcome = ({ steps, meanReturn, wallSeconds, peakMb, peakPssMb }) => ({
  steps,
  meanReturn,
  seconds: wallSeconds,
  peakMb,
  peakPssMb,
});

/** A module of bench/peers. Its settings are fields of the `Task` in harness.py. */
export function peer(id, candidates, identity = {}) {
  const { module = id, suite, ...known } = PEERS[id];
  return {
    ...{ id, work: 'episodes', warms: true, candidates, ...known, ...identity },
    async measure({ peerEnv: env, model, episodes, meanLength = 0 }, settings, options) {
      const task = JSON.stringify({ env, model, episodes, steps: episodes * meanLength, ...settings });
      const result = await runPython(['-m', `peers.${module}`, task], { suite, threads: settings.threads, ...options });
      return result.stopped ? { stopped: true, seconds: result.wallSeconds } : outcome(result);
    },
  };
}

const hostVariables = ({ env }) => (/^(gym|py):/.test(env) ? { STEPWELL_PYTHON: interpreter() } : {});

async function play({ env, envArgs = {}, model, episodes }, flags, options) {
  const args = Object.entries(envArgs).flatMap(([name, value]) => ['--env-arg', `${name}=${value}`]);
  const result = await stepwell(['--env', env, ...args, '--policy', model, '--episodes', episodes, ...flags], options);
  rmSync(result.dir, { recursive: true });
  const [{ meanReturn, ci95 }] = result.policies;
  return { ...outcome({ ...result, meanReturn }), ci95, inference: result.inference };
}

/** `stepwell run`, with default settings but for `flags`. */
export function run(id = 'stepwell', flags = [], identity = {}) {
  return {
    ...{ id, name: `\`${['stepwell run', ...flags].join(' ')}\``, work: 'episodes', warms: true, ...identity },
    measure: (job, _settings, options) => play(job, flags, { env: hostVariables(job), ...options }),
  };
}

/** Only the client's memory is seen, so it is left out. */
async function submit(job, url) {
  const options = { verb: ['submit', '--scheduler', url], env: { STEPWELL_TOKEN: TOKEN } };
  return { ...(await play(job, [], options)), peakMb: undefined };
}

async function submitFromPython({ env, model, episodes }, url) {
  const args = [join(ROOT, 'bench/suite/submit.py'), url, env, model, episodes];
  return { ...outcome(await runPython(args, { env: { STEPWELL_TOKEN: TOKEN } })), peakMb: undefined };
}

/** Stops a service when `action` ends, or when this process does. */
async function stoppingAfter(action, stop) {
  process.on('exit', stop);
  try {
    return await action();
  } finally {
    process.off('exit', stop);
    await stop();
  }
}

/** The job through Redis and three roles on loopback, which have started but have run nothing. */
export const cluster = {
  ...{ id: 'cluster', name: '`stepwell submit` to a cluster', work: 'episodes', rounds: 1 },
  async measure(job) {
    const roles = await Cluster.start({ workers: 0 });
    const action = async () => {
      await roles.startWorker(ROOT, '--threads', `${CORES}`);
      return submit(job, roles.url);
    };
    return stoppingAfter(action, () => roles.stop());
  },
};

/** A client's whole command, against a `stepwell serve` that has just run the same job. */
function onWarmServer(id, name, client) {
  return {
    ...{ id, name: `${name} to a warm \`stepwell serve\``, work: 'episodes' },
    async measure(job) {
      const port = await freePort();
      const url = `http://127.0.0.1:${port}`;
      const server = start(['serve', '--port', `${port}`], { env: { ...hostVariables(job), STEPWELL_TOKEN: TOKEN } });
      const action = async () => {
        await until(() => fetch(url).catch(() => false), 'the server to listen');
        for (let count = 0; count < SERVER_WARM_UP_JOBS; count++) await client(job, url);
        return client(job, url);
      };
      return stoppingAfter(action, () => (server.child.kill(), server.done));
    },
  };
}

export const warmSubmit = onWarmServer('submit', '`stepwell submit`', submit);
export const warmClient = onWarmServer('client', 'A Python script that submits', submitFromPython);

/** Runs `copies` of bare.js at once, and adds their rates. */
async function bare(copies, task) {
  const args = [join(ROOT, 'bench/suite/bare.js'), JSON.stringify({ ...task, seconds: BARE_SECONDS })];
  const results = await Promise.all(Array.from({ length: copies }, () => measure(process.execPath, args)));
  return { rate: results.reduce((sum, { rate }) => sum + rate, 0) };
}

function bundled(env) {
  const game = join(scratch, 'game.mjs');
  buildSync({ entryPoints: [env], bundle: true, format: 'esm', outfile: game });
  return game;
}

/** The job's own episodes in game-loop.js. Its time is that of the last copy to end. */
export function gameLoop(candidates) {
  return {
    ...{ id: 'loop', name: 'A plain loop in Node', work: 'episodes', candidates },
    async measure({ env, envArgs: args = {}, model, episodes }, settings) {
      const task = { game: bundled(env), args, model, episodes, ...settings };
      const start = (_, copy) =>
        measure(process.execPath, [join(ROOT, 'bench/suite/game-loop.js'), JSON.stringify({ ...task, copy })]);
      const results = await Promise.all(Array.from({ length: settings.copies }, start));
      const sum = (key) => results.reduce((total, result) => total + result[key], 0);
      const seconds = Math.max(...results.map(({ wallSeconds }) => wallSeconds));
      return { steps: sum('steps'), meanReturn: sum('returns') / episodes, seconds, peakMb: sum('peakMb') };
    },
  };
}

export const bareGame = {
  ...{ id: 'game', name: 'The game alone, on each core', work: 'random actions' },
  measure: ({ env, envArgs: args = {} }) => bare(CORES, { game: bundled(env), args }),
};

/** A step is a row for each of `agents`. */
export function bareNetwork(agents, candidates) {
  return {
    ...{ id: 'network', name: 'The network alone, on every core', work: 'random rows', candidates },
    measure: ({ model }, { copies, ...settings }) => bare(copies, { model, agents, ...settings }),
  };
}

/** A script that trains from the round's seed until it has solved its task. */
export function trainer(id, name, path) {
  return {
    ...{ id, name, work: 'until solved' },
    async measure({ round }) {
      const result = await runPython([join(ROOT, path), `--seed=${round}`]);
      if (!result.solved) throw new Error(`Seed ${round} was not solved in ${result.steps} steps.`);
      return outcome({ ...result, meanReturn: undefined });
    },
  };
}
