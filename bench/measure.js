/** Runs contenders in turn, several rounds over, so that each meets the same machine. */
import { execFileSync, spawn } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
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

/** Runs a command whose last line of output is JSON. Adds its wall time, and the peak memory of its process tree. */
export async function measure(command, args, env = {}) {
  const startMs = performance.now();
  // Some libraries, such as MuJoCo, write a log where they are started.
  const child = spawn(command, args, { cwd: scratch, env: { ...process.env, ...env } });
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) child[name].on('data', (text) => (output[name] += text));
  let peakMb = 0;
  // Shared pages are counted in each process.
  const totalMb = () => processTree(child.pid).reduce((sum, pid) => sum + residentMb(pid), 0);
  const timer = setInterval(() => (peakMb = Math.max(peakMb, totalMb())), 200);
  const code = await new Promise((resolve) => child.on('close', resolve));
  clearInterval(timer);
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} exited with ${code}:\n${output.stderr}`);
  const result = JSON.parse(output.stdout.trim().split('\n').at(-1));
  return { ...result, wallSeconds: (performance.now() - startMs) / 1000, peakMb };
}

/** `stepwell run`, or another verb, with default settings but for `args`. */
export function stepwell(args, { env, verb = ['run'] } = {}) {
  const out = join(mkdtempSync(join(scratch, 'run-')), 'out');
  return measure(process.execPath, [CLI, ...verb, ...args.map(String), '--out', out, '--json'], env);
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
function residentMb(pid) {
  try {
    return (Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0) * 1024) / 1e6;
  } catch {
    return 0;
  }
}
