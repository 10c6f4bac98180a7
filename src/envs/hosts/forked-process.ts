/**
 * A host that a fork server makes. Node cannot be handed a descriptor, so the host listens at a path, and this thread
 * connects three times: for its lifeline, its output and its messages. When the lifeline closes, however this thread or
 * process ends, the kernel kills the host's process group.
 */
import { rmSync } from 'node:fs';
import { connect, type OnReadOpts, type Socket } from 'node:net';
import { DRAIN_MS, LastOutput } from '../../processes/last-output.js';
import type { HostCommand } from './command.js';
import type { CursorFile } from './cursor-file.js';
import { hear, tell, type FromThread, type ToThread } from './fork-messages.js';
import { signalIfAlive, type HostProcess } from './process.js';

export interface ForkSource {
  address: string;
  first: boolean;
}

type Exited = Extract<ToThread, { type: 'exited' }>;

export class ForkedProcess implements HostProcess {
  pid: number | undefined;
  socket: Socket | undefined;
  running = true;
  /** False when there will be no host, and one is to be started afresh. */
  readonly forked: Promise<boolean>;
  readonly exited: HostProcess['exited'];
  readonly #owner: Socket;
  readonly #path: string;
  #lifeline: Socket | undefined;
  #output: Socket | undefined;
  readonly #printed = new LastOutput();
  #exit: Exited | undefined;

  /** `cursor` must have a path, beside which the host listens. */
  constructor({ address, first }: ForkSource, { args }: HostCommand, cursor: CursorFile, onread: OnReadOpts) {
    this.#path = `${cursor.path!}s`;
    this.#owner = connect(address);
    tell<FromThread>(this.#owner, { type: 'fork', args, socket: this.#path, cursor: cursor.path!, first });
    this.forked = new Promise((resolve) => {
      this.#owner.once('close', () => resolve(false));
      hear<ToThread>(this.#owner, (message) => {
        if (message.type === 'exited') this.#exit = message;
        else if (!this.#owner.destroyed) this.#attach(message.pid, onread);
        resolve(this.pid !== undefined);
      });
    });
    this.exited = this.#watch();
  }

  signal(name: 'SIGTERM' | 'SIGKILL'): void {
    if (!this.running) return;
    if (this.pid !== undefined) signalIfAlive(this.pid, name);
    else if (name === 'SIGTERM') tell<FromThread>(this.#owner, { type: 'overdue' });
    else this.#owner.destroy();
  }

  #attach(pid: number, onread: OnReadOpts): void {
    const path = this.#path;
    const ignore = (): void => undefined;
    this.pid = pid;
    // A connection to a Unix socket is made at once, so the host accepts these in this order.
    this.#lifeline = connect(path).on('error', ignore).resume();
    this.#output = connect(path).on('error', ignore);
    this.socket = connect({ path, onread }).on('error', ignore);
    this.#output.setEncoding('utf8').on('data', (text: string) => {
      this.#printed.add(text);
      process.stderr.write(text);
    });
  }

  async #watch(): HostProcess['exited'] {
    await closed(this.#owner);
    if (!this.#exit && this.pid !== undefined) {
      // The server has died, and its work of seeing the host's end and ending its group falls to this thread.
      await closed(this.#lifeline);
      signalIfAlive(-this.pid, 'SIGKILL');
    }
    this.running = false;
    const timer = setTimeout(() => this.#output?.destroy(), DRAIN_MS);
    await closed(this.#output);
    clearTimeout(timer);
    this.#lifeline?.destroy();
    this.socket?.destroy();
    if (this.pid !== undefined) rmSync(this.#path, { force: true });
    return {
      cause: this.#exit?.cause ?? 'ended, and how is not known because its fork server had died',
      setback: !this.#exit || this.#exit.setback === true,
      tail: this.#exit?.detail ?? this.#printed.lines,
    };
  }
}

async function closed(socket: Socket | undefined): Promise<void> {
  if (socket && !socket.closed) await new Promise((resolve) => socket.once('close', resolve));
}
