/** The rollout loop. Where a step has to be waited for, a thread runs several groups, so that one works meanwhile. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import { SlotList } from '../core/columns.js';
import type { Inference } from '../core/inference.js';
import { STAGE, type Stage } from '../core/stages.js';
import type { EnvSource, Isolation, VectorEnv } from '../envs/contract.js';
import { FAILED, GroupState, TRUNCATED } from '../envs/group-state.js';
import type { FlightRecorder } from '../telemetry/recorder.js';
import { Backlog, type OpenShard } from './backlog.js';
import { Cast, type Lineup } from './cast.js';
import { StepTimer } from './step-timer.js';
import { Tally } from './tally.js';

/** A group that never waits, as with a local pass, lets the thread's timers and sockets run this often. */
const YIELD_MS = 5;

/** What an output reads of its group. */
export type GroupView = Pick<Group, 'state' | 'env' | 'fresh' | 'running' | 'casts' | 'castOf' | 'shardOf'>;

/** Takes one group's steps as data: a recording, the fragments of a training stream, or a trial's record. */
export interface Output {
  /** Awaited before each step. It is how a slow reader holds the loop back. */
  ready?(): Promise<unknown> | undefined;
  /** The stage that such a wait is charged to. `output.write` unless given. */
  readonly waitsFor?: Stage;
  /** The fresh slots have been reset. */
  began?(): void;
  /** Actions have been chosen in the running slots, and the observations are still the ones that they answer. */
  acted?(): void;
  /** Those slots have stepped, and `state.step` has moved on. Slots that ended or failed are still listed, and it may end more. */
  stepped(): void;
  /** The slot's attempt has failed, in any phase, and counts for nothing. Its shard may finish right after. */
  dropped?(slot: number): void;
}

export interface GroupOptions {
  source: EnvSource;
  isolation: Isolation;
  inference: Inference<unknown>;
  maxSteps?: number;
  /** How often an episode may fail before it is listed as failed. */
  attempts: number;
  /** Lets the event loop turn after each call, so that an error which surfaces late finds the cursor still at its cause. */
  careful?: boolean;
  recorder?: FlightRecorder;
  createOutput?: (group: GroupView) => Output;
  /** Sees the same as an output does, but is too quick to be timed and never holds the loop back. */
  watch?: (group: GroupView) => Output;
}

/** What a group needs from, and tells, the one who deals out episodes. */
export interface Dealer {
  readonly backlog: Backlog;
  /** How many of its slots a group may fill. */
  slotLimit(group: Group): number;
  /** Some environments were started for the first time, which took `ms`. */
  started(ms: number): void;
  /** A group has taken a step in `count` environments, which took `ms` without any wait for a server. */
  stepped(count: number, ms: number): void;
}

export class Group {
  readonly state: GroupState;
  readonly env: VectorEnv;
  /** By slot. Both are undefined where the slot is free. */
  readonly shardOf: (OpenShard | undefined)[];
  readonly castOf: (Cast | undefined)[];
  readonly casts = new Map<Lineup, Cast>();
  /** The slots that hold an episode, and those of them that were reset for the current step. */
  readonly running: SlotList;
  readonly fresh: SlotList;
  /** How many slots have ever been used. */
  warm = 0;
  readonly #tally: Tally;
  readonly #timer: StepTimer | undefined;
  readonly #output: Output | undefined;
  readonly #watcher: Output | undefined;
  /** Episodes that hung or crashed here. Each runs again with nothing else in the group. */
  readonly #suspects = new Backlog();
  #alone = false;
  #closed = false;

  constructor(
    slots: number,
    private readonly dealer: Dealer,
    private readonly options: GroupOptions,
  ) {
    const { source, recorder } = options;
    this.state = new GroupState(source.agents, slots, options.maxSteps);
    this.env = source.create(this.state, options.isolation);
    this.shardOf = Array<undefined>(slots).fill(undefined);
    this.castOf = Array<undefined>(slots).fill(undefined);
    this.running = new SlotList(slots);
    this.fresh = new SlotList(slots);
    this.#tally = new Tally(this.state, source.multiAgent);
    this.#timer = recorder && new StepTimer(this, recorder);
    this.#output = options.createOutput?.(this);
    this.#watcher = options.watch?.(this);
  }

