import type { SlotList } from '../core/columns.js';
import { STAGE } from '../core/stages.js';
import { FAILED, type GroupState } from '../envs/group-state.js';
import type { FlightRecorder, Interval, StageWatch, StepRecord } from '../telemetry/recorder.js';
import type { OpenShard } from './backlog.js';
import type { Cast, Team } from './cast.js';

/** What the timer reads of its group. */
interface TimedGroup {
  state: GroupState;
  shardOf: readonly (OpenShard | undefined)[];
  castOf: readonly (Cast | undefined)[];
  casts: ReadonlyMap<unknown, Cast>;
  running: SlotList;
  fresh: SlotList;
}

const interval = (startMs: number, endMs: number): Interval => ({
  startMs: performance.timeOrigin + startMs,
  endMs: performance.timeOrigin + endMs,
});

/** Shows each step of a group to the flight recorder, and describes the few that it asks for. */
export class StepTimer {
  readonly #watches: Record<Exclude<keyof typeof STAGE, 'wait'>, StageWatch>;
  /** By slot, since the step that follows a reset overwrites the environment's clock. */
  readonly #resetStartMs: Float64Array;
  readonly #resetEndMs: Float64Array;
  #packMs = 0;
  #packedMs = 0;
  #sampleMs = 0;
  #envMs = 0;
  #endMs = 0;
  #idleAtSendMs = 0;
  /** How long the thread worked on other things while this step's requests were out. */
  #busyMs = 0;

  constructor(
    private readonly group: TimedGroup,
    private readonly recorder: FlightRecorder,
  ) {
    this.#watches = {
      reset: recorder.watch(STAGE.reset),
      pack: recorder.watch(STAGE.pack),
      request: recorder.watch(STAGE.request),
      queue: recorder.watch(STAGE.queue),
      forward: recorder.watch(STAGE.forward),
      sample: recorder.watch(STAGE.sample),
      env: recorder.watch(STAGE.env),
    };
    this.#resetStartMs = new Float64Array(group.state.slots);
    this.#resetEndMs = new Float64Array(group.state.slots);
  }

  noteReset(startMs: number, endMs: number): void {
    const { state, fresh } = this.group;
    for (let index = 0; index < fresh.count; index++) {
      const slot = fresh.slots[index]!;
      this.#resetStartMs[slot] = state.clock?.startMs[slot] ?? startMs;
      this.#resetEndMs[slot] = state.clock?.endMs[slot] ?? endMs;
    }
  }

  notePacked(packMs: number): void {
    this.#packMs = packMs;
    this.#packedMs = performance.now();
    this.#idleAtSendMs = performance.nodeTiming.idleTime;
  }

  noteReplies(): void {
    this.#sampleMs = performance.now();
    this.#busyMs = this.#sampleMs - this.#packedMs - (performance.nodeTiming.idleTime - this.#idleAtSendMs);
  }

  /** Call when the environments have stepped, before `state.step` moves on. */
  noteStep(envMs: number, endMs: number): void {
    const { recorder } = this;
    const { state, running } = this.group;
    this.#envMs = envMs;
    this.#endMs = endMs;
    if (recorder.keepsAll) {
      for (const slot of running.slots.subarray(0, running.count)) recorder.keep('all', this.#describe(slot));
      return;
    }
    this.#watchSharedStages();
    this.#watchEnvironments();
    if (recorder.wantsBaseline) {
      recorder.keep('baseline', this.#describe(running.slots[Math.floor(Math.random() * running.count)]!));
    }
    for (let slot = -1; (slot = state.ended.indexOf(FAILED, slot + 1)) >= 0;) {
      if (state.faults[slot]!.kind !== 'bystander') recorder.keep('failed', this.#describe(slot));
    }
  }

  /** A slow stage that many steps shared is kept once, for the first of them. */
  #watchSharedStages(): void {
    const watches = this.#watches;
    const first = this.group.running.slots[0]!;
    this.#show(watches.pack, this.#packedMs - this.#packMs, first);
    this.#show(watches.sample, this.#envMs - this.#sampleMs, first);
    for (const cast of this.group.casts.values()) {
      for (const team of cast.teams) {
        const slot = team.members.find(({ acting }) => acting.count > 0)?.acting.slots[0];
        if (!team.reply || slot === undefined) continue;
        this.#show(watches.queue, team.reply.batch.queueMs, slot);
        this.#show(watches.forward, team.reply.batch.forwardMs, slot);
        this.#show(watches.request, this.#transitMs(team), slot);
      }
    }
  }

  /** An environment with no clock moves as one, so its first slot stands for all. */
  #watchEnvironments(): void {
    const { state, running, fresh } = this.group;
    const { reset, env } = this.#watches;
    const { clock } = state;
    for (let index = 0; index < (clock ? fresh.count : Math.min(1, fresh.count)); index++) {
      const slot = fresh.slots[index]!;
      this.#show(reset, this.#resetEndMs[slot]! - this.#resetStartMs[slot]!, slot);
    }
    if (!clock) return this.#show(env, this.#endMs - this.#envMs, running.slots[0]!);
    for (let index = 0; index < running.count; index++) {
      const slot = running.slots[index]!;
      this.#show(env, clock.endMs[slot]! - clock.startMs[slot]!, slot);
    }
  }

  #show(watch: StageWatch, ms: number, slot: number): void {
    // A slot can have been freed in mid-step, by a failed reset or policy.
    if (watch.see(ms) && this.group.shardOf[slot]) watch.offer(ms, this.#describe(slot));
  }

  /** The request's time on the wire. A reply that lay unread while the thread was busy is not the request's fault. */
  #transitMs({ sentMs, reply }: Team): number {
    const { receivedMs, batch } = reply!;
    return Math.max(0, receivedMs - sentMs - batch.queueMs - batch.forwardMs - this.#busyMs);
  }

  #describe(slot: number): StepRecord {
    const { state, shardOf, castOf, running } = this.group;
    const cast = castOf[slot]!;
    const episode = state.episode[slot]!;
    const teams = cast.teams.filter(({ reply, members }) => reply && members.some(({ acting }) => acting.has(slot)));
    // A failed step may never have written its clock.
    const clock = state.clock && state.clock.startMs[slot]! >= this.#sampleMs ? state.clock : undefined;
    return {
      ticket: state.ticket[slot]!,
      policy: cast.lineup.name,
      episode,
      seed: state.seed[slot]!,
      step: state.step[slot]!,
      attempt: shardOf[slot]!.attemptOf(episode),
      groupSize: running.count,
      reset: state.step[slot] === 0 ? interval(this.#resetStartMs[slot]!, this.#resetEndMs[slot]!) : undefined,
      pack: interval(this.#packMs, this.#packedMs),
      requests: teams.map((team) => {
        const { batch } = team.reply!;
        const endMs = team.sentMs + batch.queueMs + batch.forwardMs + this.#transitMs(team);
        return { ...interval(team.sentMs, endMs), hash: team.served!.hash, batch };
      }),
      sample: interval(this.#sampleMs, this.#envMs),
      env: interval(clock?.startMs[slot] ?? this.#envMs, clock?.endMs[slot] ?? this.#endMs),
      error: state.faults[slot]?.message,
    };
  }
}
