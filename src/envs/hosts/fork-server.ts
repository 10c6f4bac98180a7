/**
 * One Python process that imports an environment's code and forks hosts. It is importing, then serving, and then
 * retired: it takes no more requests, and is ended when the last of its hosts has.
 */
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { isSetbackExit } from '../../core/setbacks.js';
import { Child } from '../../processes/child.js';
import type { HostCommand } from './command.js';
import { CursorFile } from './cursor-file.js';
import { hear, tell, type FromServer, type FromThread, type ToThread } from './fork-messages.js';
import { signalIfAlive } from './process.js';

/** How long an import that is interrupted has to write its stack. */
const STACK_GRACE_MS = 1000;

/** A thread's wish for a host. */
export interface Order {
  thread: Socket;
  request: Extract<FromThread, { type: 'fork' }>;
  overdue?: boolean;
  /** Set once a server has been found stale for it. */
  repeated?: boolean;
}

export class ForkServer {
  /** Resolves when the process has ended. */
  readonly ended: Promise<void>;
  imported = false;
  retired = false;
  /** Set when the import did something that its forks could not share. */
  unsafe = false;
  readonly #cursor = new CursorFile();
  readonly #child: Child;
  readonly #orders: Order[] = [];
  readonly #hosts = new Map<number, Socket>();

  /** `reorder` is given the orders that the server could not fill because its code has changed. */
  constructor(
    { file, args, env }: HostCommand,
    root: string,
    onOutput: ((text: string) => void) | undefined,
    private readonly reorder: (order: Order) => void,
  ) {
    const extraStdio = ['pipe' as const, this.#cursor.fd];
    this.#child = new Child(file, [...args, '--fork-server'], { env, cwd: root, extraStdio, onOutput });
    if (this.#socket) hear<FromServer>(this.#socket, (message) => this.#receive(message));
    this.ended = this.#watch();
  }

  take(order: Order): void {
    if (this.#orders.push(order) === 1) this.#askNext();
  }

  /** Has an import that hangs write its stack and end. */
  interrupt(): void {
    if (this.imported) return;
    this.retired = true;
    this.#child.process.kill('SIGTERM');
    setTimeout(() => void this.#child.kill(), STACK_GRACE_MS).unref();
  }

  /** Hosts that were forked go on. */
  kill(): Promise<void> {
    this.retired = true;
    void this.#child.kill();
    return this.ended;
  }

  get #socket(): Duplex | undefined {
    return this.#child.process.pid === undefined ? undefined : (this.#child.process.stdio[3] as Duplex);
  }

  /** One at a time, since the server may turn into the host that it is asked for. */
  #askNext(): void {
    if (this.#orders[0] && this.#socket) tell(this.#socket, this.#orders[0].request);
  }

  #receive(message: FromServer): void {
    switch (message.type) {
      case 'imported':
        this.imported = true;
        break;
      case 'forked':
        this.#hand(message.pid);
        this.#askNext();
        break;
      case 'became':
        this.unsafe = this.retired = true;
        this.#hand(this.#child.process.pid!);
        for (const { thread } of this.#orders.splice(0)) thread.destroy();
        break;
      case 'stale':
        this.retired = true;
        for (const order of this.#orders.splice(0)) this.reorder(order);
        break;
      case 'exited': {
        const { pid, code, signal } = message;
        this.#report(pid, signal ? `was killed by ${signal}` : `exited with code ${code}`, isSetbackExit(message));
      }
    }
    if (this.retired && this.#hosts.size === 0) void this.kill();
  }

  #hand(pid: number): void {
    const { thread } = this.#orders.shift()!;
    this.#hosts.set(pid, thread);
    tell<ToThread>(thread, { type: 'forked', pid });
    const abandon = (): void => void (this.#hosts.has(pid) && signalIfAlive(pid, 'SIGKILL'));
    if (thread.destroyed) abandon();
    else thread.once('close', abandon);
  }

  #report(pid: number, cause: string, setback: boolean): void {
    const thread = this.#hosts.get(pid);
    this.#hosts.delete(pid);
    if (thread) tell<ToThread>(thread, { type: 'exited', cause, setback });
    thread?.end();
  }

  async #watch(): Promise<void> {
    this.#child.process.once('exit', () => (this.retired = true));
    const exit = await this.#child.exited;
    const { cause, tail } = exit;
    this.retired = true;
    const detail = [tail, this.#cursor.stack()].filter(Boolean).join('\n');
    this.#cursor.close();
    if (this.unsafe) this.#report(this.#child.process.pid!, cause, isSetbackExit(exit));
    const threads = [...this.#hosts.values()];
    this.#hosts.clear();
    for (const { thread, overdue } of this.#orders.splice(0)) {
      if (overdue) tell<ToThread>(thread, { type: 'exited', cause, detail });
      threads.push(thread);
    }
    for (const thread of threads) thread.end();
  }
}
