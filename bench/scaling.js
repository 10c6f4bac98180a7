/**
 * Times each way of making and reading a run, on 100,000 very short episodes and on ten times as many.
 *
 *   node bench/scaling.js [--episodes 100000] [--only REGEXP]
 */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { parseArgs } from 'node:util';
import { CLI, processTree, python, ROOT, scratch, target } from './measure.js';

const { values } = parseArgs({
  options: { episodes: { type: 'string', default: '100000' }, only: { type: 'string', default: '' } },
});
const SIZES = [1, 10].map((factor) => factor * Number(values.episodes));
const SAMPLE_MS = 20;
/** A small run ends before V8 has sized its heap, so "flat" leaves room for that. */
const FLAT_MEMORY = 1.5;

/** Its episodes end with metrics, which are the part of a result that is not kept in columns. */
const WITH_METRICS = `export default () => {
  let seed;
  return {
    observationSpace: { type: 'box', shape: [1] },
    actionSpace: { type: 'discrete', n: 2 },
    reset: (given) => ((seed = given.seed), { observation: [0] }),
    step: () => ({
      observation: [1], reward: Math.sin(seed), terminated: true, truncated: false,
      info: { success: seed % 2, distance: seed / 7 },
    }),
  };
};`;
writeFileSync(join(scratch, 'metrics.mjs'), WITH_METRICS);

const POLICY = join(ROOT, 'examples/cartpole.onnx');
const JOBS = {
  plain: (size) => `--env CartPole-v1 --policy random --episodes ${size}`.split(' '),
  pair: (size) => [...JOBS.plain(size / 2), '--policy', POLICY, '--max-steps', '30'],
  metrics: (size) => `--env ./metrics.mjs --policy random --episodes ${size}`.split(' '),
  recorded: (size) => [...JOBS.plain(size), '--max-steps', '3', '--record'],
};

function residentMb(pid) {
  try {
    return (Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0) * 1024) / 1e6;
  } catch {
    return 0;
  }
}

/** The time that `work` takes, and the most memory that the processes which `pids` lists hold meanwhile. */
async function watch(work, pids) {
  const startMs = performance.now();
  let peakMb = 0;
  const sample = () =>
    (peakMb = Math.max(
      peakMb,
      pids().reduce((sum, pid) => sum + residentMb(pid), 0),
    ));
  const timer = setInterval(sample, SAMPLE_MS);
  await work.finally(() => clearInterval(timer));
  return { seconds: (performance.now() - startMs) / 1000, peakMb: sample() };
}

async function command(program, args) {
  const env = { ...process.env, PYTHONPATH: join(ROOT, 'python'), STEPWELL_TOKEN: access.token };
  const child = spawn(program, args, { cwd: scratch, env, stdio: ['ignore', 'ignore', 'pipe'] });
  let stderr = '';
  child.stderr.on('data', (text) => (stderr += text));
  const measured = await watch(once(child, 'close'), () => processTree(child.pid));
  if (child.exitCode !== 0) throw new Error(`${args.join(' ')} exited with ${child.exitCode}:\n${stderr}`);
  return measured;
}

const cli = (...args) => command(process.execPath, [CLI, ...args]);
const library = (code) => {
  const script = `import * as stepwell from ${JSON.stringify(join(ROOT, 'dist/index.js'))}; ${code}`;
  return command(process.execPath, ['--input-type=module', '--eval', script]);
};
const inPython = (code) => command(python(), ['-c', `import stepwell\n${code}`]);

/** The memory is the scheduler's. */
function http(path) {
  const read = async () => {
    const headers = { authorization: `Bearer ${access.token}` };
    const response = await fetch(`${access.scheduler}/v1/${path}`, { headers });
    if (!response.ok) throw new Error(`${path} answered HTTP ${response.status}.`);
    await response.body.pipeTo(new WritableStream());
  };
  return watch(read(), () => [server.pid]);
}

const play = (kind, size) => cli('run', ...JOBS[kind](size), '--out', `${kind}-${size}`);
const submit = (size) => cli('submit', '--scheduler', access.scheduler, ...JOBS.plain(size), '--out', `job-${size}`);

