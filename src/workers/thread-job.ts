import { availableParallelism } from 'node:os';
import type { Assignment, ProbeReport, Task } from '../api/schemas.js';
import type { Cursor } from '../core/cursor.js';
import { InputError, StepwellError } from '../core/errors.js';
import type { Placement } from '../core/inference.js';
import type { PolicyRef } from '../core/job.js';
import { totalEpisodesOf } from '../core/lineups.js';
import type { Directive } from '../core/stages.js';
import type { CallerSource } from '../envs/callers/source.js';
import type { EnvSource } from '../envs/contract.js';
import { fileLogOf } from '../envs/file-log.js';
import { openEnv } from '../envs/open.js';
import type { CheckReport } from '../rollout/check.js';
import { fitPolicies, loadLineup, type LoadedLineup } from '../rollout/lineup.js';
import { fixedPlan, planGroups, smallestShard, type GroupPlan } from '../rollout/plan.js';
import { assertFrozen, probeEnv, unprobed, type EnvFindings } from '../rollout/probe.js';
import type { Rollout } from '../rollout/rollout.js';
import type { Lease } from './lease.js';
import type { Endpoint } from './simulation/endpoint.js';
import { FlightRecorder } from '../telemetry/recorder.js';
import type { Delivery } from '../telemetry/records.js';
import type { Parcel, ThreadConfig, Work } from './messages.js';
import { cheaperPlacement, type PassCost } from './placement.js';
import { ShardPlayer, type Played } from './shard-player.js';
import type { ThreadInference } from './thread-inference.js';

/** A group waits for a reply from each policy that plays in it, and the server must hold them all. */
const MAX_OPEN_LINEUPS = 4;

export interface ThreadContext {
  config: ThreadConfig;
  cursor: Cursor;
  inference: ThreadInference;
  deliver: (parcel: Parcel) => Promise<void>;
  onHungry: () => void;
}

/** What one thread holds for one job: its environments, warm between shards, and its policies. */
export class ThreadJob {
  /** True until it is given a task. */
  unused = true;
  readonly #job: Assignment['job'];
  readonly #source: Promise<EnvSource>;
  readonly #lineups = new Map<string, Promise<LoadedLineup>>();
  readonly #recorder: FlightRecorder | undefined;
  readonly #leases = new Set<Lease | Endpoint>();
  #shards: ShardPlayer | undefined;
  #preparing = 0;
  #reportedSteps = 0;
  #closed = false;

  constructor(
    { job, ticket, skipClose, forkServer }: Work,
    private readonly context: ThreadContext,
  ) {
    const { env, envArgs: args, resetOptions, trace: mode, slowMs, simulation } = job.settings;
    const { envRoot: root, confined, index: thread } = context.config;
    this.#job = job;
    // Tells the watchdog whose start-up this is, should the module never finish loading.
    context.cursor.enter('start', ticket, -1, 0);
    context.cursor.leave();
    const render = isFilmed(job, context.config);
    const request = {
      env,
      args,
      resetOptions,
      render,
      root,
      confined,
      skipClose,
      forkServer,
      fileLog: fileLogOf(context.config.scratchDir, job.key),
      timeoutsMs: job.timeoutsMs,
    };
    this.#source = simulation
      ? import('../envs/callers/source.js').then(({ openCallers }) => openCallers(simulation))
      : openEnv(request, context.cursor);
    const deliver = (delivery: Delivery): Promise<void> => context.deliver({ kind: 'traces', ...delivery });
    this.#recorder = mode === 'off' ? undefined : new FlightRecorder({ mode, slowMs, deliver, thread });
  }

