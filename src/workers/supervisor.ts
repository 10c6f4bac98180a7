/**
 * Places tasks on the pool's threads, and makes a death cost one episode. The cursor usually names the suspect, who is
 * charged while the rest run again free. When it does not, the open tasks run again with more caution:
 *
 *   normal ──the process died──▶ journalled: one thread, whose cursor outlives the process
 *      └────────────┴──died between calls──▶ alone: also one environment at a time
 *
 * and when they are done, the pool returns to normal. A setback, such as SIGKILL, is charged to no episode, and is met
 * with the same caution, which also takes less memory.
 */
import { join } from 'node:path';
import type { Assignment } from '../api/schemas.js';
import { CLOSING, REPLAYING } from '../core/cursor.js';
import { errorToData, StepwellError } from '../core/errors.js';
import { totalEpisodesOf } from '../core/lineups.js';
import type { Log } from '../core/log.js';
import { Pending } from '../core/promises.js';
import { MAX_SETBACKS, tooManySetbacks } from '../core/setbacks.js';
import type { Child } from '../processes/child.js';
import type { Strike } from '../rollout/backlog.js';
import type { Interval } from '../telemetry/records.js';
import type { Appetite, Death, FromThread, Parcel, ThreadConfig, ToThread, Work } from './messages.js';
import { Pool, type PoolEvents } from './pool.js';

const MAX_FAILED_STARTS = 3;

type Caution = 'normal' | 'journalled' | 'alone';

/** A task that this worker holds. It gets a new ticket each time that it is placed. */
export interface Held extends Work {
  thread?: number;
  episodesDone: number;
}

export type Outcome = Extract<FromThread, { type: 'probed' | 'played' | 'released' | 'refused' }>;

export interface SupervisorEvents extends Pick<PoolEvents, 'output'> {
  hungry(): void;
  wantsServer(): void;
  /** Where the hosts of a Python environment are forked. */
  forkServerFor(env: string): string | undefined;
  stepped(jobKey: string, steps: number): void;
  /** Resolves when the thread may go on. */
  deliver(jobKey: string, parcel: Parcel, held: Held | undefined): Promise<void>;
  /** An episode's call has taken down the thread that it was on. */
  struck(held: Held, strike: Strike, call: Interval): void;
  finished(held: Held, outcome: Outcome): void;
  /** No thread can be started at all. */
  broken(error: Error): void;
}

export class Supervisor {
  /** In the order in which they came. */
  readonly held = new Set<Held>();
  /** By thread. */
  readonly #hungry = new Map<number, Appetite>();
  /** The keys of jobs whose environments took a thread down as they closed. */
  readonly #unclosable = new Set<string>();
  /** And those whose environments did so in a replay. */
  readonly #uncheckable = new Set<string>();
  #pool: Pool;
  #caution: Caution = 'normal';
  #nextTicket = 0;
  #failedStarts = 0;
  readonly #replaced = new Pending();

  constructor(
    private readonly config: Omit<ThreadConfig, 'index'>,
    private readonly events: SupervisorEvents,
    private readonly log: Log,
    poolProcess?: Child,
  ) {
    this.#pool = this.#startPool(poolProcess);
  }

  /** Whether some thread would take a task of this rank, and of this job if that is known. */
  wants(rank: number, jobKey?: string): boolean {
    return this.#caution === 'normal' && this.#threadsFor(rank, jobKey).length > 0;
  }

  add(assignment: Assignment): void {
    this.held.add({ ...assignment, ticket: -1, reruns: 0, strikes: [], episodesDone: 0 });
    this.#place();
  }

  broadcast(message: ToThread): void {
    this.#pool.broadcast(message);
  }

  dropJob(jobKey: string): void {
    for (const held of this.held) if (held.job.key === jobKey) this.held.delete(held);
    this.#unclosable.delete(jobKey);
    this.#uncheckable.delete(jobKey);
    this.#pool.broadcast({ type: 'drop', jobKey });
    this.#place();
  }

