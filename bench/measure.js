/** Runs contenders in turn, several rounds over, so that each meets the same machine. */
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

process.env.ORT_DISABLE_TELEMETRY = '1';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));
export const CLI = join(ROOT, 'dist/cli/main.js');
export const scratch = mkdtempSync(join(tmpdir(), 'stepwell-bench-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

/** The Python of one of the environments of scripts/python-env.sh. */
export function python(suite = 'core') {
  return execFileSync(join(ROOT, 'scripts/python-env.sh'), [suite], { encoding: 'utf8' }).trim();
}

const SAMPLE_MS = 200;
/** Reading PSS walks a process's page tables, so it is done for one sample in this many. */
const PSS_EVERY = 5;
const CLOSING_MS = 2000;

// A command has a process group of its own, which a terminal's Ctrl-C does not reach.
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => process.exit(1));

/**
 * Runs a command whose last line of output is JSON. Adds its time from start to exit, and the peak of its process tree's
 * summed RSS, which counts a shared page in each process. With `pss` it adds that of PSS, which counts it once.
 * One that outlasts `limitSeconds` is ended, and gives `stopped`. Whatever a command leaves in its group is ended.
 */
export async function measure(command, args, env = {}, { cwd = scratch, limitSeconds, pss } = {}) {
  const startMs = performance.now();
  // Some libraries, such as MuJoCo, write a log where they are started.
  const child = spawn(command, args, { cwd, env: { ...process.env, ...env }, detached: true });
  const closed = new Promise((resolve) => child.on('close', resolve));
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) child[name].on('data', (text) => (output[name] += text));
  const memory = watchMemory(child.pid, pss);
  const kill = () => signalGroup(child.pid, 'SIGKILL');
  process.on('exit', kill);

  const late = limitSeconds ? [sleep(limitSeconds * 1000, ['late'], { ref: false })] : [];
  const [code] = await Promise.race([once(child, 'exit'), ...late]);
  const measured = { wallSeconds: (performance.now() - startMs) / 1000, ...memory.stop() };
  // Python's resource tracker outlives SIGTERM, and needs a moment to remove the semaphores that are left.
  signalGroup(child.pid, 'SIGTERM');
  await Promise.race([closed, sleep(CLOSING_MS, undefined, { ref: false })]);
  kill();
  process.off('exit', kill);

  if (code === 'late') return { stopped: true, ...measured };
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} exited with ${code}:\n${output.stderr}`);
  return { ...JSON.parse(output.stdout.trim().split('\n').at(-1)), ...measured };
}

function signalGroup(pid, name) {
  try {
    process.kill(-pid, name);
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}

function watchMemory(root, pss) {
  const peaks = { peakMb: 0, peakPssMb: 0 };
  let samples = 0;
  const timer = setInterval(() => {
    const tree = processTree(root);
    const total = (file, field) => tree.reduce((sum, pid) => sum + memoryMb(pid, file, field), 0);
    peaks.peakMb = Math.max(peaks.peakMb, total('status', 'VmRSS'));
    if (!pss || ++samples % PSS_EVERY !== 0) return;
    peaks.peakPssMb = Math.max(peaks.peakPssMb, total('smaps_rollup', 'Pss'));
  }, SAMPLE_MS);
  return { stop: () => (clearInterval(timer), peaks) };
}

/** `stepwell run`, or another verb, with default settings but for `args`. Other options are those of `measure`. */
export function stepwell(args, { env, verb = ['run'], ...options } = {}) {
  const out = join(mkdtempSync(join(scratch, 'run-')), 'out');
  return measure(process.execPath, [CLI, ...verb, ...args.map(String), '--out', out, '--json'], env, options);
}

/**
 * Prints each contender's median, and the first one's ratio to it. A contender is a function that resolves to what
 * `measure` gives, with `steps` and `seconds` (of collection alone). Resolves to the medians by name.
 */
export async function compare(title, contenders, rounds = 5) {
  const results = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, contender] of Object.entries(contenders)) results[name].push(await contender());
  }
  const medians = {};
  const rows = {};
  for (const [name, runs] of Object.entries(results)) {
    const rates = runs.map(({ steps, seconds }) => steps / seconds);
    const peakMb = Math.max(...runs.map((run) => run.peakMb));
    medians[name] = { rate: median(rates), peakMb };
    rows[name] = {
      'steps/s': Math.round(median(rates)),
      least: Math.round(Math.min(...rates)),
      most: Math.round(Math.max(...rates)),
      'with start-up': Math.round(median(runs.map(({ steps, wallSeconds }) => steps / wallSeconds))),
      'peak MB': Math.round(peakMb),
      'first / this': Number((Object.values(medians)[0].rate / median(rates)).toFixed(2)),
    };
  }
  console.log(
    `\n${title}\n${rounds} rounds on ${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}`,
  );
  console.table(rows);
  return medians;
}

/** Prints whether a target is met. A miss makes the benchmark exit with 1. */
export function target(description, met) {
  console.log(`${met ? 'met   ' : 'MISSED'} ${description}`);
  if (!met) process.exitCode = 1;
}

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

/** The ids of a process and its descendants. Linux only. */
export function processTree(pid) {
  try {
    const children = readdirSync(`/proc/${pid}/task`).flatMap((task) =>
      readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8').split(' ').filter(Boolean),
    );
    return [pid, ...children.map(Number).flatMap(processTree)];
  } catch {
    return [];
  }
}

/** 0 for a process that has ended. */
function memoryMb(pid, file, field) {
  try {
    const text = readFileSync(`/proc/${pid}/${file}`, 'utf8');
    return (Number(new RegExp(`^${field}:\\s+(\\d+)`, 'm').exec(text)?.[1] ?? 0) * 1024) / 1e6;
  } catch {
    return 0;
  }
}
