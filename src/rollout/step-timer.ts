import type { SlotList } from '../core/columns.js';
import { STAGE, type Stage } from '../core/stages.js';
import type { Place } from '../core/timings.js';
import type { VectorEnv } from '../envs/contract.js';
import type { GroupState } from '../envs/group-state.js';
import { causeOfLoss, keptLoss } from '../telemetry/losses.js';
import type { Meter, Watches } from '../telemetry/meter.js';
import type { FlightRecorder } from '../telemetry/recorder.js';
import type { Interval, StepRecord } from '../telemetry/records.js';
import { RunQueue } from '../telemetry/run-queue.js';
import type { StageWatch, Suspect } from '../telemetry/stage-watch.js';
import type { OpenShard } from './backlog.js';
import { epochCall, shareOutWait, workOf } from './call-timer.js';
import type { Cast, Team } from './cast.js';

/** What the timer reads of its group. */
interface TimedGroup {
  state: GroupState;
  env: VectorEnv;
  shardOf: readonly (OpenShard | undefined)[];
  castOf: readonly (Cast | undefined)[];
  casts: ReadonlyMap<unknown, Cast>;
  running: SlotList;
  fresh: SlotList;
}

const HOST_MEMORY_EVERY_MS = 250;

const interval = (startMs: number, endMs: number): Interval => ({
  startMs: performance.timeOrigin + startMs,
  endMs: performance.timeOrigin + endMs,
});

/** The slot of a team's first row, or -1 if none of its episodes is left. */
const firstOf = ({ members }: Team): number => members.find(({ acting }) => acting.count > 0)?.acting.slots[0] ?? -1;

/** Shows each step of a group to the flight recorder, and describes the few that it asks for. */
export class StepTimer {
  readonly #meter: Meter;
  readonly #stages: Watches;
  /** By slot, since the step that follows a reset overwrites the environment's clock. */
  readonly #resetStartMs: Float64Array;
  readonly #resetEndMs: Float64Array;
  #packMs = 0;
  #packedMs = 0;
  #sampleMs = 0;
  #sampledMs = 0;
  #envMs = 0;
  #endMs = 0;
  #sendingMs = 0;
  #idleAtSendMs = 0;
  /** How long the thread worked on other things while this step's requests were out. */
  #busyMs = 0;
  #waiting = false;
  #first = true;
  /** The slot whose call in this step never returned. */
  #lostSlot = -1;
  #tracing = false;
  #policy = '';
  #host: { queue: RunQueue; ranMs: number; delayMs: number; measuredMs: number } | undefined;

  constructor(
    private readonly group: TimedGroup,
    private readonly recorder: FlightRecorder,
  ) {
    this.#meter = recorder.meter;
    const { stages } = recorder.meter;
    this.#stages = group.env.caller ? { ...stages, env: stages.simulator } : stages;
    this.#resetStartMs = new Float64Array(group.state.slots);
    this.#resetEndMs = new Float64Array(group.state.slots);
  }

  noteWoken(nowMs: number): void {
    this.#meter.wake(nowMs);
  }

  /** The environments were called at `startMs`, and have not finished. */
  noteWait(stage: typeof STAGE.reset | typeof STAGE.env, startMs: number): void {
    const watch = stage === STAGE.env ? this.#stages.env : this.#stages.reset;
    const nowMs = performance.now();
    this.#meter.worked(stage === STAGE.env ? this.#stages.sample : this.#stages.loop, startMs);
    this.#meter.worked(watch, nowMs);
    this.#suspend(watch);
  }