  async close(): Promise<void> {
    await Promise.all([this.#pool.stop(), this.#replaced.settled()]);
  }

  #place(): void {
    if (this.#caution !== 'normal' && this.held.size === 0) return this.#replacePool('normal');
    for (const held of this.held) {
      if (held.thread === undefined) {
        const thread = (held.thread = this.#leastBusyThread(held));
        held.skipClose = this.#unclosable.has(held.job.key);
        held.skipReplays = this.#uncheckable.has(held.job.key);
        held.forkServer = this.events.forkServerFor(held.job.settings.env);
        held.ticket = this.#nextTicket++;
        this.#hungry.delete(thread);
        this.#pool.send(thread, { type: 'work', work: held });
        if (held.task.kind === 'probe' && held.reruns === 0) this.#prepareOthers(held);
      }
      if (this.#caution === 'alone') return;
    }
  }

  /** Idle threads start the environment and load the policy meanwhile, as far as the job has episodes for them. */
  #prepareOthers(probe: Held): void {
    const busy = new Set([...this.held].map(({ thread }) => thread));
    const idle = [...Array(this.#pool.config.threads).keys()].filter((thread) => !busy.has(thread));
    for (const thread of idle.slice(0, Math.max(0, totalEpisodesOf(probe.job) - 1)))
      this.#pool.send(thread, { type: 'prepare', work: probe });
  }

  #threadsFor(rank: number, jobKey = ''): number[] {
    return [...this.#hungry].flatMap(([thread, { above, sated }]) =>
      (above === -Infinity || rank > above) && !sated.includes(jobKey) ? thread : [],
    );
  }

  #leastBusyThread({ task, job }: Held): number {
    const load = Array<number>(this.#pool.config.threads).fill(0);
    for (const { thread } of this.held) if (thread !== undefined) load[thread]!++;
    const hungry = this.#threadsFor(task.rank, job.key);
    const candidates = hungry.length > 0 ? hungry : [...load.keys()];
    return candidates.reduce((best, thread) => (load[thread]! < load[best]! ? thread : best));
  }

  #receive(pool: Pool, thread: number, message: FromThread): void {
    switch (message.type) {
      case 'hungry':
        this.#failedStarts = 0;
        this.#hungry.set(thread, message);
        return this.events.hungry();
      case 'progress':
        for (const { ticket, episodes } of message.tasks)
          Object.assign(this.#find(ticket) ?? {}, { episodesDone: episodes });
        for (const { key, steps } of message.jobs) this.events.stepped(key, steps);
        return;
      case 'parcel':
        return void this.events
          .deliver(message.jobKey, message.parcel, this.#find(message.parcel.ticket))
          .then(() => pool.send(thread, { type: 'delivered', id: message.id }));
      case 'wantsServer':
        return this.events.wantsServer();
      case 'checked':
        return;
      default: {
        const held = this.#find(message.ticket);
        if (held) this.#finish(held, message);
        this.#place();
      }
    }
  }

  #finish(held: Held, outcome: Outcome): void {
    this.held.delete(held);
    this.events.finished(held, outcome);
  }

  #find(ticket: number | undefined): Held | undefined {
    for (const held of this.held) if (held.ticket === ticket) return held;
    return undefined;
  }

  #recover(thread: number | undefined, death: Death): void {
    const placed = [...this.held].filter(
      (held) => held.thread !== undefined && (thread ?? held.thread) === held.thread,
    );
    // The scheduler can hear of a lease's end, and send its successor, before the death is known here.
    for (const held of placed) if (placed.some((other) => succeeds(held, other))) held.thread = undefined;
    const affected = placed.filter((held) => held.thread !== undefined);
    if (!this.#pool.started && ++this.#failedStarts >= MAX_FAILED_STARTS) {
      return this.events.broken(
        new StepwellError(`The worker's threads cannot start:\n${death.detail ?? death.cause}`),
      );
    }
    const leases = affected.filter(({ task }) => task.kind === 'lease');
    const explained = affected.length === 0 || this.#charge(affected, death) || leases.length === affected.length;
    for (const held of leases.filter((lease) => this.held.has(lease))) {
      const message = `The environment ${death.cause}.${death.detail ? `\n${death.detail}` : ''}`;
      this.#finish(held, { type: 'refused', ticket: held.ticket, error: { kind: 'known', message } });
    }
    if (!explained) {
      const purpose = death.setback ? 'in case memory was short' : 'to find which one it was';
      this.log.warn({}, `An environment ${death.cause}. Its episodes run again more slowly, ${purpose}.`);
      this.#replacePool(thread === undefined && this.#caution === 'normal' ? 'journalled' : 'alone');
    } else if (thread === undefined || death.stuck) {
      this.#replacePool(this.#caution);
    } else {
      this.#hungry.delete(thread);
      this.#pool.spawn(thread);
      this.#rerun(affected);
    }
  }

  /** Charges the episode that the cursor names, or the start-up. False when there is no telling which it was. */
  #charge(affected: Held[], { position, call, cause, detail, setback }: Death): boolean {
    if (setback) {
      this.#chargeSetback(affected, cause, detail);
      return false;
    }
    if (position?.inside && position.ticket === CLOSING) {
      this.log.warn({}, `In close, the environment ${cause}. It will not be closed again.`);
      for (const { job } of affected) this.#unclosable.add(job.key);
      return true;
    }
    if (position?.inside && position.ticket === REPLAYING) {
      this.log.warn({}, `In a replay, the environment ${cause}. No more episodes will be replayed here.`);
      for (const { job } of affected) this.#uncheckable.add(job.key);
      return true;
    }
    if (position?.inRuntime) {
      this.#chargeRuntime(affected, cause, detail);
      return true;
    }
    const certain = position && (position.inside || position.episode < 0);
    if (!certain && this.#caution !== 'alone') return false;
    const named = affected.find(({ ticket }) => ticket === position?.ticket);
    const { episode, phase, step } = named && position ? position : { episode: -1, phase: 'start' as const, step: 0 };
    const held = named ?? affected.at(-1)!;
    const strike = { episode, phase, step, message: `The environment ${cause}.`, detail };
    held.strikes.push(strike);
    if (episode >= 0 && call) this.events.struck(held, strike, call);
    if (episode >= 0) this.log.warn({ job: held.task.jobId, episode, phase, step }, `The environment ${cause}.`);
    if (held.strikes.filter((one) => one.episode < 0).length > 1) {
      const message = `${held.job.settings.env} could not be started: it ${cause}.${detail ? `\n${detail}` : ''}`;
      this.#finish(held, { type: 'refused', ticket: held.ticket, error: { kind: 'input', message } });
    }
    return true;
  }

  #chargeSetback(affected: Held[], cause: string, detail?: string): void {
    for (const held of affected) {
      held.setbacks = (held.setbacks ?? 0) + 1;
      if (held.setbacks < MAX_SETBACKS) continue;
      const error = tooManySetbacks('Some episodes', { message: `The environment ${cause}.`, detail });
      this.#finish(held, { type: 'refused', ticket: held.ticket, error: errorToData(error) });
    }
  }

  /** No episode is to blame for a forward pass. Once may be chance. */
  #chargeRuntime(affected: Held[], cause: string, detail = ''): void {
    const message = `A forward pass ${cause}. The model may hold a loop that never ends, or be at fault otherwise.\n${detail}`;
    for (const held of affected) {
      held.runtimeDeaths = (held.runtimeDeaths ?? 0) + 1;
      if (held.runtimeDeaths < 2) continue;
      this.#finish(held, { type: 'refused', ticket: held.ticket, error: { kind: 'known', message: message.trim() } });
    }
  }

