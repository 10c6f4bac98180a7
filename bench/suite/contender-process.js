/**
 * A process that collects on request: a peer, or the ceiling. peers/harness.py describes what it is sent.
 *
 * It starts once and is timed in every round. In between, it and its descendants are frozen, as many of them poll.
 */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { processTree, scratch } from '../measure.js';

const PATIENCE_SECONDS = 90;
const CLOSING_MS = 2000;
const running = new Set();
process.on('exit', () => running.forEach((each) => each.signal('SIGKILL')));

class ContenderProcess {
  #output = '';

  constructor(command, args, env) {
    const options = { cwd: scratch, env: { ...process.env, ...env }, stdio: ['pipe', 'pipe', 'pipe', 'pipe'] };
    this.child = spawn(command, args, { ...options, detached: true });
    running.add(this);
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream.on('data', (text) => (this.#output = (this.#output + text).slice(-4000)));
    }
    // A write fails only when the process has ended, which `reply` reports.
    this.child.stdin.on('error', () => undefined);
    this.replies = createInterface(this.child.stdio[3])[Symbol.asyncIterator]();
    this.exited = once(this.child, 'exit');
    // Its descendants hold its pipes, so this waits for them too.
    this.closed = once(this.child, 'close');
  }

  async reply(seconds = 0) {
    const limit = seconds + PATIENCE_SECONDS;
    const silence = sleep(limit * 1000, { fault: `It gave no answer in ${limit} s.` }, { ref: false });
    const { value, fault = 'It ended.' } = await Promise.race([
      this.replies.next(),
      this.exited.then(() => ({})),
      silence,
    ]);
    if (value) return JSON.parse(value);
    // Lets its last words arrive.
    await sleep(200);
    throw new Error(`${fault}\n${this.#output.trim()}`);
  }

  async rate(seconds) {
    this.child.stdin.write(`${seconds}\n`);
    const result = await this.reply(seconds);
    return result.steps / result.seconds;
  }

  /** The group holds descendants whose parent has died, and the tree those that have left the group. */
  signal(name) {
    const { pid, exitCode, signalCode } = this.child;
    for (const id of [...((exitCode ?? signalCode) === null ? processTree(pid) : []), -pid]) {
      try {
        process.kill(id, name);
      } catch (error) {
        if (error.code !== 'ESRCH') throw error;
      }
    }
  }

  /** Python's resource tracker outlives SIGTERM, and needs a moment to remove the semaphores that are left. */
  async close() {
    if (!running.has(this)) return;
    this.signal('SIGTERM');
    this.signal('SIGCONT');
    await Promise.race([this.closed, sleep(CLOSING_MS, undefined, { ref: false })]);
    this.signal('SIGKILL');
    running.delete(this);
    await this.exited;
  }
}

/** Starts `copies` of a command, which then collect at the same time. Their rates are added. */
export async function startCopies(copies, command, args, env = {}) {
  const all = Array.from({ length: copies }, () => new ContenderProcess(command, args, env));
  const close = () => Promise.all(all.map((each) => each.close()));
  const signal = (name) => all.forEach((each) => each.signal(name));
  try {
    await Promise.all(all.map((each) => each.reply()));
  } catch (error) {
    await close();
    throw error;
  }
  signal('SIGSTOP');
  return {
    close,
    async measure({ windowSeconds }) {
      signal('SIGCONT');
      const rates = await Promise.all(all.map((each) => each.rate(windowSeconds)));
      signal('SIGSTOP');
      return { value: rates.reduce((sum, rate) => sum + rate) };
    },
  };
}
