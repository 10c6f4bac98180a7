import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, until } from '../support/cli.js';

export const STEPWELL = [process.execPath, join(ROOT, 'dist/cli/main.js')];
const RESTART_MS = 100;
const LOG_CHARACTERS = 200_000;

// An interrupted test must not leave services, frozen processes or namespaces behind, so it runs its exit handlers.
const live = new Set();
process.on('exit', () => live.forEach((child) => signalAll(processTree(child.pid), 'SIGKILL')));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

/** A process and its descendants, parents first. */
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

/** A long-lived command. With `restart` it is started again whenever it ends, as under a restart policy. */
export class Service {
  /** The end of what it has printed, over all its starts. */
  log = '';
  /** The exit codes with which it ended by itself. */
  exitCodes = [];
  #stopped = false;

  /** `beforeStart` is called before each start. */
  constructor(name, command, { env = {}, cwd, restart = false, beforeStart } = {}) {
    Object.assign(this, { name, command, env, cwd, restart, beforeStart });
    this.#start();
  }

  /** Resolves when it has printed `text` since it was last started. */
  printed(text) {
    return until(() => {
      if (!this.restart && this.exitCodes.length > 0) throw new Error(`${this.name} has ended:\n${this.log}`);
      return this.running && this.log.slice(this.log.lastIndexOf('\n-- start\n') + 1).includes(text);
    }, `${this.name} to print "${text}"`);
  }

  get running() {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  /** Kills the first process alone, so that the others have to notice. */
  kill() {
    this.child.kill('SIGKILL');
    return this.exited;
  }

  /** Stops all its processes, as pausing a machine does. Returns the function that lets them go on. */
  freeze() {
    const pids = processTree(this.child.pid);
    signalAll(pids, 'SIGSTOP');
    return () => signalAll(pids, 'SIGCONT');
  }

  /** Fails if a descendant outlives it. */
  async stop() {
    this.#stopped = true;
    const pids = this.running ? processTree(this.child.pid) : [];
    await this.kill();
    await until(() => !pids.some(isAlive), `the processes of ${this.name} to end`, 20_000);
  }

  #start() {
    if (this.#stopped) return;
    this.beforeStart?.();
    const [program, ...args] = this.command;
    const env = { ...process.env, ...this.env };
    this.child = spawn(program, args, { env, cwd: this.cwd, stdio: ['ignore', 'pipe', 'pipe'] });
    live.add(this.child);
    this.log += '\n-- start\n';
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => (this.log = (this.log + text).slice(-LOG_CHARACTERS)));
    }
    this.exited = once(this.child, 'close').then(([code]) => {
      live.delete(this.child);
      if (code !== null) this.exitCodes.push(code);
      if (this.restart) setTimeout(() => this.#start(), RESTART_MS);
      return code;
    });
  }
}

function isAlive(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

function signalAll(pids, signal) {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
  }
}