  #rerun(tasks: Iterable<Held>): void {
    for (const held of tasks) {
      if (held.thread === undefined) continue;
      // A lease ends with its connection, and the scheduler queues another.
      if (held.task.kind === 'lease') this.held.delete(held);
      Object.assign(held, { thread: undefined, reruns: held.reruns + 1, episodesDone: 0 });
    }
    this.#place();
  }

  #replacePool(caution: Caution): void {
    void this.#replaced.add(this.#pool.kill());
    this.#caution = caution;
    this.#hungry.clear();
    this.#pool = this.#startPool();
    this.#rerun(this.held);
  }

  #startPool(child?: Child): Pool {
    const careful = {
      threads: 1,
      journal: join(this.config.scratchDir, 'cursor'),
      oneAtATime: this.#caution === 'alone',
    };
    const pool: Pool = new Pool(
      { ...this.config, ...(this.#caution !== 'normal' && careful) },
      {
        output: this.events.output,
        message: (thread, message) => this.#receive(pool, thread, message),
        death: (thread, death) => this.#recover(thread, death),
      },
      child,
    );
    return pool;
  }
}

function succeeds({ task, job, ticket }: Held, earlier: Held): boolean {
  const same = task.kind === 'lease' && earlier.task.kind === 'lease' && task.index === earlier.task.index;
  return same && job.key === earlier.job.key && ticket > earlier.ticket;
}
