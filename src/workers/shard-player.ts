/** Plays one job's shards on one thread, in the way that its verdict says, with the replays that check them. */
import type { Assignment } from '../api/schemas.js';
import type { ReplayReport } from '../core/checks.js';
import { REPLAYING } from '../core/cursor.js';
import type { EpisodeBlock } from '../core/episodes.js';
import { StepwellError } from '../core/errors.js';
import type { Inference } from '../core/inference.js';
import type { EnvSource } from '../envs/contract.js';
import type { Shard } from '../rollout/backlog.js';
import { Replays } from '../rollout/checks/replays.js';
import { takesTurns } from '../rollout/checks/verdicts.js';
import type { Film } from '../rollout/film.js';
import type { GroupView, Output } from '../rollout/group.js';
import type { GroupPlan } from '../rollout/plan.js';
import type { RecordedShard, Recording } from '../rollout/recording.js';
import { Rollout } from '../rollout/rollout.js';
import type { FlightRecorder } from '../telemetry/recorder.js';
import type { ThreadConfig, Work } from './messages.js';

/** A failed episode is tried once more on the same seed. */
const ATTEMPTS = 2;
/** Of the episodes that a kept instance plays only to reach a later one. */
const NO_TASK = -1;

export interface ShardPlayerOptions {
  job: Assignment['job'];
  config: ThreadConfig;
  source: EnvSource;
  inference: Inference<unknown>;
  plan: GroupPlan;
  film?: Film;
  recording?: Recording;
  recorder?: FlightRecorder;
  onHungry: () => void;
}

export interface Played {
  /** Absent if a replay went differently. */
  block?: EpisodeBlock;
  replay?: ReplayReport;
}

export class ShardPlayer {
  rollout: Rollout;
  readonly #replays: Replays;
  #earlierSteps = 0;
  #closed = false;

  constructor(private readonly options: ShardPlayerOptions) {
    const { job, config, source, inference } = options;
    const { settings, policies } = job;
    const { verdict, cost } = job.probe!;
    const exclusive = takesTurns(verdict.isolation) || config.oneAtATime;
    this.#replays = new Replays({
      subject: { ...settings, source, inference, ticket: REPLAYING, exclusive, stateful: verdict.isolation.kept },
      verdict,
      cost,
      policies: policies.length,
    });
    this.rollout = this.#newRollout();
  }

  get steps(): number {
    return this.#earlierSteps + this.rollout.steps;
  }

  /** A cluster's worker may have other files than the one that probed the job. */
  async join({ job: { history }, skipReplays }: Work): Promise<void> {
    if (!this.options.config.local && !skipReplays && history?.verdict?.reproducible)
      await this.#replays.join(history.references);
  }

  async play(shard: Shard & RecordedShard, { job: { probe, history }, skipReplays }: Work): Promise<Played> {
    const { recording, film, job } = this.options;
    const run = (): Promise<EpisodeBlock> =>
      probe!.verdict.isolation.kept ? this.#runInOrder(shard) : this.rollout.run(shard);
    const play = (): Promise<EpisodeBlock> => recording?.record(shard, run) ?? run();
    if (skipReplays) return { block: await play() };
    const { result, report } = await this.#replays.play(shard, history?.references ?? [], play);
    if (result) await film?.save(job.dir!);
    return { block: result, replay: report };
  }

  async close(reason: Error): Promise<void> {
    this.#closed = true;
    await Promise.all([this.rollout.close(reason), this.#replays.close()]);
  }

  /** On an instance that has played all of the policy's earlier episodes, and nothing else. */
  async #runInOrder(shard: Shard): Promise<EpisodeBlock> {
    if (shard.first > 0)
      await this.rollout.run({ ticket: NO_TASK, lineup: shard.lineup, first: 0, count: shard.first });
    const block = await this.rollout.run(shard);
    await this.rollout.close();
    if (this.#closed) return block;
    this.#earlierSteps += this.rollout.steps;
    this.rollout = this.#newRollout();
    return block;
  }

  #newRollout(): Rollout {
    const { job, config, source, inference, plan, film, recording, recorder, onHungry } = this.options;
    const { seed, seeds, maxSteps } = job.settings;
    const { isolation, checked } = job.probe!.verdict;
    return new Rollout({
      ...{ source: film?.source ?? source, inference, seed, seeds, maxSteps, isolation, plan, recorder, onHungry },
      // A second attempt would be on a new instance, and so would not be the same episode.
      attempts: isolation.kept ? 1 : ATTEMPTS,
      careful: config.oneAtATime,
      createOutput: recording?.createOutput,
      watch: isolation.kept ? stopAtLoss : checked ? this.#replays.watch : undefined,
    });
  }
}

/** An episode that is not at fault would be played again on a new instance, with nothing in the results to show it. */
function stopAtLoss({ state }: GroupView): Output {
  return {
    stepped: () => undefined,
    dropped(slot) {
      const { kind, message } = state.faults[slot]!;
      if (kind === 'error' || kind === 'fatal') return;
      throw new StepwellError(`The kept instance was lost at seed ${state.seed[slot]}: ${message} Run the job again.`);
    },
  };
}
