/**
 * One start of a job, from its submission to its last write.
 *
 *       ┌── a replay went differently ──┐
 *       ▼                               │
 *   starting ──probe reported──▶ running ──▶ completed | failed | cancelled
 *       └──▶ rejected | cancelled, and the folder is as it was before
 */
import { randomUUID } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import type { Assignment, JobStatus, LeaseTask, ProbeReport, Submission } from '../api/schemas.js';
import type { Doubt, TranscriptData } from '../core/checks.js';
import { describeFailure, stepsOf, type EpisodeBlock, type OutputKind } from '../core/episodes.js';
import { errorToData, InputError, StepwellError } from '../core/errors.js';
import { allowsCpu } from '../core/inference.js';
import { timeoutsOf, type PolicyRef, type Rejection, type Settings } from '../core/job.js';
import { distinctPolicies, modelsOf, totalEpisodesOf } from '../core/lineups.js';
import type { Log } from '../core/log.js';
import { Pending } from '../core/promises.js';
import { VERSION } from '../core/version.js';
import type { Weights } from '../policy/weights.js';
import type { RunFolder } from '../runs/folder.js';
import { assertSameJob, differentJob, FORMAT, outcomeOf, type Manifest } from '../runs/manifest.js';
import { unwritable } from '../runs/parts.js';
import { FileRecord } from './file-record.js';
import { JobChecks } from './job-checks.js';
import { JobTraces, type ShardTimes } from './job-traces.js';
import { ShardPlanner, type Planner, type ShardRange } from './shards.js';

const SAVE_SECONDS = 0.5;
const UNCONFIRMED = 'Whether episodes can be reproduced is not known: none of them could be replayed.';

export type Ending = 'completed' | 'failed' | 'cancelled' | 'rejected' | 'suspended';

/** What a job with no set number of episodes has in place of shards: a training stream, or a simulation. */
export interface Endless {
  /** The versions that an inference server may fetch, by hash. */
  readonly versions: { get(hash: string): Weights | undefined };
  readonly leases?: { attach(task: LeaseTask, socket: Duplex, revoke: () => void): void };
  plan(probe: ProbeReport): Planner;
  explainLoss(cause: string): void;
  close(): void | Promise<void>;
}

export class Job {
  readonly id: string;
  /** Changes when the job starts over, so that workers let go of all that they held for it. */
  key = randomUUID();
  readonly settings: Settings;
  /** Those with the same contents count once. */
  policies: PolicyRef[];
  readonly traces: JobTraces;
  readonly files: FileRecord;
  /** Exists once the job is running. */
  planner: Planner | undefined;
  steps = 0;
  /** The policies that were given up, by hash, with the reason. */
  readonly givenUp = new Map<string, string>();
  /** Resolves once the job's trace has been sent, after `end`. */
  exported: Promise<void> | undefined;
  /** Set when a probe has given up for want of an inference server. */
  probeNeedsServer = false;
  #shards: ShardPlanner | undefined;
  #manifest: Manifest;
  #probe: ProbeReport | undefined;
  #committed = 0;
  /** In this start. */
  #committedSteps = 0;
  #runningSinceMs = 0;
  #savedSeconds = 0;
  #filesSaved: Promise<void> | undefined;
  #ended: Pick<JobStatus, 'state' | 'error'> | undefined;
  readonly #writes = new Pending();
  readonly #checks: JobChecks;

