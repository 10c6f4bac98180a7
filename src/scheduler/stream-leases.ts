/**
 * The leases of one training stream, each a fixed range of its environments. A lease is
 *
 *   vacant ──queued──▶ offered ──its thread says hello──▶ held
 *      ▲──────────────────┴── the connection or the worker is lost, and with it the pieces not yet delivered
 */
import type { Duplex } from 'node:stream';
import type { LeaseTask, TaskBody } from '../api/schemas.js';
import type { FromLease, ToLease } from '../api/stream-protocol.js';
import { Channel } from '../wire/channel.js';
import { createMessage, type Message } from '../wire/message.js';
import type { Planner } from './shards.js';

export interface LeaseEvents {
  onMessage(lease: HeldLease, message: Message<FromLease>): void;
  /** Unless it had `begun`, no episode was lost with it. */
  onLost(task: LeaseTask, begun: boolean): void;
}

/** A thread's connection. */
export class HeldLease {
  readonly #channel: Channel<FromLease>;
  /** Those who wait for answers, in order. */
  readonly #asked: ((answer: FromLease | undefined) => void)[] = [];
  /** Whether it has been told which version to begin with. */
  begun = false;

  constructor(
    readonly task: LeaseTask,
    socket: Duplex,
    onMessage: LeaseEvents['onMessage'],
    onClose: () => void,
  ) {
    this.#channel = new Channel<FromLease>(socket, {
      onMessage: (message) => {
        const { header } = message;
        if (header.type === 'prepared' || header.type === 'switched') this.#asked.shift()?.(header);
        else onMessage(this, message);
      },
      onClose: () => {
        onClose();
        for (const answer of this.#asked.splice(0)) answer(undefined);
      },
    });
  }

  get closed(): boolean {
    return this.#channel.closed;
  }

  tell(header: ToLease): void {
    this.#channel.send(createMessage(header));
  }

  /** Resolves to nothing if the lease is lost first. */
  ask(header: ToLease): Promise<FromLease | undefined> {
    if (this.closed) return Promise.resolve(undefined);
    this.tell(header);
    return new Promise((resolve) => this.#asked.push(resolve));
  }

  close(): void {
    this.#channel.close();
  }
}

export class StreamLeases implements Planner {
  /** A stream never runs out of work. */
  readonly remaining = Infinity;
  readonly #held = new Map<number, HeldLease>();
  #vacant: LeaseTask[] | undefined;

  /** `smallest` is the fewest environments that are worth a thread. */
  constructor(
    private readonly envs: number,
    private readonly smallest: number,
    private readonly events: LeaseEvents,
  ) {}

  /** Those that are stepping, or about to. */
  get begun(): HeldLease[] {
    return [...this.#held.values()].filter(({ begun }) => begun);
  }

  /** The environments are divided once, among the threads that there are when the stream starts. */
  next(threads: number): LeaseTask | undefined {
    const leases = Math.min(threads, Math.ceil(this.envs / this.smallest));
    this.#vacant ??= Array.from({ length: leases }, (_, index) => {
      const [firstEnv, end] = [index, index + 1].map((at) => Math.floor((at * this.envs) / leases)) as [number, number];
      return { kind: 'lease', index, leases, firstEnv, envs: end - firstEnv };
    });
    return this.#vacant.shift();
  }

  /** `revoke` makes the scheduler take the task back, which it does through `giveBack`. */
  attach(task: LeaseTask, socket: Duplex, revoke: () => void): void {
    this.#held.set(
      task.index,
      new HeldLease(task, socket, (lease, message) => this.events.onMessage(lease, message), revoke),
    );
  }

  giveBack(task: TaskBody): void {
    if (task.kind !== 'lease') return;
    const held = this.#held.get(task.index);
    this.#held.delete(task.index);
    this.#vacant!.push(task);
    held?.close();
    this.events.onLost(task, held?.begun ?? false);
  }

  close(): void {
    for (const held of this.#held.values()) held.close();
  }
}
