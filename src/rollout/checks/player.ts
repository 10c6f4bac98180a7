/** Plays single episodes on an instance of its own, through the one loop, with a transcript's actions or random ones. */
import type { Failure } from '../../core/episodes.js';
import type { Inference } from '../../core/inference.js';
import { MAX_SEED } from '../../core/seeds.js';
import type { EnvSource, Isolation } from '../../envs/contract.js';
import { FAILED, TRUNCATED } from '../../envs/group-state.js';
import { noteOtherWork } from '../../telemetry/meter.js';
import type { Lineup } from '../cast.js';
import type { GroupView, Output } from '../group.js';
import { randomLineup } from '../lineup.js';
import { fixedPlan } from '../plan.js';
import { Rollout } from '../rollout.js';
import { Counters } from './counters.js';
import { Transcript } from './transcript.js';

/** However slow its steps, an episode is not cut for time before this many. */
const LEAST_STEPS = 3;
/** What the loop adds to each reset and step of one environment. */
const CALL_MS = { hosted: 0.2, inThread: 0.005 };

export interface Stage {
  source: EnvSource;
  inference: Inference<unknown>;
  /** Whom a crash is charged to. */
  ticket: number;
  maxSteps?: number;
}

/** When a playing is cut short. It always ends with the episode. */
export interface Limit {
  steps?: number;
  /** Of work, as `Player.ms` counts it. */
  ms?: number;
  /** Time does not cut it before this step. */
  throughStep?: number;
  /** Goes on with random actions where the transcript has no more. */
  improvise?: boolean;
  /** Stops at the first observation that is not the transcript's. */
  untilDifferent?: boolean;
  /** Looks at the instance's counters, whether or not that is due. */
  looks?: boolean;
}

interface Playing {
  script: Transcript;
  limit: Limit;
  /** The script's place among the episodes that run side by side. */
  episode: number;
  played: Transcript;
  startMs: number;
}

export class Player {
  /** The work that it has done. A busy machine adds little to this, and so does not shorten a check. */
  ms = 0;
  readonly counters = new Counters();
  /** Those in which it took a step. */
  episodes = 0;
  steps = 0;
  /** Of the last playing: how it failed, or how the start of an instance beside it did. */
  failure: Failure | undefined;
  readonly #rollout: Rollout;
  readonly #lineup: Lineup;
  readonly #seeds: number[] = [];
  #playing!: Playing;
  #calledMs = 0;
  #inCall = false;
  #died = false;

