import { spawn, type ChildProcess, type IOType } from 'node:child_process';
import type { Stream } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import bundles from '../core/bundles.cjs';
import { DRAIN_MS, LastOutput } from './last-output.js';
import { startReaper } from './reaper.js';

export interface ChildOptions {
  /** Added to this process's environment. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** Descriptors 3 and up. */
  extraStdio?: (IOType | 'ipc' | Stream | number)[];
  /** Gets what the child prints. By default it goes to standard error: standard output is for results only. */
  onOutput?: (text: string) => void;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
  /** Completes a sentence about the child: "was killed by SIGSEGV". */
  cause: string;
  /** The last lines that it printed. */
  tail: string;
}

/**
 * A child process that leaves no orphans. It leads a process group of its own, so a terminal's Ctrl-C reaches only its
 * owner, and the whole group is killed when the child exits or when the thread or process that owns it ends.
 */
export class Child {
  readonly process: ChildProcess;
  /** Never rejects: a program that cannot be started has an exit whose cause says so. */
  readonly exited: Promise<Exit>;
  readonly #output = new LastOutput();

  constructor(command: string, args: readonly string[], options: ChildOptions = {}) {
    const { env, cwd, extraStdio = [], onOutput = (text: string) => void process.stderr.write(text) } = options;
    this.process = spawn(command, args, {
      cwd,
      env: { ...process.env, ...env },
      stdio: ['ignore', 'pipe', 'pipe', ...extraStdio],
      serialization: 'advanced',
      detached: true,
    });
    for (const stream of [this.process.stdout, this.process.stderr]) {
      stream?.setEncoding('utf8').on('data', (text: string) => {
        this.#output.add(text);
        onOutput(text);
      });
    }
    this.exited = this.#watch();
  }

  /** The last lines that the child has printed. */
  get tail(): string {
    return this.#output.lines;
  }

  /** Ends the child and all that it started. Safe to call twice. */
  kill(): Promise<Exit> {
    this.process.kill('SIGKILL');
    return this.exited;
  }

  async #watch(): Promise<Exit> {
    const child = this.process;
    const failure = new Promise<Error>((resolve) => child.on('error', resolve));
    if (child.pid === undefined) {
      return { code: null, signal: null, cause: `could not be started (${(await failure).message})`, tail: '' };
    }
    const closed = new Promise((resolve) => child.once('close', resolve));
    const reap = startReaper('kill -s KILL -- "-$1"', `${child.pid}`);
    await new Promise((resolve) => child.once('exit', resolve));
    await reap();
    const drained = new AbortController();
    await Promise.race([closed, sleep(DRAIN_MS, undefined, { signal: drained.signal })]);
    drained.abort();
    for (const stream of child.stdio) stream?.destroy();
    const { exitCode: code, signalCode: signal } = child;
    return { code, signal, cause: signal ? `was killed by ${signal}` : `exited with code ${code}`, tail: this.tail };
  }
}

/** Runs one of Stepwell's own bundles as a child, with an IPC channel. */
export function forkBundle(
  name: 'pool' | 'inference',
  { nodeFlags = [], ...options }: Pick<ChildOptions, 'env' | 'onOutput'> & { nodeFlags?: readonly string[] },
): Child {
  return new Child(process.execPath, [...nodeFlags, bundles.entryOf(name)], { ...options, extraStdio: ['ipc'] });
}
