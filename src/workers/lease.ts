/** A thread's share of a training stream. It runs beside the thread's other work, until the scheduler hangs up. */
import type { Task } from '../api/schemas.js';
import type { FromLease, Incident, ToLease } from '../api/stream-protocol.js';
import { openLease } from '../api/upgrade.js';
import { describeFailure } from '../core/episodes.js';
import { errorToData, StepwellError } from '../core/errors.js';
import type { Settings, StreamSettings } from '../core/job.js';
import { withInfinitiesSpelt } from '../core/json.js';
import { MAX_SEED } from '../core/seeds.js';
import type { Tensor } from '../core/tensors.js';
import type { Lineup } from '../rollout/cast.js';
import { FragmentOutput } from '../rollout/fragment-output.js';
import type { GroupView, Output } from '../rollout/group.js';
import { Rollout, type RolloutOptions } from '../rollout/rollout.js';
import { Channel } from '../wire/channel.js';
import { packMessage } from '../wire/message.js';
import { seatsOf } from './stream-fit.js';
import { LiveVersions, type VersionedInference } from './versions.js';

/** The stream ends when each environment has failed this often with no step in between, rather than spin. */
const MAX_FAULTS_PER_ENV = 8;
const MAX_REPORTED_FAILURES = 16;

export interface LeaseOptions extends Omit<RolloutOptions, 'attempts' | 'createOutput' | 'onHungry'> {
  task: Task & { kind: 'lease' };
  ticket: number;
  stream: StreamSettings;
  opponents: Settings['opponents'];
  scheduler: string;
  token: string;
  inference: VersionedInference;
  /** The line-up of one version of the policy. */
  loadLineup: (hash: string) => Promise<Lineup>;
}

export class Lease {
  rollout: Rollout | undefined;
  readonly #seats: number[];
  readonly #blockEpisodes: number;
  #channel: Channel<ToLease> | undefined;
  #versions: LiveVersions | undefined;
  #lineup: Lineup | undefined;
  /** Messages are handled one after another, as some wait for a policy to load. */
  #handled = Promise.resolve();
  #granted = -1;
  #waiting: (() => void)[] = [];
  #block = 0;
  #envs = 0;
  #faultsInARow = 0;
  #failure: { error: unknown } | undefined;
  #closed = false;

  constructor(private readonly options: LeaseOptions) {
    this.#seats = seatsOf(options.source, options.stream, options.opponents);
    this.#blockEpisodes = Math.max(4096, 2 * options.stream.envs);
  }

  /** Resolves when the lease is over. Rejects when this worker cannot go on with the stream. */
  async run(): Promise<void> {
    const { scheduler, token, task, source } = this.options;
    const socket = await openLease(scheduler, token, task.id);
    if (!socket || this.#closed) return void socket?.destroy();
    await new Promise((onClose) => {
      this.#channel = new Channel<ToLease>(socket, { onClose, onMessage: ({ header }) => this.#receive(header) });
      const seats = withInfinitiesSpelt(this.#seats.map((seat) => source.agents[seat]!));
      this.#send({ type: 'hello', multiAgent: source.multiAgent, seats });
    });
    await this.close();
    if (this.#failure) throw this.#failure.error;
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#channel?.close();
    await this.rollout?.close();
  }

  #receive(message: ToLease): void {
    if (message.type === 'grant') return this.#grant(message.granted);
    this.#handled = this.#handled.then(() => this.#handle(message)).catch(this.#fail);
  }

  async #handle(message: Exclude<ToLease, { type: 'grant' }>): Promise<void> {
    switch (message.type) {
      case 'begin':
        return this.#begin(message);
      case 'prepare':
        return this.#send({
          type: 'prepared',
          error: await this.#versions!.prepare(message.hash).then(() => undefined, errorToData),
        });
      case 'switch':
        await this.#versions!.switchTo(message.hash, message.version);
        return this.#send({ type: 'switched' });
      case 'retire':
        // An opponent may be the very file that the learner began with.
        if (this.options.opponents?.some(({ choices }) => choices.some(({ hash }) => hash === message.hash))) return;
        return this.#versions!.retire(message.hash);
    }
  }

  async #begin({ round, granted, block, version, hash }: ToLease & { type: 'begin' }): Promise<void> {
    const lineup = (this.#lineup = await this.options.loadLineup(hash));
    if (this.#closed) return;
    const learners = lineup.players.filter(({ served, opponent }) => served && opponent === undefined);
    if (learners.length > 0) this.#versions = new LiveVersions(this.options.inference, learners, version);
    this.#block = block;
    this.#grant(granted);
    const createOutput = (group: GroupView): Output => this.#outputFor(group, round);
    const inference = this.#versions ?? this.options.inference;
    this.rollout = new Rollout({ ...this.options, inference, attempts: 1, createOutput });
    this.#feed();
  }

  #outputFor(group: GroupView, firstRound: number): Output {
    const { task, stream, source } = this.options;
    const firstEnv = task.firstEnv + this.#envs;
    const envs = Math.min(group.state.slots, task.envs - this.#envs);
    this.#envs += envs;
    const failures: Incident[] = [];
    let unlisted = 0;
    return new FragmentOutput(group, {
      steps: stream.steps,
      width: envs,
      firstRound,
      seats: this.#seats,
      multiAgent: source.multiAgent,
      lineup: this.#lineup!,
      turn: (round) => this.#turn(round),
      emit: (round, tensors) => {
        if (unlisted > 0) failures.push({ firstEnv, envs, message: `${unlisted} more episodes failed.` });
        unlisted = 0;
        this.#send({ type: 'piece', round, firstEnv, envs, block: this.#block, failures: failures.splice(0) }, tensors);
      },
      onStep: () => {
        this.#faultsInARow = 0;
        this.#feed();
      },
      onFault: (slot, fault) => {
        const message = describeFailure({ ...fault, step: group.state.step[slot]! }, group.state.seed[slot]!);
        if (failures.length < MAX_REPORTED_FAILURES) failures.push({ firstEnv: firstEnv + slot, envs: 1, message });
        else unlisted++;
        this.#countFault(message);
      },
    });
  }

  #turn(round: number): Promise<unknown> | undefined {
    if (round <= this.#granted) return undefined;
    return new Promise<void>((resolve) => this.#waiting.push(resolve)).then(() => this.#turn(round));
  }

  #grant(granted: number): void {
    this.#granted = Math.max(this.#granted, granted);
    for (const resume of this.#waiting.splice(0)) resume();
  }

  /** Keeps an episode waiting for every slot. The leases take turns at blocks of episodes, so no seed repeats. */
  #feed(): void {
    const { task, ticket } = this.options;
    const count = this.#blockEpisodes;
    while (!this.#closed && this.rollout!.backlog.size < task.envs) {
      const first = ((this.#block++ * task.leases + task.index) % Math.floor(MAX_SEED / count)) * count;
      this.rollout!.run({ ticket, first, count, lineup: this.#lineup! }).catch(this.#fail);
    }
  }

  #countFault(message: string): void {
    if (++this.#faultsInARow > MAX_FAULTS_PER_ENV * this.options.task.envs) {
      this.#fail(new StepwellError(`Every episode of the stream fails before its first step. ${message}`));
    }
  }

  readonly #fail = (error: unknown): void => {
    if (!this.#closed) this.#failure = { error };
    void this.close();
  };

  #send(header: FromLease, tensors: Tensor[] = []): void {
    this.#channel!.send(packMessage(header, tensors));
  }
}
