/** Runs the real command, and fails a test that leaves a process behind. */
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CARTPOLE_POLICY = join(ROOT, 'examples/cartpole.onnx');

const scratch = mkdtempSync(join(tmpdir(), 'stepwell-test-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

/** A new folder that holds `files`, given as contents by path. */
export function folder(files = {}) {
  const dir = mkdtempSync(join(scratch, 'case-'));
  for (const [path, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), contents);
  }
  return dir;
}

/** Resolves to the first truthy value of `check`. */
export async function until(check, what, timeoutMs = 60_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(25)) {
    const value = await check();
    if (value) return value;
  }
  assert.fail(`Timed out waiting for ${what}.`);
}

/** `args` is a list, or a string of words. `done` resolves when the command has ended, and all that it started. */
export function start(args, { cwd = folder(), env = {}, bin = join(ROOT, 'dist/cli/main.js') } = {}) {
  // Every descendant inherits the folder in its environment, which is how they are found.
  const home = join(scratch, randomUUID());
  const child = spawn(process.execPath, [bin, ...(Array.isArray(args) ? args : args.split(' '))], {
    cwd,
    env: { ...process.env, STEPWELL_HOME: home, STEPWELL_TEST_MARK: home, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const command = { child, cwd, stdout: '', stderr: '', descendants: () => processesMarked(home) };
  child.stdout.setEncoding('utf8').on('data', (text) => (command.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (command.stderr += text));
  command.done = new Promise((resolve) => child.on('close', resolve)).then(async (code) => {
    await until(() => command.descendants().length === 0, 'the processes of a command to end', 30_000);
    return Object.assign(command, { code });
  });
  return command;
}

export function stepwell(args, options) {
  return start(args, options).done;
}

/** Runs a job into a new run folder, checks its exit code, and gives its summary, episodes and folder. */
export async function runJob(args, { code = 0, verb = ['run'], out = join(folder(), 'run'), ...options } = {}) {
  const words = Array.isArray(args) ? args : args.split(' ');
  const result = await stepwell([...verb, ...words, '--out', out, '--json'], options);
  assert.equal(result.code, code, result.stderr);
  const { stdout: lines } = await stepwell(['episodes', out]);
  return { ...result, summary: JSON.parse(result.stdout), lines, episodes: jsonLines(lines), out };
}

export function jsonLines(text) {
  return text.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));
}

/** Bad input: exit code 2, nothing on standard output, and a message with no stack trace. */
export function assertRefused({ code, stdout, stderr }, pattern) {
  assert.equal(code, 2, stderr);
  assert.equal(stdout, '');
  assert.match(stderr, pattern);
  assert.doesNotMatch(stderr, /^\s+at .*(dist|node:)/m);
}

function processesMarked(mark) {
  return readdirSync('/proc').flatMap((pid) => {
    try {
      if (!/^\d+$/.test(pid) || !readFileSync(`/proc/${pid}/environ`, 'latin1').includes(mark)) return [];
      return [{ pid: Number(pid), command: readFileSync(`/proc/${pid}/cmdline`, 'utf8') }];
    } catch {
      return [];
    }
  });
}
