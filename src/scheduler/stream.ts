/** One training stream: hands its learner whole fragments, and its leases new versions. See api/stream-protocol.ts. */
import { EventEmitter, once } from 'node:events';
import type { LeaseTask, ProbeReport } from '../api/schemas.js';
import type { FromLease, Incident, ToLearner } from '../api/stream-protocol.js';
import { errorFromData, StepwellError } from '../core/errors.js';
import type { StreamSettings } from '../core/job.js';
import type { Weights } from '../policy/weights.js';
import { createMessage, type Message } from '../wire/message.js';
import { joinPieces, type Piece } from './join-pieces.js';
import { StreamLeases, type HeldLease } from './stream-leases.js';
import { Versions } from './versions.js';

/** A lease that is lost this often with no fragment in between is not going to deliver. */
const MAX_LOSSES = 5;

export interface StreamEvents {
  send(message: Pick<Message, 'bytes'>): void;
  /** A fragment is about to be sent. Gives the `traceparent` of its trace. */
  onFragment(round: number): string;
  fail(error: Error): void;
}

export class Stream {
  leases: StreamLeases | undefined;
  readonly versions = new Versions(
    (hash) => hash === this.current!.hash,
    (hash) => this.leases?.begun.forEach((lease) => lease.tell({ type: 'retire', hash })),
  );
  #version = 0;
  #notes: string[] = [];
  #opened = false;
  /** The next round to deliver, and how many the learner has asked for. */
  #round = 0;
  #asked = 0;
  #pieces: Piece[] = [];
  #lost: Incident[] = [];
  /** By lease. */
  readonly #blocks = new Map<number, number>();
  readonly #losses = new Map<number, number>();
  readonly #changes = new EventEmitter();
  readonly #closed = new AbortController();
  #lastCause = '';

  constructor(
    private readonly id: string,
    private readonly settings: StreamSettings,
    /** The random policy has none. */
    public current: Weights | undefined,
    private readonly events: StreamEvents,
  ) {}

  /** The job has been probed. */
  plan({ smallestShard, notes }: ProbeReport): StreamLeases {
    this.#notes = notes;
    return (this.leases = new StreamLeases(this.settings.envs, smallestShard, {
      onMessage: (lease, message) => this.#receive(lease, message),
      onLost: (task, begun) => this.#lose(task, begun),
    }));
  }

  /** The learner asks for one more fragment. */
  next(): void {
    this.#asked++;
    for (const lease of this.leases?.begun ?? []) lease.tell({ type: 'grant', granted: this.#granted });
    this.#deliver();
  }

  /** Resolves to the new version's number once every lease acts on it and on nothing older. */
  async publish(weights: Weights): Promise<number> {
    while (!(await this.versions.inTurn(() => this.#swap(weights)))) {
      if (!this.leases?.begun.length) await once(this.#changes, 'begun', { signal: this.#closed.signal });
    }
    return this.#version;
  }

  /** A worker says why it gave up a lease. The connection's end usually comes first. */
  explainLoss(cause: string): void {
    this.#lastCause = cause;
    const last = this.#lost.at(-1);
    if (last) last.message = cause;
  }

  close(): void {
    this.#closed.abort();
    this.leases?.close();
  }

  get #granted(): number {
    return this.#asked === 0 ? -1 : this.#asked - 1 + this.settings.maxLag;
  }

  #swap(weights: Weights): Promise<boolean> {
    const { hash } = weights;
    return this.versions.swap(this.current!.hash, weights, {
      threads: this.leases?.begun ?? [],
      prepare: async (lease) => {
        const answer = await lease.ask({ type: 'prepare', hash });
        if (answer?.type === 'prepared' && answer.error) throw errorFromData(answer.error);
        return answer !== undefined;
      },
      adopt: () => {
        this.current = weights;
        this.#version++;
      },
      switchOver: (lease) => lease.ask({ type: 'switch', version: this.#version, hash }),
    });
  }

  #receive(lease: HeldLease, message: Message<FromLease>): void {
    const { header } = message;
    const { index } = lease.task;
    if (header.type === 'hello') return void this.versions.inTurn(() => this.#begin(lease, header));
    if (header.type !== 'piece') return;
    this.#blocks.set(index, header.block);
    this.#pieces.push(message as Piece);
    this.#deliver();
  }

  #begin(lease: HeldLease, { multiAgent, seats }: FromLease & { type: 'hello' }): void {
    if (lease.closed) return;
    const { hash, parameters } = this.current ?? { hash: 'random', parameters: [] };
    const block = this.#blocks.get(lease.task.index) ?? 0;
    lease.tell({ type: 'begin', round: this.#round, granted: this.#granted, block, version: this.#version, hash });
    lease.begun = true;
    this.#changes.emit('begun');
    if (this.#opened) return;
    this.#opened = true;
    this.events.send(
      createMessage<ToLearner>({ type: 'opened', id: this.id, multiAgent, seats, parameters, notes: this.#notes }),
    );
  }

  #lose({ index, firstEnv, envs }: LeaseTask, begun: boolean): void {
    this.#pieces = this.#pieces.filter(
      ({ header }) => header.firstEnv < firstEnv || header.firstEnv >= firstEnv + envs,
    );
    if (begun) this.#lost.push({ firstEnv, envs, message: 'The worker was lost.' });
    // Its successor skips a block of episodes, so that a seed on which it crashed does not come up again.
    this.#blocks.set(index, (this.#blocks.get(index) ?? 0) + 1);
    this.#losses.set(index, (this.#losses.get(index) ?? 0) + 1);
    if (this.#losses.get(index)! < MAX_LOSSES) return;
    const what = `The same environments were lost ${MAX_LOSSES} times before they gave a fragment.`;
    this.events.fail(new StepwellError(`${what} ${this.#lastCause}`.trim()));
  }

  #deliver(): void {
    while (this.#round < this.#asked) {
      const round = this.#round;
      const pieces = this.#pieces.filter(({ header }) => header.round === round);
      if (pieces.reduce((envs, { header }) => envs + header.envs, 0) < this.settings.envs) return;
      const failures = pieces.flatMap(({ header }) => header.failures);
      const header = { round, traceparent: this.events.onFragment(round), lost: this.#lost.splice(0), failures };
      this.events.send(joinPieces<ToLearner>({ type: 'fragment', ...header }, pieces, this.settings.envs));
      this.#pieces = this.#pieces.filter(({ header }) => header.round !== round);
      this.#losses.clear();
      this.#round++;
    }
  }
}