  constructor(
    { id, settings, policies, rejected = [] }: Submission & { id: string },
    private readonly folder: RunFolder,
    cluster: string | undefined,
    log: Log,
    readonly stream?: Endless,
  ) {
    const { recorded } = folder;
    this.id = id;
    this.settings = settings;
    this.policies = distinctPolicies(policies);
    this.#manifest = {
      ...(recorded ?? { format: FORMAT, id, created: new Date().toISOString(), notes: [], seconds: 0 }),
      stepwell: VERSION,
      cluster,
      settings,
      policies,
      rejected,
      status: 'running',
      error: undefined,
      unfinished: undefined,
      starts: (recorded?.starts ?? 0) + 1,
    };
    this.files = new FileRecord(recorded?.files);
    this.#checks = new JobChecks(folder);
    this.traces = new JobTraces({ id, start: this.#manifest.starts, settings, policies }, folder, log);
  }

  get assignment(): Assignment['job'] {
    const { key, settings, policies } = this;
    const { recorded } = this.folder;
    const ranOn = recorded && modelsOf(recorded).length > 0 ? recorded.device : undefined;
    const device = this.#probe?.device ?? ranOn ?? settings.device;
    return {
      key,
      settings,
      policies,
      device,
      timeoutsMs: timeoutsOf(settings),
      trace: this.traces.ids,
      dir: this.folder.dir,
      probe: this.#probe,
      history: this.#checks.history,
    };
  }

  get needsServer(): boolean {
    if (this.#probe) return this.#probe.inference === 'shared';
    const { inference = 'auto' } = this.settings;
    const onGpu = !allowsCpu(this.assignment.device);
    const shared = inference === 'shared' || (inference === 'auto' && (onGpu || this.probeNeedsServer));
    return shared && modelsOf(this).length > 0;
  }

  status(episodesInProgress: number): JobStatus {
    return {
      id: this.id,
      env: this.settings.env,
      created: this.#manifest.created,
      priority: this.settings.priority,
      ...(this.#ended ?? { state: this.planner ? 'running' : 'starting' }),
      episodes: { done: this.#committed + episodesInProgress, total: totalEpisodesOf(this) },
      steps: this.steps,
      notes: this.#probe?.notes ?? [],
    };
  }

  /**
   * Whether this start of the job already does all that a repeated submission asks.
   *
   * @throws InputError when that is a different job.
   */
  covers({ settings, policies }: Submission): boolean {
    assertSameJob(this.#manifest, settings, policies);
    const known = new Set([...this.#manifest.policies, ...(this.#probe?.unfit ?? [])].map(({ hash }) => hash));
    return isDeepStrictEqual(settings, this.settings) && policies.every(({ hash }) => known.has(hash));
  }

  /** Records a new job at once, so that it outlives a restart. A resumed one changes nothing until it is accepted. */
  async open(): Promise<void> {
    if (!this.folder.recorded) await this.folder.saveManifest(this.#manifest);
  }

  /** The error, if the probed environment is not the one that the folder's episodes came from. */
  mismatchOf({ fingerprint, change, verdict }: ProbeReport): Error | undefined {
    const { env } = this.settings;
    if ((this.#manifest.fingerprint ?? fingerprint) !== fingerprint)
      return differentJob([`the code or version of ${env} has changed`]);
    if (change && this.#checks.inDoubt) {
      return new InputError(
        `${env}, or data that it reads, changed while the job ran: ${change}. The episodes that this may have reached ` +
          'were discarded. Undo the change and repeat the job to resume it, or choose another --out.',
      );
    }
    if (change) return differentJob([`${env}, or data that it reads, has changed: ${change}`]);
    const { history } = this.#checks;
    if (!history || history.verdict || !verdict.isolation.kept) return undefined;
    return differentJob([
      `its episodes were not played in order on one instance, as ${env} needs (--instances new goes on as they began)`,
    ]);
  }

  async accept(probe: ProbeReport): Promise<void> {
    const { fingerprint, device, inference, notes } = probe;
    const { kept, freshInstance } = probe.verdict.isolation;
    const discards = this.#checks.inDoubt;
    if (!this.stream) await this.#write(this.#checks.accept(probe));
    if (discards) this.#countDiscard();
    this.#leaveOut(probe.unfit);
    const { episodes, replay } = this.settings;
    const gaps = this.policies.flatMap((policy) =>
      replay
        ? { first: replay.episode, count: 1, policy }
        : this.folder.gaps(policy.hash, episodes).map((gap) => ({ ...gap, policy })),
    );
    this.#probe = probe;
    const instances = kept ? 'kept' : freshInstance ? 'new' : 'reused';
    const reproducible = this.#isReproducible;
    this.#manifest = { ...this.#manifest, fingerprint, device, inference, instances, reproducible, notes };
    if (!this.folder.hasEpisodes) this.#manifest.flawed = undefined;
    this.traces.noteProbe(probe);
    this.#runningSinceMs = performance.now();
    this.#shards = new ShardPlanner(this.stream ? [] : gaps, probe.smallestShard, kept);
    this.#committed = totalEpisodesOf(this) - this.#shards.remaining;
    await this.#saveManifest();
    this.planner = this.stream?.plan(probe) ?? this.#shards;
  }

  /** A replay that began no earlier than `sinceMs` has given the same as the job did. */
  async notePassed(references: TranscriptData[], sinceMs: number): Promise<void> {
    await this.#write(this.#checks.notePassed(references, sinceMs));
    this.#manifest.reproducible = this.#isReproducible;
  }

  /** Goes back to `starting`, for a probe to find out why a replay went differently. */
  async startOver(taskId: string, doubt: Doubt, commitsUnderWay: Promise<unknown>): Promise<void> {
    this.planner = undefined;
    this.key = randomUUID();
    await Promise.all([this.discard(taskId), commitsUnderWay]);
    await this.#write(this.#checks.noteDoubt(doubt));
    this.givenUp.clear();
    this.#committed = this.#committedSteps = this.steps = 0;
    this.#manifest.reproducible = false;
    this.#countDiscard();
    await this.#saveManifest();
  }

  stage(taskId: string, kind: OutputKind, bytes: Uint8Array): Promise<void> {
    return this.#write(this.folder.stage(taskId, kind, bytes));
  }

  discard(taskId: string): Promise<void> {
    return this.#write(this.folder.discard(taskId));
  }

  async commit(
    taskId: string,
    shard: ShardRange,
    block: EpisodeBlock,
    file: Uint8Array,
    times: ShardTimes,
  ): Promise<void> {
    const { policy } = shard;
    await this.#saveFiles();
    this.#checks.noteCommit({ ...shard, hash: policy.hash });
    await this.#write(this.folder.commit(taskId, { ...shard, hash: policy.hash }, file));
    this.#committed += shard.count;
    this.#committedSteps += stepsOf(block);
    this.#manifest.seconds += this.#lap();
    this.#manifest.flawed ||= block.returns.includes(NaN);
    // Otherwise a run that is killed would keep the steps and lose the time that they took.
    if (this.#manifest.seconds > this.#savedSeconds + SAVE_SECONDS) await this.#saveManifest();
    this.traces.noteShard(shard, times);
    const failure = this.#shards!.finish(policy, block);
    if (!failure || this.#committed === totalEpisodesOf(this)) return;
    const example = describeFailure({ ...failure, detail: undefined }, block.seeds[0]!);
    this.givenUp.set(policy.hash, `Stopped ${policy.name} early, as its first episodes all failed alike. ${example}`);
  }

  /** Saves what would otherwise be lost if the process were killed. */
  async checkpoint(): Promise<void> {
    if (this.planner) await this.#write(this.traces.checkpoint());
  }

  /** A job that is `suspended` stays `running` in its folder, for the next scheduler to resume. */
  async end(ending: Ending, cause?: unknown): Promise<void> {
    await this.stream?.close();
    if (this.stream && this.#probe) this.#manifest.seconds += this.#lap();
    await this.#writes.settled();
    if (!this.stream && ending !== 'completed' && this.steps > this.#committedSteps) {
      this.#manifest.unfinished = { steps: this.steps - this.#committedSteps, seconds: this.#lap() };
    }
    if (ending === 'completed' && !this.stream && !this.#checks.confirmed)
      this.#manifest.notes = [...this.#manifest.notes, UNCONFIRMED];
    const state = ending === 'suspended' ? 'cancelled' : outcomeOf(ending, this.#manifest);
    let ended = { state, error: cause === undefined ? undefined : errorToData(cause) };
    // A job that is refused before its first result leaves its folder free for the corrected one.
    const began = this.#probe && (ending !== 'rejected' || this.folder.hasEpisodes);
    try {
      if (began) {
        const status = ending === 'suspended' ? 'running' : ending === 'rejected' ? 'failed' : ending;
        ({ exported: this.exported } = await this.traces.finish(ended.error?.message));
        await this.folder.saveManifest({ ...this.#manifest, status, error: ended.error?.message });
      }
      await (began || ending === 'suspended' ? this.folder.close() : this.folder.abandon());
    } catch (error) {
      ended = { state: 'failed', error: errorToData(this.#writeError(error)) };
      await this.folder.close().catch(() => undefined);
    }
    this.#ended = ended;
  }

  /** No episode is in the folder before the files that it was played with are. */
  #saveFiles(): Promise<void> | undefined {
    if (this.#manifest.files === this.files.hashes) return this.#filesSaved;
    this.#manifest.files = this.files.hashes;
    return (this.#filesSaved = this.#saveManifest());
  }

  #countDiscard(): void {
    this.#manifest.discards = (this.#manifest.discards ?? 0) + 1;
  }

  get #isReproducible(): boolean {
    return this.#probe!.reproducible && (this.stream !== undefined || this.#checks.confirmed);
  }

  #saveManifest(): Promise<void> {
    this.#savedSeconds = this.#manifest.seconds;
    return this.#write(this.folder.saveManifest(this.#manifest));
  }

  #leaveOut(unfit: ProbeReport['unfit']): void {
    const errors = new Map(unfit.map(({ hash, error }) => [hash, error]));
    const { policies, rejected } = this.#manifest;
    // A tournament's unfit player is in many pairings, and is named once.
    const more = new Map<string, Rejection>();
    for (const policy of policies) {
      const error = errors.get(policy.hash);
      const { name } = policy.pair?.find((player) => error?.startsWith(`Policy ${player.name}:`)) ?? policy;
      if (error) more.set(name, { name, error });
    }
    const fits = ({ hash }: PolicyRef): boolean => !errors.has(hash);
    this.policies = this.policies.filter(fits);
    this.#manifest = { ...this.#manifest, policies: policies.filter(fits), rejected: [...rejected, ...more.values()] };
  }

  /** The seconds since the last lap. */
  #lap(): number {
    const sinceMs = this.#runningSinceMs;
    this.#runningSinceMs = performance.now();
    return (this.#runningSinceMs - sinceMs) / 1000;
  }

  async #write(write: Promise<unknown>): Promise<void> {
    await this.#writes.add(write).catch((error: unknown) => {
      throw this.#writeError(error);
    });
  }

  #writeError(error: unknown): Error {
    return error instanceof StepwellError ? error : unwritable(this.folder.dir, error);
  }
}
