/**
 * One simulation: keeps its endpoints leased, tells simulators where they are, and commits their episodes. See
 * api/simulation-protocol.ts.
 */
import { EventEmitter, once } from 'node:events';
import type { Duplex } from 'node:stream';
import type { LeaseTask, TaskBody } from '../api/schemas.js';
import { BLOCK_EPISODES, type FromEndpoint, type LearnerSpec, type ToEndpoint } from '../api/simulation-protocol.js';
import { StepwellError } from '../core/errors.js';
import type { Settings } from '../core/job.js';
import { modelsOf } from '../core/lineups.js';
import { Pending } from '../core/promises.js';
import { MAX_SEED } from '../core/seeds.js';
import type { Tensor } from '../core/tensors.js';
import { openCallers } from '../envs/callers/source.js';
import { Ledger, unplayed } from '../rollout/ledger.js';
import { fixedPlan } from '../rollout/plan.js';
import { decodeEpisodes } from '../runs/episode-file.js';
import { epochMs } from '../telemetry/span-tree.js';
import { Line } from '../wire/line.js';
import type { Message } from '../wire/message.js';
import type { Dispatch } from './dispatch.js';
import type { Endless } from './job.js';
import type { Planner } from './shards.js';
import { Versions } from './versions.js';

const DEFAULT_OPEN_EPISODES = 1024;
/** How long an endpoint that is let go may take to hand in its episodes. */
const FINISH_MS = 10_000;
/** Endpoints that are lost this often in a row before they serve are not going to. */
const MAX_LOSSES_EACH = 8;

export interface HeldEndpoint {
  line: Line<FromEndpoint, ToEndpoint>;
  /** Set once it has all that it needs to serve. */
  address?: FromEndpoint & { type: 'hello' };
  /** The first episode of each block that it was given, and the episodes that it has started and not committed. */
  blocks: number[];
  unwritten: Set<number>;
  /** How many simulators were sent to it. */
  given: number;
}

/** A learner that has joined. */
export interface Joined {
  readonly spec: LearnerSpec;
  receive(endpoint: HeldEndpoint, header: FromEndpoint & { type: 'piece' }, tensors: Tensor[]): void;
  /** An endpoint has gone, and its open episodes with it. */
  lose(): void;
}

export class Simulation implements Endless, Planner {
  readonly remaining = Infinity;
  readonly leases = this;
  readonly versions = new Versions(
    (hash) => this.#plays(hash),
    (hash) => {
      // Any learner will do to name the device, which they all share.
      const learner = this.learners.at(-1)!.spec.id;
      for (const { line } of this.serving) line.tell({ type: 'retire', learner, hash });
    },
  );
  /** In the order in which they joined, with those that have left but whose policies still play. */
  learners: Joined[] = [];
  dispatch!: Dispatch;
  readonly #held = new Map<number, HeldEndpoint>();
  readonly #vacant: LeaseTask[];
  readonly #leaving = new Pending();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  /** The last versions of learners whose seats others have taken, and the episodes that may still be playing them. */
  readonly #replaced = new Set<{ hash: string; episodes: Set<number> }>();
  #nextEpisode = 0;
  #losses = 0;
  #lastCause = '';

  constructor(readonly settings: Settings) {
    const leases = settings.simulation!.threads;
    const envs = settings.numEnvs ?? DEFAULT_OPEN_EPISODES;
    this.#vacant = Array.from({ length: leases }, (_, index) => ({ kind: 'lease', index, leases, firstEnv: 0, envs }));
  }

