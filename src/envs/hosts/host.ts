/**
 * One host's process. It is idle, or has one call pending, until it is lost: it died, hung, broke the protocol or was
 * closed. A lost host stays lost, and answers every call with that loss.
 */
import { readFileSync } from 'node:fs';
import type { Duplex } from 'node:stream';
import type { Phase } from '../../core/cursor.js';
import { TICK_MS, ticksFor } from '../../core/ticks.js';
import { Child } from '../../processes/child.js';
import { Channel } from '../../wire/channel.js';
import { WireError, type Message } from '../../wire/message.js';
import type { EnvRequest } from '../contract.js';
import type { HostCommand } from './command.js';
import { CursorFile, type HostPosition } from './cursor-file.js';

/** How long a host has to close its environments. */
const CLOSE_GRACE_MS = 3000;
/** How long a host that is failing has to say where it is, and exit. */
const DEATH_GRACE_MS = 2000;

export class Loss {
  constructor(
    /** Completes a sentence about the host: "was killed by SIGSEGV". */
    readonly cause: string,
    /** Its stack, and the last lines that it printed. */
    readonly detail: string,
    /** Undefined when it was idle. */
    readonly phase: Phase | undefined,
    /** The slot that it was in, or -1. */
    readonly slot: number,
  ) {}
}

interface Call {
  phase: Phase;
  resolve: (answer: Message | Loss) => void;
  /** Where the host was at the last tick, and for how many ticks it has been there. */
  position?: HostPosition;
  ticks: number;
}

export class Host {
  readonly #cursor = new CursorFile();
  readonly #child: Child;
  readonly #channel: Channel | undefined;
  readonly #watchdog = setInterval(() => this.#tick(), TICK_MS);
  readonly #ended: Promise<Loss>;
  #call: Call | undefined;
  #loss: Loss | undefined;
  /** Set once the host is being ended. */
  #killer: NodeJS.Timeout | undefined;
  #verdict: { cause: string; position: HostPosition } | undefined;

  constructor(
    { file, args, env }: HostCommand,
    private readonly request: Pick<EnvRequest, 'root' | 'timeoutsMs'>,
  ) {
    this.#child = new Child(file, args, { env, cwd: request.root, extraStdio: ['pipe', this.#cursor.fd] });
    const socket = this.started ? (this.#child.process.stdio[3] as Duplex) : undefined;
    this.#channel =
      socket &&
      new Channel(socket, {
        onMessage: (message) => this.#receive(message),
        onClose: (reason) => this.#disconnected(reason, socket),
      });
    this.#ended = this.#watch();
  }

  /** False when the program could not be run at all. */
  get started(): boolean {
    return this.#child.process.pid !== undefined;
  }

  get pid(): number | undefined {
    return this.#child.process.pid;
  }

  get idle(): boolean {
    return !this.#call && !this.#loss && !this.#killer;
  }

  /** Undefined while the host can be used. */
  get loss(): Loss | undefined {
    return this.#loss;
  }

  /** Resident memory. It is 0 on a system with no /proc. */
  get memoryBytes(): number {
    try {
      const status = readFileSync(`/proc/${this.#child.process.pid}/status`, 'latin1');
      return Number(/VmRSS:\s*(\d+) kB/.exec(status)?.[1] ?? 0) * 1024;
    } catch {
      return 0;
    }
  }

  /** Sends a message that has no answer. */
  send(message: Message): void {
    this.#channel?.send(message);
  }

  /** The deadline of `phase` applies afresh to each slot that the host's cursor moves to. */
  call(message: Message, phase: Phase): Promise<Message | Loss> {
    if (this.#loss || this.#killer) return this.#ended;
    return new Promise((resolve) => {
      this.#call = { phase, resolve, ticks: 0 };
      this.send(message);
    });
  }

  /** Ends a host whose answer to a call was not the protocol's. */
  async reject(error: Error, phase: Phase): Promise<Loss> {
    const { cause, detail } = await this.#end(0, breach(error));
    return new Loss(cause, detail, phase, -1);
  }

  /** An idle host closes its environments first; a busy one is killed. Safe to call twice. */
  async close(): Promise<void> {
    const ended = this.#end(this.#call ? 0 : CLOSE_GRACE_MS, 'was closed');
    this.#channel?.end();
    await ended;
  }

  #receive(message: Message): void {
    if (this.#killer) return;
    const call = this.#call;
    if (!call) throw new WireError(`It sent a "${message.header.type}" message that nothing had asked for.`);
    this.#call = undefined;
    call.resolve(message);
  }

  #disconnected(reason: Error | undefined, socket: Duplex): void {
    // A host that is dying may break off a message, and then its exit is the better explanation.
    if (reason instanceof WireError && !socket.readableEnded) void this.#end(0, breach(reason));
    else void this.#end(DEATH_GRACE_MS);
  }

  #tick(): void {
    const call = this.#call;
    if (!call || this.#killer) return;
    const position = this.#cursor.read();
    if (position.slot !== call.position?.slot || position.starting !== call.position.starting) call.ticks = 0;
    call.position = position;
    const phase = position.starting ? 'start' : call.phase;
    const timeoutMs = this.request.timeoutsMs[phase];
    if (++call.ticks < ticksFor(timeoutMs)) return;
    void this.#end(DEATH_GRACE_MS, `timed out: its ${phase} did not return within ${timeoutMs / 1000} s`);
    // The Python host answers this by writing its stack.
    this.#child.process.kill('SIGTERM');
  }

  /** Kills the host unless it exits within `graceMs`. The first call stands. With no `cause`, its exit is the cause. */
  #end(graceMs: number, cause?: string): Promise<Loss> {
    if (this.#loss || this.#killer) return this.#ended;
    const position = this.#cursor.read();
    if (cause) this.#verdict = { cause, position };
    this.#killer = setTimeout(() => {
      const { exitCode, signalCode } = this.#child.process;
      if (exitCode === null && signalCode === null) this.#verdict ??= { cause: 'closed its socket', position };
      void this.#child.kill();
    }, graceMs);
    return this.#ended;
  }

  async #watch(): Promise<Loss> {
    const exit = await this.#child.exited;
    clearInterval(this.#watchdog);
    clearTimeout(this.#killer);
    const { cause, position } = this.#verdict ?? { cause: exit.cause, position: this.#cursor.read() };
    const detail = [exit.tail, this.#cursor.stack()].filter(Boolean).join('\n');
    const phase = this.#call && (position.starting ? 'start' : this.#call.phase);
    const loss = (this.#loss = new Loss(cause, detail, phase, position.slot));
    this.#cursor.close();
    this.#channel?.close();
    this.#call?.resolve(loss);
    return loss;
  }
}

function breach({ message }: Error): string {
  return `broke the host protocol (${message.replace(/\.$/, '')})`;
}
