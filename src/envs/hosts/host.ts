/**
 * One host's process. It is idle, or has one call pending, until it is lost: it died, hung, broke the protocol or was
 * closed. A lost host stays lost, and answers every call with that loss.
 */
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Phase } from '../../core/cursor.js';
import { TICK_MS, ticksFor } from '../../core/ticks.js';
import { createMessage, parseMessage, WireError, type Header, type Message } from '../../wire/message.js';
import type { EnvRequest } from '../contract.js';
import type { HostCommand } from './command.js';
import { CursorFile, type HostPosition } from './cursor-file.js';
import { ForkedProcess, type ForkSource } from './forked-process.js';
import { Inbox } from './inbox.js';
import { spawnHost, type HostProcess } from './process.js';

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
    /** Whether it was ended from outside, or by a fault of Stepwell's. */
    readonly setback = false,
  ) {}
}

/** Memory that starts with a host's answer, and is written over by the next one. */
export type Answer = Buffer<ArrayBuffer>;

export class Host {
  readonly #cursor: CursorFile;
  readonly #inbox = new Inbox(
    (answer) => this.#receive(answer),
    (error) => void this.#end(0, breach(error)),
  );
  readonly #watchdog = setInterval(() => this.#tick(), TICK_MS);
  readonly #ended: Promise<Loss>;
  #process!: HostProcess;
  /** What was sent before there was a process. */
  #unsent: Uint8Array[] | undefined = [];
  /** Set while a call is pending. */
  #onAnswer: ((answer: Answer | Loss) => void) | undefined;
  #phase: Phase = 'start';
  /** Where the host was at the pending call's last tick, and for how many ticks it has been there. */
  #position: HostPosition | undefined;
  #ticks = 0;
  #loss: Loss | undefined;
  /** Set once the host is being ended. */
  #killer: NodeJS.Timeout | undefined;
  #verdict: { cause: string; position: HostPosition } | undefined;

  constructor(
    command: HostCommand,
    private readonly request: Pick<EnvRequest, 'root' | 'timeoutsMs' | 'forkServer' | 'render'>,
    { first = false } = {},
  ) {
    // What renders may need to know so before it is imported.
    const address = command.kind === 'python' && !request.render ? request.forkServer : undefined;
    const forks = address !== undefined && existsSync(address);
    this.#cursor = new CursorFile(forks ? join(dirname(address), `h${randomUUID().slice(-12)}`) : undefined);
    this.#ended = this.#run(command, forks ? { address, first } : undefined);
  }

  /** Undefined until there is a process, and when the program could not be run at all. */
  get pid(): number | undefined {
    return this.#process.pid;
  }

  /** False when the program could not be run at all. */
  get started(): boolean {
    return this.pid !== undefined || this.#process instanceof ForkedProcess;
  }

  get idle(): boolean {
    return !this.#onAnswer && !this.#loss && !this.#killer;
  }

  /** Undefined while the host can be used. */
  get loss(): Loss | undefined {
    return this.#loss;
  }

  /** Resident memory. It is 0 on a system with no /proc. */
  get memoryBytes(): number {
    try {
      const status = readFileSync(`/proc/${this.pid}/status`, 'latin1');
      return Number(/VmRSS:\s*(\d+) kB/.exec(status)?.[1] ?? 0) * 1024;
    } catch {
      return 0;
    }
  }

  /** Sends a message that has no answer. */
  send(bytes: Uint8Array): void {
    if (this.#unsent) this.#unsent.push(bytes);
    else this.#process.socket?.write(bytes);
  }

  /** The deadline of `phase` applies afresh to each slot that the host's cursor moves to. */
  call(bytes: Uint8Array, phase: Phase, onAnswer: (answer: Answer | Loss) => void): void {
    if (this.#loss || this.#killer) return void this.#ended.then(onAnswer);
    this.#onAnswer = onAnswer;
    this.#phase = phase;
    this.#ticks = 0;
    this.send(bytes);
  }

  /** A call that is rare enough for its answer to be copied and parsed. */
  async ask<H extends Header>(header: H, phase: Phase): Promise<Message | Loss> {
    const answer = await new Promise<ArrayBuffer | Loss>((resolve) =>
      this.call(createMessage(header).bytes, phase, (given) =>
        resolve(given instanceof Loss ? given : given.buffer.slice(0, given.readUInt32LE(0))),
      ),
    );
    try {
      return answer instanceof Loss ? answer : parseMessage(answer);
    } catch (error) {
      return this.reject(error as Error, phase);
    }
  }

  /** Ends a host whose answer to a call was not the protocol's. */
  async reject(error: Error, phase: Phase): Promise<Loss> {
    const { cause, detail } = await this.#end(0, breach(error));
    return new Loss(cause, detail, phase, -1);
  }

  /** An idle host closes its environments first; a busy one is killed. Safe to call twice. */
  async close(): Promise<void> {
    const ended = this.#end(this.#onAnswer ? 0 : CLOSE_GRACE_MS, 'was closed');
    this.#process.socket?.end();
    await ended;
  }

  #receive(answer: Answer): void {
    if (this.#killer) return;
    const onAnswer = this.#onAnswer;
    if (!onAnswer) throw new WireError('It sent a message that nothing had asked for.');
    this.#onAnswer = undefined;
    onAnswer(answer);
  }

  #tick(): void {
    if (!this.#onAnswer || this.#killer) return;
    const position = this.#cursor.read();
    if (position.slot !== this.#position?.slot || position.starting !== this.#position.starting) this.#ticks = 0;
    this.#position = position;
    const phase = position.starting ? 'start' : this.#phase;
    const timeoutMs = this.request.timeoutsMs[phase];
    if (++this.#ticks < ticksFor(timeoutMs)) return;
    void this.#end(DEATH_GRACE_MS, `timed out: its ${phase} did not return within ${timeoutMs / 1000} s`);
    // The Python host answers this by writing its stack.
    this.#process.signal('SIGTERM');
  }

  /** Kills the host unless it exits within `graceMs`. The first call stands. With no `cause`, its exit is the cause. */
  #end(graceMs: number, cause?: string): Promise<Loss> {
    if (this.#loss || this.#killer) return this.#ended;
    const position = this.#cursor.read();
    if (cause) this.#verdict = { cause, position };
    this.#killer = setTimeout(() => {
      if (this.#process.running) this.#verdict ??= { cause: 'closed its socket', position };
      this.#process.signal('SIGKILL');
    }, graceMs);
    return this.#ended;
  }

  async #run(command: HostCommand, forkServer: ForkSource | undefined): Promise<Loss> {
    let afresh = true;
    if (forkServer) {
      const fork = (this.#process = new ForkedProcess(forkServer, command, this.#cursor, this.#inbox.onread));
      afresh = !(await fork.forked) && !this.#killer;
    }
    if (afresh) this.#process = spawnHost(command, this.request.root, this.#cursor);
    this.#listen();

    const exit = await this.#process.exited;
    clearInterval(this.#watchdog);
    clearTimeout(this.#killer);
    const { cause, position } = this.#verdict ?? { cause: exit.cause, position: this.#cursor.read() };
    const detail = [exit.tail, this.#cursor.stack()].filter(Boolean).join('\n');
    const phase = this.#onAnswer && (position.starting ? 'start' : this.#phase);
    const loss = (this.#loss = new Loss(cause, detail, phase, position.slot, !this.#verdict && exit.setback));
    this.#cursor.close();
    this.#onAnswer?.(loss);
    return loss;
  }

  #listen(): void {
    // A host that is dying may break off a message, and its exit is the better explanation.
    const disconnected = (): void => void this.#end(DEATH_GRACE_MS);
    this.#process.socket
      ?.on('data', (chunk: Buffer) => this.#inbox.push(chunk))
      .on('error', disconnected)
      .on('end', disconnected);
    const unsent = this.#unsent!;
    this.#unsent = undefined;
    for (const bytes of unsent) this.send(bytes);
  }
}

function breach({ message }: Error): string {
  return `broke the host protocol (${message.replace(/\.$/, '')})`;
}