  get serving(): HeldEndpoint[] {
    return [...this.#held.values()].filter(({ address }) => address);
  }

  plan(): Planner {
    return this;
  }

  next(): TaskBody | undefined {
    return this.#vacant.shift();
  }

  /** Resolves when an endpoint serves, the job is over, or `signal` is aborted. */
  async ready(signal?: AbortSignal): Promise<void> {
    while (this.serving.length === 0 && !this.dispatch.over && !signal?.aborted) {
      await once(this.#changes, 'change', { signal }).catch(() => undefined);
    }
  }

  /**
   * The endpoint that has an episode, or else the one that has been given the fewest simulators. A tie goes to the lowest
   * numbers, so that the first simulator plays episode 0.
   */
  endpointFor(episode: number | undefined): HeldEndpoint | undefined {
    const { serving } = this;
    if (episode !== undefined)
      return serving.find(({ blocks }) => blocks.includes(episode - (episode % BLOCK_EPISODES)));
    const [least] = serving.sort((a, b) => a.given - b.given || a.blocks[0]! - b.blocks[0]!);
    if (least) least.given++;
    return least;
  }

  /** Forgets the learners that no new episode will meet. Call it in turn, once the endpoints have seated the last. */
  dropReplaced(): void {
    const seated = this.learners.filter(({ spec }, index, all) =>
      spec.seats.some((seat) => !all.slice(index + 1).some((later) => later.spec.seats.includes(seat))),
    );
    for (const { spec } of this.learners.filter((learner) => !seated.includes(learner))) {
      const episodes = new Set(this.serving.flatMap(({ unwritten }) => [...unwritten]));
      this.#replaced.add({ hash: spec.hash, episodes });
    }
    this.learners = seated;
    this.#retireReplaced();
  }

  /** Has an endpoint seat the learners as they now are. */
  seat({ line }: HeldEndpoint): Promise<boolean> {
    return line.ask({ type: 'learners', learners: this.learners.map(({ spec }) => spec) });
  }

  attach({ index }: LeaseTask, socket: Duplex, revoke: () => void): void {
    const line = new Line<FromEndpoint, ToEndpoint>(socket, (message) => this.#receive(endpoint, message));
    const endpoint: HeldEndpoint = { line, blocks: [], unwritten: new Set(), given: 0 };
    this.#held.set(index, endpoint);
    void line.closed.then((reason) => {
      if (reason instanceof StepwellError) this.explainLoss(reason.message);
      revoke();
    });
  }

  giveBack(task: TaskBody): void {
    if (task.kind !== 'lease') return;
    this.#vacant.push(task);
    this.#letGo(task.index);
    if (++this.#losses < MAX_LOSSES_EACH * task.leases) return;
    const what = `Workers were lost ${this.#losses} times before they could answer a simulator.`;
    this.#fail(new StepwellError(`${what} ${this.#lastCause}`.trim()));
  }

  explainLoss(cause: string): void {
    this.#lastCause = cause;
  }

  /** Resolves when the endpoints have handed in their episodes. */
  async close(): Promise<void> {
    for (const index of this.#held.keys()) this.#letGo(index);
    this.#changes.emit('change');
    await this.#leaving.settled();
  }

  #plays(hash: string): boolean {
    const { settings, dispatch, learners } = this;
    const own = modelsOf({ settings, policies: dispatch.job.policies });
    return [...own, ...learners.map(({ spec }) => spec), ...this.#replaced].some((model) => model.hash === hash);
  }

  #retireReplaced(): void {
    for (const replaced of this.#replaced) {
      if (replaced.episodes.size > 0) continue;
      this.#replaced.delete(replaced);
      void this.versions.inTurn(() => this.versions.retire(replaced.hash));
    }
  }

  #letGo(index: number): void {
    const endpoint = this.#held.get(index);
    if (!endpoint) return;
    this.#held.delete(index);
    this.#leaving.add(this.#finish(endpoint)).catch(this.#fail);
    for (const learner of this.learners) learner.lose();
  }

  /** Lists as failed whatever the endpoint does not hand in. */
  async #finish(endpoint: HeldEndpoint): Promise<void> {
    const { line, unwritten } = endpoint;
    const timer = setTimeout(() => line.close(), FINISH_MS);
    await Promise.allSettled([line.ask({ type: 'finish' })]);
    clearTimeout(timer);
    line.close();
    if (unwritten.size === 0) return;
    const { settings } = this;
    const source = openCallers(settings.simulation!);
    const ledger = new Ledger({
      policy: this.dispatch.job.policies[0]!,
      recording: settings.record ? { source, settings, plan: fixedPlan(1, 1, 1) } : undefined,
      send: (type, first, bytes) => this.#write(endpoint, type, first, bytes, 'lost'),
      onError: this.#fail,
    });
    for (const episode of unwritten) {
      ledger.open(episode);
      ledger.end(unplayed(settings.seed, episode, 'Its worker was lost before the episode had been written.'));
    }
    await ledger.close();
  }

  async #receive(endpoint: HeldEndpoint, message: Message<FromEndpoint>): Promise<void> {
    const { header, tensors } = message;
    switch (header.type) {
      case 'hello':
        return this.versions.inTurn(async () => {
          this.#number(endpoint);
          if (!(await this.seat(endpoint))) return;
          endpoint.address = header;
          this.#losses = 0;
          this.#changes.emit('change');
        });
      case 'started':
        endpoint.unwritten.add(header.episode);
        if (header.episode % BLOCK_EPISODES === BLOCK_EPISODES / 2) this.#number(endpoint);
        return;
      case 'piece':
        return this.learners.find(({ spec }) => spec.id === header.learner)?.receive(endpoint, header, tensors);
      default:
        return this.#write(endpoint, header.type, header.first, tensors[0]!.data as Uint8Array, 'played').catch(
          this.#fail,
        );
    }
  }

  #number(endpoint: HeldEndpoint): void {
    const first = this.#nextEpisode;
    if ((this.#nextEpisode += BLOCK_EPISODES) > MAX_SEED) {
      return this.#fail(new StepwellError('The job has run out of episode numbers. Open another.'));
    }
    endpoint.blocks.push(first);
    endpoint.line.tell({ type: 'numbers', first, count: BLOCK_EPISODES });
  }

  async #write(
    { unwritten, address }: HeldEndpoint,
    type: 'trajectories' | 'episodes',
    first: number,
    bytes: Uint8Array,
    outcome: 'played' | 'lost',
  ): Promise<void> {
    const { job } = this.dispatch;
    const attempt = `${outcome}-${first}`;
    if (type === 'trajectories') return job.stage(attempt, type, bytes);
    const block = decodeEpisodes(bytes);
    const count = block.seeds.length;
    for (let episode = first; episode < first + count; episode++) {
      unwritten.delete(episode);
      for (const { episodes } of this.#replaced) episodes.delete(episode);
    }
    this.#retireReplaced();
    const nowMs = epochMs();
    const times = { workerId: address?.local ?? '', queuedMs: nowMs, claimedMs: nowMs, receivedMs: nowMs };
    await job.commit(attempt, { policy: job.policies[0]!, first, count }, block, bytes, times);
    this.dispatch.count(block);
  }

  readonly #fail = (error: unknown): void => void this.dispatch.end('failed', error);
}