  get #rollout(): Rollout | undefined {
    return this.#shards?.rollout;
  }

  /** The rank that a task must beat to be taken before this job's work that has not begun. */
  get backlogRank(): number {
    if (this.#preparing > 0) return Infinity;
    const full = this.#rollout && (!this.#rollout.backlog.empty || this.#rollout.openLineups >= MAX_OPEN_LINEUPS);
    return full ? this.#job.settings.priority : -Infinity;
  }

  get sated(): boolean {
    return this.#rollout?.sated ?? false;
  }

  progress(): { ticket: number; episodes: number }[] {
    return this.#rollout?.openShards.map(({ shard, settled }) => ({ ticket: shard.ticket, episodes: settled })) ?? [];
  }

  direct(directive: Directive): void {
    if (this.#recorder) this.#recorder.directive = directive;
  }

  /** The steps taken since the last call. */
  takeSteps(): number {
    const rollouts = [this.#shards, ...[...this.#leases].map(({ rollout }) => rollout)];
    const steps = rollouts.reduce((sum, rollout) => sum + (rollout?.steps ?? 0), 0) - this.#reportedSteps;
    this.#reportedSteps += steps;
    return steps;
  }

  /** Gets ready for the job's first shard. */
  async warmUp(): Promise<void> {
    await Promise.all([this.#source, this.context.inference.warmUp(this.#job)]);
  }

  /** Finds out, before the first episode, whether the environment and the policies fit, and how to run them. */
  probe({ ticket, strikes }: Work): Promise<ProbeReport> {
    const choosing = this.#choose();
    return this.#prepare(async (source) => {
      const { settings, policies } = this.#job;
      const choice = await choosing;
      const inference = await this.context.inference.at(choice.placement);
      const load = (policy: PolicyRef, device: string): Promise<LoadedLineup> =>
        this.#lineup(source, policy, device, choice.placement);
      const { models, device, unfit } = await fitPolicies(policies, this.#job.device, load);
      if (models.length > 0) assertFrozen(source, settings);
      const { history } = this.#job;
      const options = { ...settings, source, inference, ticket };
      const found = settings.simulation
        ? (await import('./simulation/endpoint.js')).FINDINGS
        : strikes.some(({ episode }) => episode >= 0)
          ? unprobed(options, history)
          : await probeEnv(options, history);
      const { verdict } = found;
      if (settings.stream) (await import('./stream-fit.js')).assertCanStream(source, verdict.isolation, settings);
      const placement = choice.open ? this.#cheaper(source, found, choice.pass!) : choice.placement;
      return {
        ...found,
        inference: placement,
        fixedPassMs: choice.pass && Math.max(0, choice.pass.oneRowMs - choice.pass.rowMs),
        fingerprint: source.fingerprint,
        device,
        unfit,
        smallestShard: smallestShard(this.#plan(source, { ...found, inference: placement }), found.cost),
        reproducible: verdict.reproducible && models.every(({ served }) => served.reproducible),
        notes: [
          ...(settings.stream ? [] : (source.updating ?? [])),
          ...verdict.notes,
          ...models.flatMap(({ name, served }) => served.notes.map((note) => `${name}: ${note}`)),
        ],
        loads: models.map(({ served, startMs, durationMs }) => ({
          hash: served.hash,
          agoMs: performance.now() - startMs,
          durationMs,
          parts: served.load,
        })),
      };
    });
  }

  check({ ticket }: Work): Promise<CheckReport> {
    const choosing = this.#choose();
    return this.#prepare(async (source) => {
      const { settings, policies, device } = this.#job;
      const { placement } = await choosing;
      const inference = await this.context.inference.at(placement);
      const policy = policies.find(({ hash }) => hash !== 'random');
      const lineup = policy && (await this.#lineup(source, policy, device, placement));
      const { checkEnv } = await import('../rollout/check.js');
      return checkEnv({ ...settings, source, inference, ticket, lineup });
    });
  }

  async play(work: Work, task: Task & { kind: 'shard' }): Promise<Played> {
    const { job, ticket, reruns, strikes } = work;
    const probe = job.probe!;
    const { config, deliver, onHungry } = this.context;
    const { playing } = await this.#prepare(async (source) => {
      assertSameEnv(source, job);
      const lineup = await this.#lineup(source, task.policy, job.device, probe.inference);
      const inference = await this.context.inference.at(probe.inference);
      const module = job.settings.record ? await import('../rollout/recording.js') : undefined;
      const { episode, stepsPerFrame } = job.settings.replay ?? {};
      const film = isFilmed(job, config)
        ? new (await import('../rollout/film.js')).Film(source, episode!, stepsPerFrame!)
        : undefined;
      if (this.#closed) throw new StepwellError('The job has ended.');
      const plan = this.#plan(source, probe);
      const dir = config.local ? job.dir : undefined;
      this.#shards ??= new ShardPlayer({
        job,
        config,
        source,
        inference,
        plan,
        film,
        recording: module && new module.Recording({ ...job, source, plan, dir, deliver }),
        recorder: this.#recorder,
        onHungry,
      });
      await this.#shards.join(work);
      return { playing: this.#shards.play({ ...task, ticket, lineup, reruns, strikes }, work) };
    });
    onHungry();
    const played = await playing;
    // Kept steps must reach the scheduler before the commit that they belong to, or that may end the job.
    if (this.#recorder?.keepsAll || this.#rollout?.openShards.length === 0) await this.#recorder?.endWindow();
    return played;
  }

  /** Holds a stream's or a simulation's lease until it is over. */
  async hold({ job, ticket }: Work, task: Task & { kind: 'lease' }): Promise<void> {
    const lease = await this.#prepare(async (source) => {
      assertSameEnv(source, job);
      const { config } = this.context;
      const { cost, verdict, inference: placement } = job.probe!;
      const { isolation } = verdict;
      const inference = await this.context.inference.at(placement);
      const { settings, policies, device } = job;
      if (settings.simulation) {
        const { Endpoint } = await import('./simulation/endpoint.js');
        const lineup = await this.#lineup(source, policies[0]!, device, placement);
        const recorder = this.#recorder;
        return new Endpoint({ job, task, ticket, config, source: source as CallerSource, inference, recorder, lineup });
      }
      const { Lease } = await import('./lease.js');
      return new Lease({
        ...{ task, ticket, source, isolation, inference, recorder: this.#recorder },
        ...{
          seed: settings.seed,
          maxSteps: settings.maxSteps,
          stream: settings.stream!,
          opponents: settings.opponents,
        },
        scheduler: config.scheduler!,
        token: config.token,
        plan: planGroups(source, cost, isolation, { slots: task.envs, envsPerHost: settings.envsPerHost, placement }),
        loadLineup: (hash) =>
          loadLineup(inference, source, { ...policies[0]!, hash }, { ...settings, device, record: true }),
      });
    });
    if (this.#closed) return lease.close();
    this.#leases.add(lease);
    this.context.onHungry();
    await lease.run().finally(() => {
      this.#leases.delete(lease);
      this.#reportedSteps -= lease.rollout?.steps ?? 0;
    });
    await this.#recorder?.endWindow();
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#leases].map((lease) => lease.close()));
    this.#recorder?.close();
    await this.#shards?.close(new StepwellError('The job has ended.'));
    await this.#source.then((source) => source.close()).catch(() => undefined);
  }

  async #prepare<T>(prepare: (source: EnvSource) => Promise<T>): Promise<T> {
    this.unused = false;
    this.#preparing++;
    try {
      return await prepare(await this.#source);
    } finally {
      this.#preparing--;
    }
  }

  /** Begins at once, so that policies load while the environment starts. */
  #choose(): ReturnType<ThreadInference['choose']> {
    const choosing = this.context.inference.choose(this.#job);
    // An environment that cannot start is the first thing to report.
    choosing.catch(() => undefined);
    return choosing;
  }

  #cheaper(source: EnvSource, found: EnvFindings, pass: PassCost): Placement {
    const env = { ...found.cost, hosted: source.hosted, agents: source.agents.length };
    const plan = this.#plan(source, { ...found, inference: 'shared' });
    return cheaperPlacement({ pass, env, plan, threads: this.context.config.threads, cores: availableParallelism() });
  }

  #lineup(source: EnvSource, policy: PolicyRef, device: string, placement: Placement): Promise<LoadedLineup> {
    const key = `${policy.hash} ${placement}`;
    const lineup =
      this.#lineups.get(key) ??
      this.context.inference
        .at(placement)
        .then((inference) => loadLineup(inference, source, policy, { ...this.#job.settings, device }));
    this.#lineups.set(key, lineup);
    return lineup;
  }

  #plan(source: EnvSource, probe: Pick<ProbeReport, 'cost' | 'verdict' | 'inference' | 'fixedPassMs'>): GroupPlan {
    const { numEnvs, envsPerHost } = this.#job.settings;
    const { index, threads, oneAtATime } = this.context.config;
    if (oneAtATime) return fixedPlan(1, source.fixedSlots ?? 1, 1);
    return planGroups(source, probe.cost, probe.verdict.isolation, {
      slots: numEnvs && Math.max(1, Math.ceil((numEnvs - index) / threads)),
      envsPerHost,
      episodes: Math.ceil(totalEpisodesOf(this.#job) / threads) || undefined,
      placement: probe.inference,
      fixedPassMs: probe.fixedPassMs,
    });
  }
}

/** The film is written straight to the run folder, so a cluster makes none. */
function isFilmed({ settings }: Assignment['job'], { local = false }: ThreadConfig): boolean {
  return local && settings.replay?.stepsPerFrame !== undefined;
}

function assertSameEnv({ fingerprint }: EnvSource, { settings, probe }: Assignment['job']): void {
  if (fingerprint === probe!.fingerprint) return;
  throw new InputError(
    `This worker's ${settings.env} differs, in code or version, from the one that the job began with. ` +
      'Give every worker the same files and packages.',
  );
}