/** A case that reads a run folder, which is made first if its own case was left out. */
const onRun = (kind, read) => async (size) => {
  if (!existsSync(join(scratch, `${kind}-${size}`))) await play(kind, size);
  return read(`${kind}-${size}`);
};
const onJob = (read) => async (size) => {
  if (!existsSync(join(scratch, `job-${size}`))) await submit(size);
  return read(JSON.parse(readFileSync(join(scratch, `job-${size}/run.json`), 'utf8')).id);
};

const CASES = {
  run: (size) => play('plain', size),
  'run, two policies': (size) => play('pair', size),
  'run, with metrics': (size) => play('metrics', size),
  'run --record': (size) => play('recorded', size),
  episodes: onRun('plain', (dir) => cli('episodes', dir)),
  'episodes, with metrics': onRun('metrics', (dir) => cli('episodes', dir)),
  explain: onRun('plain', (dir) => cli('explain', dir)),
  report: onRun('pair', (dir) => cli('report', dir)),
  'report, with metrics': onRun('metrics', (dir) => cli('report', dir)),
  compare: onRun('pair', (dir) => cli('compare', dir)),
  'export CSV': onRun('plain', (dir) => cli('export', dir, '--episodes', 'out.csv')),
  'export CSV, with metrics': onRun('metrics', (dir) => cli('export', dir, '--episodes', 'out.csv')),
  'export Parquet': onRun('plain', (dir) => cli('export', dir, '--episodes', 'out.parquet')),
  'export trajectories': onRun('recorded', (dir) => cli('export', dir, '--trajectories', 'out.parquet')),
  submit,
  fetch: onJob((id) => cli('fetch', id, '--scheduler', access.scheduler)),
  'library readEpisodes': onRun('plain', (dir) => library(`for await (const _ of stepwell.readEpisodes('${dir}'));`)),
  'library summarize': onRun('plain', (dir) => library(`await stepwell.summarize('${dir}');`)),
  'HTTP summary': onJob((id) => http(`jobs/${id}/summary`)),
  'HTTP results': onJob((id) => http(`jobs/${id}/results`)),
  'HTTP explain': onJob((id) => http(`jobs/${id}/explain`)),
  'HTTP episodes': onJob((id) => http(`jobs/${id}/episodes`)),
  'Python submit and wait': (size) =>
    inPython(`stepwell.Client("${access.scheduler}").submit("CartPole-v1", "random", episodes=${size}).wait()`),
  'Python episodes': onJob((id) =>
    inPython(`for _ in stepwell.Client("${access.scheduler}").job("${id}").episodes(): pass`),
  ),
  'Python read_trajectories': onRun('recorded', (dir) =>
    inPython(`from stepwell.datasets import read_trajectories\nfor _ in read_trajectories("${dir}"): pass`),
  ),
};

const server = spawn(process.execPath, [CLI, 'serve', '--private'], { stdio: ['pipe', 'pipe', 'inherit'] });
const access = JSON.parse(await once(createInterface(server.stdout), 'line'));
const results = [];
try {
  for (const [name, time] of Object.entries(CASES)) {
    if (!new RegExp(values.only).test(name)) continue;
    const [small, large] = [await time(SIZES[0]), await time(SIZES[1])];
    console.error(`${name}: ${small.seconds.toFixed(2)} s and ${large.seconds.toFixed(2)} s`);
    results.push({ name, small, large, time: large.seconds / small.seconds, memory: large.peakMb / small.peakMb });
  }
} finally {
  server.stdin.destroy();
}

const round = (value, digits) => Number(value.toFixed(digits));
const rows = results.map(({ name, small, large, time, memory }) => [
  name,
  {
    's, small': round(small.seconds, 2),
    's, large': round(large.seconds, 2),
    'time grew': round(time, 1),
    'MB, small': round(small.peakMb, 0),
    'MB, large': round(large.peakMb, 0),
    'memory grew': round(memory, 2),
  },
]);
console.log(`${SIZES.join(' and ')} episodes, once each, on ${availableParallelism()} cores of ${cpus()[0].model}`);
console.table(Object.fromEntries(rows));
for (const [description, key, most] of [
  ['time grows at most tenfold', 'time', 10],
  [`memory grows at most ${FLAT_MEMORY} times`, 'memory', FLAT_MEMORY],
]) {
  const missed = results.filter((result) => result[key] > most).map(({ name }) => name);
  target(`${description}${missed.length > 0 ? `: ${missed.join('; ')}` : ''}`, missed.length === 0);
}