  /** With several `slots`, the others play random actions on other seeds meanwhile. */
  constructor(
    private readonly stage: Stage,
    private readonly isolation: Isolation,
    private readonly options: { slots?: number; beforeStep?: () => unknown; onStep?: (ms: number) => void } = {},
  ) {
    const { source, inference, maxSteps } = stage;
    const { slots = 1 } = options;
    this.#lineup = randomLineup(source);
    this.#rollout = new Rollout({
      ...{ source, inference, maxSteps, isolation, seed: 0, seeds: this.#seeds },
      plan: fixedPlan(1, source.fixedSlots ?? slots, slots),
      // A fault that happens once says nothing about the episode, unless the company is what is being tried.
      attempts: slots > 1 ? 1 : 2,
      createOutput: (group) => this.#outputFor(group),
    });
  }

  /** Whether the last playing shows nothing, as no instance would start, or it hung or crashed. */
  get gaveUp(): boolean {
    return this.failure !== undefined && (this.failure.phase === 'start' || this.#died);
  }

  get hostCpuMs(): number {
    return this.#rollout.usage('cpuMs');
  }

  /** Plays random actions from a seed. */
  improvise(seed: number, limit: Limit): Promise<Transcript> {
    const script = new Transcript(seed);
    script.close();
    return this.play(script, { ...limit, improvise: true });
  }

  /** The script may still be being written, and is then followed a step behind. */
  async play(script: Transcript, limit: Limit = {}): Promise<Transcript> {
    await script.reach(2);
    if (script.steps < 0 && !limit.improvise) return script;
    const { slots: count = 1 } = this.options;
    const episode = count > 2 ? 1 : 0;
    for (let each = 0; each < count; each++) this.#seeds[each] = (script.seed + each - episode) & MAX_SEED;
    const playing = { script, limit, episode, played: new Transcript(script.seed), startMs: this.ms };
    this.#playing = playing;
    this.#noteCall();
    const { details } = await this.#rollout.run({ ticket: this.stage.ticket, lineup: this.#lineup, first: 0, count });
    const failures = [...details.values()].flatMap(({ failure }) => failure ?? []);
    this.failure = details.get(episode)?.failure ?? failures.find(({ phase }) => phase === 'start');
    playing.played.close({ failed: this.failure !== undefined });
    if (playing.played.steps > 0) this.episodes++;
    return playing.played;
  }

  close(): Promise<void> {
    return this.#rollout.close();
  }

  #outputFor(group: GroupView): Output {
    const { state, fresh, running, shardOf } = group;
    const callMs = CALL_MS[this.stage.source.hosted ? 'hosted' : 'inThread'];
    // A host's clock leaves out the making of an instance.
    const timeCall = (made = false): number => {
      const clock = made ? undefined : state.clock;
      const ms = clock ? clock.endMs[0]! - clock.startMs[0]! : performance.now() - this.#calledMs;
      if (this.#inCall) noteOtherWork(ms + callMs);
      this.#calledMs = performance.now();
      this.ms += ms + callMs;
      return ms;
    };
    const findSlot = (): number =>
      shardOf.findIndex((open, slot) => open && state.episode[slot] === this.#playing.episode);
    const see = (): void => {
      const slot = findSlot();
      if (slot >= 0 && state.ended[slot] !== FAILED) {
        this.#playing.played.addResult(state, slot);
        if (!state.ended[slot] && !this.#isOver(state.step[slot]!)) return;
      }
      for (const each of shardOf.keys()) if (shardOf[each] && !state.ended[each]) state.ended[each] = TRUNCATED;
    };
    return {
      began: () => {
        const playing = this.#playing;
        timeCall(this.isolation.freshInstance);
        this.counters.afterReset(() => group.env.counters?.(), playing.limit.looks);
        if (fresh.has(findSlot()))
          Object.assign(playing, { played: new Transcript(playing.script.seed), startMs: this.ms });
        see();
      },
      // The script must be a step ahead, to tell whether the next step is its last.
      ready: () => this.#playing.script.reach(state.step[running.slots[0]!]! + 3),
      acted: () => {
        const { script, played } = this.#playing;
        const slot = findSlot();
        if (slot < 0) return;
        if (state.step[slot]! < script.steps) script.copyActions(state, slot);
        played.addActions(state, slot);
        this.#noteCall();
        this.options.beforeStep?.();
      },
      dropped: (slot) => (this.#died = state.faults[slot]!.kind === 'fatal'),
      stepped: () => {
        this.steps++;
        const ms = timeCall();
        this.options.onStep?.(ms);
        see();
      },
    };
  }

  /** A call that returns within the same turn has held the thread throughout. */
  #noteCall(): void {
    this.#calledMs = performance.now();
    this.#inCall = true;
    queueMicrotask(() => (this.#inCall = false));
  }

  #isOver(steps: number): boolean {
    const { script, played, limit, startMs } = this.#playing;
    if (played.closed || steps >= (limit.steps ?? Infinity)) return true;
    if (steps >= script.steps && script.closed && !limit.improvise) return true;
    if (limit.untilDifferent && steps < script.results && !played.seesAs(script, steps)) return true;
    const mayCut = limit.ms !== undefined && steps >= Math.max(LEAST_STEPS, limit.throughStep ?? 0);
    return mayCut && this.ms - startMs > limit.ms!;
  }
}

/** Runs `work` with a new player, and closes it. */
export async function withPlayer<T>(
  [stage, isolation, options]: ConstructorParameters<typeof Player>,
  work: (player: Player) => Promise<T>,
): Promise<T> {
  const player = new Player(stage, isolation, options);
  try {
    return await work(player);
  } finally {
    await player.close();
  }
}