  /** Plays episodes until there are none left to take. */
  async run(): Promise<void> {
    let yieldedMs = performance.now();
    this.#timer?.noteWoken(yieldedMs);
    while (!this.#closed) {
      this.#deal();
      if (this.fresh.count > 0) await this.#reset();
      else if (this.running.count === 0) return;
      if (this.running.count > 0 && (await this.#step())) yieldedMs = performance.now();
      if (performance.now() - yieldedMs > YIELD_MS) {
        await (this.#timer?.through(STAGE.loop, nextTurn()) ?? nextTurn());
        yieldedMs = performance.now();
      }
    }
  }

  close(): Promise<void> {
    this.#closed = true;
    this.#timer?.close();
    return this.env.close();
  }

  /** Gives free slots their next episodes. */
  #deal(): void {
    this.fresh.count = 0;
    if (this.running.count === 0) this.#alone = !this.#suspects.empty;
    else if (this.#alone || !this.#suspects.empty || this.options.source.resetsTogether) return;
    const backlog = this.#alone ? this.#suspects : this.dealer.backlog;
    const limit = this.#alone ? 1 : Math.min(this.state.slots, this.dealer.slotLimit(this));
    for (let slot = 0; slot < limit && this.running.count + this.fresh.count < limit && !backlog.empty; slot++) {
      if (!this.shardOf[slot]) this.#begin(slot, backlog.nextShard!, backlog.take());
    }
  }

  #begin(slot: number, open: OpenShard, episode: number): void {
    const { state } = this;
    const { ticket, first } = open.shard;
    state.ticket[slot] = ticket;
    state.episode[slot] = episode;
    state.seed[slot] = open.block.seeds[episode - first]!;
    state.step[slot] = state.ended[slot] = 0;
    state.score[slot] = NaN;
    state.faults[slot] = state.metrics[slot] = undefined;
    const lineup = open.shard.lineup.draw?.(state.seed[slot]) ?? open.shard.lineup;
    let cast = this.casts.get(lineup);
    if (!cast) this.casts.set(lineup, (cast = new Cast(lineup, state, this.options.source.multiAgent)));
    cast.begin(slot);
    this.#tally.begin(slot);
    this.shardOf[slot] = open;
    this.castOf[slot] = cast;
    this.fresh.push(slot);
  }

  async #reset(): Promise<void> {
    const { fresh } = this;
    const startMs = performance.now();
    // Awaiting work that was synchronous would let another group's reply be handled, and timed, as part of it.
    const resetting = this.#carefully(this.env.reset(fresh));
    if (resetting) {
      this.#timer?.noteWait(STAGE.reset, startMs);
      await resetting;
    }
    if (this.#closed) return;
    const endMs = performance.now();
    const used = fresh.slots[fresh.count - 1]! + 1;
    if (used > this.warm) this.dealer.started(endMs - startMs);
    this.warm = Math.max(this.warm, used);
    this.#timer?.noteReset(startMs, endMs);
    this.#tally.checkObservations(fresh, 'reset');
    this.#watcher?.began?.();
    this.#output?.began?.();
    this.#release();
  }

  /** One step in every running slot. True when it waited for a forward pass. */
  async #step(): Promise<boolean> {
    const { state, running } = this;
    const held = this.#output?.ready?.();
    if (held) await (this.#timer?.through(this.#output!.waitsFor ?? STAGE.output, held) ?? held);
    if (this.#closed) return false;
    const packMs = performance.now();
    for (const cast of this.casts.values()) cast.pack(this.options.inference);
    this.#timer?.notePacked(packMs);
    const replies: Promise<unknown>[] = [];
    for (const cast of this.casts.values()) cast.send(replies);
    if (replies.length > 0) {
      this.#timer?.noteSent();
      await Promise.all(replies);
    }
    if (this.#closed) return false;

    this.#timer?.noteReplies();
    for (const cast of this.casts.values()) cast.act();
    if (state.findFailed() >= 0) this.#release();
    if (running.count === 0) return replies.length > 0;
    this.#tally.countTurns(running);
    this.#watcher?.acted?.();
    if (this.#output) this.#write('acted');

    const envMs = performance.now();
    const stepping = this.#carefully(this.env.step(running));
    if (stepping) {
      this.#timer?.noteWait(STAGE.env, envMs);
      await stepping;
    }
    if (this.#closed) return false;
    const endMs = performance.now();

    this.#tally.addRewards(running);
    this.#tally.checkObservations(running, 'step');
    this.#timer?.noteStep(envMs, endMs);
    this.dealer.stepped(running.count, endMs - (replies.length > 0 ? envMs : packMs));
    this.#advance();
    this.#watcher?.stepped();
    if (this.#output) this.#write('stepped');
    if (state.anyEnded) this.#release();
    await this.#timer?.noteDone();
    return replies.length > 0;
  }

  #carefully(call: void | Promise<void>): void | Promise<void> {
    return this.options.careful ? Promise.resolve(call).then(() => nextTurn()) : call;
  }

  /** Counts the step. */
  #advance(): void {
    const { slots, count } = this.running;
    const { ended, step, maxSteps, newLife } = this.state;
    // With no call in it, the first loop keeps its arrays in registers.
    for (let index = 0; index < count; index++) {
      const slot = slots[index]!;
      if (ended[slot] !== FAILED && ++step[slot]! >= maxSteps) ended[slot]! |= TRUNCATED;
    }
    for (const slot of newLife ? slots.subarray(0, count) : []) if (newLife![slot]) this.castOf[slot]!.forget(slot);
  }

  #write(event: 'acted' | 'stepped'): void {
    const startMs = performance.now();
    this.#output![event]?.();
    this.#timer?.noteWritten(event, startMs);
  }

  /** Frees the slots whose episodes have ended, and lists those that go on. */
  #release(): void {
    const { state, running, castOf } = this;
    running.count = 0;
    for (const cast of this.casts.values()) cast.slots.count = 0;
    for (let slot = 0; slot < this.warm; slot++) {
      const cast = castOf[slot];
      if (!cast) continue;
      if (state.ended[slot]) {
        this.#end(slot);
      } else {
        running.push(slot);
        cast.slots.push(slot);
      }
    }
    // A cast's frames and state can be large, so only one is kept for episodes to come.
    for (const [lineup, cast] of this.casts)
      if (cast.slots.count === 0 && this.casts.size > 1) this.casts.delete(lineup);
  }

  #end(slot: number): void {
    const { state } = this;
    const open = this.shardOf[slot]!;
    const episode = state.episode[slot]!;
    const fault = state.faults[slot];
    if (fault) for (const output of [this.#watcher, this.#output]) output?.dropped?.(slot);
    else this.#tally.write(slot, open.block, this.castOf[slot]!.lineup);
    this.shardOf[slot] = this.castOf[slot] = undefined;
    state.ended[slot] = 0;
    if (!fault) return open.settle();

    if (fault.kind === 'setback') open.noteSetback(episode, fault);
    const spent = (fault.kind === 'error' || fault.kind === 'fatal') && open.charge(episode) >= this.options.attempts;
    // A hang or crash in company may be a neighbour's doing, so the last word is that of an attempt alone.
    const unproven = fault.kind === 'fatal' && !this.#alone && this.options.attempts > 1;
    if (spent && !unproven) return open.fail(episode, { ...fault, step: state.step[slot]! });
    open.restart(episode);
    (fault.kind === 'fatal' ? this.#suspects : this.dealer.backlog).retry(open, episode);
  }
}