  /** Waits for something outside a step. */
  async through(stage: Stage, pending: Promise<unknown>): Promise<void> {
    const watch = this.#meter.byName.get(stage)!;
    this.#meter.worked(this.#stages.loop, performance.now());
    this.#suspend(watch);
    await pending;
    const waitedMs = this.#resume(watch, performance.now());
    if (stage === STAGE.learner) shareOutWait(this.group.env.caller?.call, waitedMs, this.#stages);
  }

  noteReset(startMs: number, endMs: number): void {
    const { state, fresh } = this.group;
    this.#noteCall(this.#stages.loop, this.#stages.reset, startMs, endMs);
    for (let index = 0; index < fresh.count; index++) {
      const slot = fresh.slots[index]!;
      this.#resetStartMs[slot] = state.clock?.startMs[slot] ?? startMs;
      this.#resetEndMs[slot] = state.clock?.endMs[slot] ?? endMs;
    }
    if (this.#keepLoss('reset', startMs, endMs) >= 0) this.#stages.reset.see(endMs - startMs, 1);
  }

  notePacked(packMs: number): void {
    this.#packMs = packMs;
    this.#sampleMs = this.#packedMs = performance.now();
    this.#sampledMs = 0;
    this.#meter.worked(this.#stages.loop, packMs);
    this.#meter.worked(this.#stages.pack, this.#packedMs);
  }

  noteSent(): void {
    this.#idleAtSendMs = performance.nodeTiming.idleTime;
    const nowMs = performance.now();
    this.#sendingMs = nowMs - this.#packedMs;
    this.#meter.worked(this.#stages.request, nowMs);
    this.#suspend(this.#stages.forward);
  }

  /** The wait that has just ended was the last part of the last request: its way back, its pass, then its queue. */
  noteReplies(): void {
    if (!this.#waiting) return this.#noteLocalPasses();
    const { request, forward, queue } = this.#stages;
    this.#waiting = false;
    this.#sampleMs = performance.now();
    const idleMs = performance.nodeTiming.idleTime - this.#idleAtSendMs;
    this.#busyMs = this.#sampleMs - this.#packedMs - this.#sendingMs - idleMs;
    let waitedMs = this.#meter.resume(this.#sampleMs);
    let last: Team | undefined;
    for (const cast of this.group.casts.values()) {
      for (const team of cast.teams)
        if (team.reply && team.reply.receivedMs > (last?.reply!.receivedMs ?? 0)) last = team;
    }
    if (last) {
      const { forwardMs, queueMs } = last.reply!.batch;
      const servedMs = Math.min(forwardMs + queueMs, Math.max(0, waitedMs - this.#transitMs(last) / 2));
      forward.wallMs += Math.min(servedMs, forwardMs);
      queue.wallMs += Math.max(0, servedMs - forwardMs);
      waitedMs -= servedMs;
    }
    request.wallMs += waitedMs;
  }

  noteWritten(after: 'acted' | 'stepped', startMs: number): void {
    if (after === 'acted') this.#sampledMs = startMs;
    this.#meter.worked(after === 'acted' ? this.#stages.sample : this.#stages.loop, startMs);
    this.#meter.worked(this.#stages.output, performance.now());
  }

  /** Call when the environments have stepped, before `state.step` moves on. */
  noteStep(envMs: number, endMs: number): void {
    const { recorder } = this;
    const { state, running, castOf } = this.group;
    const first = running.slots[0]!;
    const { lineup } = castOf[first]!;
    this.#envMs = envMs;
    this.#sampledMs ||= envMs;
    this.#endMs = endMs;
    if (lineup.name !== this.#policy) recorder.notePolicy((this.#policy = lineup.name));
    this.#noteCall(this.#stages.sample, this.#stages.env, envMs, endMs);
    this.#tracing = recorder.tracing(endMs);
    const failed = state.findFailed();
    this.#lostSlot = failed < 0 ? -1 : this.#keepLoss('step', envMs, endMs);
    this.#watchSharedStages();
    this.#watchEnvironments();
    if (recorder.wantsBaseline) {
      recorder.keep('baseline', this.#describe(running.slots[Math.floor(Math.random() * running.count)]!));
    }
    for (let slot = failed; slot >= 0; slot = state.findFailed(slot + 1)) {
      if (state.faults[slot]!.kind !== 'bystander') recorder.keep('failed', this.#describe(slot));
    }
    for (let index = 0; this.#tracing && index < running.count; index++) {
      const slot = running.slots[index]!;
      if (recorder.traces(state.episode[slot]!)) recorder.trace(this.#describe(slot));
    }
    const followed = this.#followed && !(this.#tracing && recorder.traces(state.episode[first]!));
    if (followed) recorder.follow(this.#describe(first));
    if (this.#tracing || followed) this.#meter.worked(this.#stages.output, performance.now());
    let policy = lineup.name;
    for (const cast of this.group.casts.values()) if (cast.lineup.name !== lineup.name) policy = '';
    const endedPoint = this.#meter.stepped(policy, state.episode[first]!, state.step[first]!, running.count);
    if (endedPoint && lineup.players.some(({ binding }) => binding.convertsLayout)) {
      this.#meter.signal('convertsLayout', 1);
    }
    this.#first = false;
  }

  /** The step's bookkeeping is done. Gives what must be waited for before the next. */
  noteDone(): Promise<void> | undefined {
    const pending = this.recorder.backpressure();
    if (pending) return this.through(STAGE.output, pending);
    return void this.#meter.worked(this.#stages.loop, performance.now());
  }

  close(): void {
    this.#host?.queue.close();
  }

  /** Whether the step's caller has sampled its trace. */
  get #followed(): boolean {
    return this.group.env.caller?.call?.parent?.sampled === true;
  }

  #noteLocalPasses(): void {
    for (const cast of this.group.casts.values()) {
      for (const { reply } of cast.teams) if (reply) this.#sampleMs = reply.receivedMs;
    }
    this.#sendingMs = this.#busyMs = 0;
    this.#meter.worked(this.#stages.forward, this.#sampleMs);
  }

  #suspend(watch: StageWatch): void {
    this.#waiting = true;
    this.#meter.suspend(watch);
  }

  #resume(watch: StageWatch, nowMs: number): number {
    const waitedMs = this.#meter.resume(nowMs);
    this.#waiting = false;
    watch.wallMs += waitedMs;
    return waitedMs;
  }

  /** A call into the environments has ended, which followed work on `before`. */
  #noteCall(before: StageWatch, watch: StageWatch, startMs: number, endMs: number): void {
    if (this.#waiting) {
      this.#resume(watch, endMs);
      return this.#watchHost(endMs);
    }
    this.#meter.worked(before, startMs);
    this.#meter.worked(watch, endMs);
  }

  /** Keeps the first call that timed out or took its host down, which wrote no clock. Gives its slot, or -1. */
  #keepLoss(phase: 'reset' | 'step', startMs: number, endMs: number): number {
    const { state } = this.group;
    for (let slot = -1; (slot = state.findFailed(slot + 1)) >= 0;) {
      const { kind, message: error } = state.faults[slot]!;
      if (kind !== 'fatal' || !causeOfLoss(error) || !this.group.shardOf[slot]) continue;
      const record = phase === 'step' ? this.#describe(slot) : { ...this.#identify(slot), requests: [] };
      this.recorder.lose(keptLoss({ ...record, error }, phase, interval(startMs, endMs)));
      return slot;
    }
    return -1;
  }

  #watchHost(nowMs: number): void {
    const { env } = this.group;
    if (env.pid === undefined) return;
    if (this.#host?.queue.pid !== env.pid) {
      this.#host?.queue.close();
      const queue = new RunQueue(env.pid);
      this.#host = { queue, ranMs: queue.ranMs, delayMs: queue.delayMs, measuredMs: 0 };
    }
    const host = this.#host;
    host.queue.sample(nowMs);
    const { ranMs, delayMs } = host.queue;
    if (ranMs === host.ranMs) return;
    this.#meter.signal('host.delayShare', delayMs - host.delayMs, delayMs - host.delayMs + ranMs - host.ranMs);
    host.ranMs = ranMs;
    host.delayMs = delayMs;
    if (nowMs - host.measuredMs < HOST_MEMORY_EVERY_MS) return;
    host.measuredMs = nowMs;
    this.#meter.signal('host.memoryBytes', env.usage?.().memoryBytes ?? 0);
  }

  /** A slow stage that many steps shared is kept once, for the first of them. */
  #watchSharedStages(): void {
    const { pack, sample, queue, forward, request } = this.#stages;
    const { count, slots } = this.group.running;
    this.#show(pack, this.#packMs, this.#packedMs, count, slots[0]!);
    this.#show(sample, this.#sampleMs, this.#sampledMs, count, slots[0]!);
    for (const cast of this.group.casts.values()) {
      for (const team of cast.teams) {
        if (!team.reply) continue;
        const { batch } = team.reply;
        const { queueMs, forwardMs, rows, evidence } = batch;
        const { receivedMs } = team.reply;
        this.#meter.seeBatch(batch, receivedMs);
        if (batch.local) {
          if (forward.see(forwardMs, rows))
            this.#offerCall(forward, receivedMs - forwardMs, receivedMs, rows, firstOf(team));
          continue;
        }
        const transitMs = this.#transitMs(team);
        // The part of a queue that was spent behind another pass is that pass's fault.
        if (queue.see(queueMs, 1)) this.#offerRequest(queue, team, Math.min(queueMs, evidence?.freeMs ?? 0), 1, 0);
        if (forward.see(forwardMs, rows)) this.#offerRequest(forward, team, forwardMs, rows, evidence?.delayMs ?? 0);
        if (request.see(transitMs, 1)) {
          this.#offerRequest(
            request,
            team,
            transitMs,
            1,
            this.#meter.runQueue.delayBetween(team.sentMs, this.#sampleMs),
          );
        }
      }
    }
  }

  /** An environment with no clock moves as one, so its first slot stands for all. */
  #watchEnvironments(): void {
    const { state, running, fresh } = this.group;
    const { reset, env } = this.#stages;
    const { clock, parts } = state;
    const held = this.group.env.caller?.call?.held;
    if (held) for (const [watch, work] of workOf(held, this.#stages)) this.#show(watch, work.startMs, work.endMs, 1, 0);
    for (let index = 0; index < (clock ? fresh.count : Math.min(1, fresh.count)); index++) {
      const slot = fresh.slots[index]!;
      this.#show(reset, this.#resetStartMs[slot]!, this.#resetEndMs[slot]!, clock ? 1 : fresh.count, slot);
    }
    if (!clock && this.#lostSlot >= 0) env.see(this.#endMs - this.#envMs, running.count);
    else if (!clock) this.#show(env, this.#envMs, this.#endMs, running.count, running.slots[0]!);
    else this.#watchEach(clock);
    for (let index = 0; parts && index < running.count; index++) {
      const timed = parts[running.slots[index]!];
      for (const name in timed) this.#meter.seePart(name, timed[name]!);
    }
  }

  #watchEach({ startMs, endMs }: NonNullable<GroupState['clock']>): void {
    const { running } = this.group;
    const { env } = this.#stages;
    if (this.#lostSlot >= 0) [startMs[this.#lostSlot], endMs[this.#lostSlot]] = [this.#envMs, this.#endMs];
    if (!env.seeEach(running, startMs, endMs)) return;
    for (const slot of running.slots.subarray(0, running.count)) {
      if (slot !== this.#lostSlot && env.wants(endMs[slot]! - startMs[slot]!, 0))
        this.#offerCall(env, startMs[slot]!, endMs[slot]!, 1, slot);
    }
  }

  #show(watch: StageWatch, startMs: number, endMs: number, size: number, slot: number): void {
    if (watch.see(endMs - startMs, size)) this.#offerCall(watch, startMs, endMs, size, slot);
  }

  #offerCall(watch: StageWatch, startMs: number, endMs: number, size: number, slot: number): void {
    const host = watch === this.#stages.env || watch === this.#stages.reset ? this.#host : undefined;
    const delayMs = (host?.queue ?? this.#meter.runQueue).delayBetween(startMs, endMs);
    this.#offer(watch, slot, { ms: endMs - startMs, startMs, size, place: host ? 'host' : 'worker', delayMs });
  }

  #offerRequest(watch: StageWatch, team: Team, ms: number, size: number, delayMs: number): void {
    const place: Place = watch === this.#stages.request ? 'worker' : 'inference';
    this.#offer(watch, firstOf(team), { ms, startMs: team.sentMs, size, place, delayMs });
  }

  #offer(watch: StageWatch, slot: number, call: Omit<Suspect, 'first' | 'record'>): void {
    // A slot can have been freed in mid-step, by a failed reset or policy.
    if (!this.group.shardOf[slot] || !watch.wants(call.ms, call.delayMs)) return;
    const first = this.#first && (watch !== this.#stages.reset || slot === 0);
    watch.offer({ ...call, first, record: this.#describe(slot) });
  }

  /** The request's sending and travel. A reply that lay unread while the thread was busy is not the request's fault. */
  #transitMs({ sentMs, reply }: Team): number {
    const { receivedMs, batch } = reply!;
    const outsideMs = receivedMs - sentMs - batch.queueMs - batch.forwardMs;
    return Math.max(0, outsideMs - this.#busyMs, Math.min(outsideMs, this.#sendingMs));
  }

  #identify(slot: number): Omit<StepRecord, 'requests'> {
    const { state, shardOf, castOf } = this.group;
    const episode = state.episode[slot]!;
    return {
      ticket: state.ticket[slot]!,
      policy: castOf[slot]!.lineup.name,
      episode,
      seed: state.seed[slot]!,
      step: state.step[slot]!,
      attempt: shardOf[slot]!.attemptOf(episode),
    };
  }

  #describe(slot: number): StepRecord {
    const { state, castOf, running } = this.group;
    const cast = castOf[slot]!;
    const episode = state.episode[slot]!;
    const teams = cast.teams.filter(({ reply, members }) => reply && members.some(({ acting }) => acting.has(slot)));
    // A failed step may never have written its clock.
    const clock = state.clock && state.clock.startMs[slot]! >= this.#sampleMs ? state.clock : undefined;
    return {
      ...this.#identify(slot),
      groupSize: running.count,
      reset: state.step[slot] === 0 ? interval(this.#resetStartMs[slot]!, this.#resetEndMs[slot]!) : undefined,
      pack: interval(this.#packMs, this.#packedMs),
      requests: teams.map((team) => {
        const { batch } = team.reply!;
        const endMs = team.sentMs + batch.queueMs + batch.forwardMs + this.#transitMs(team);
        return { ...interval(team.sentMs, endMs), hash: team.served!.hash, batch };
      }),
      sample: interval(this.#sampleMs, this.#sampledMs),
      env: interval(clock?.startMs[slot] ?? this.#envMs, clock?.endMs[slot] ?? this.#endMs),
      parts: state.parts?.[state.clock ? slot : running.slots[0]!],
      error: state.faults[slot]?.message,
      call: epochCall(this.group.env.caller?.call),
      traced: this.#followed || (this.#tracing && this.recorder.traces(episode)),
    };
  }
}
