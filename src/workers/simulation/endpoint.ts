/** A thread's share of a simulation. It runs beside the thread's other work, until the scheduler hangs up. */
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Assignment, Task } from '../../api/schemas.js';
import type { FromEndpoint, LearnerSpec, ToEndpoint } from '../../api/simulation-protocol.js';
import { openLease } from '../../api/upgrade.js';
import { messageOf } from '../../core/errors.js';
import { durationMs } from '../../core/job.js';
import { episodeSeed } from '../../core/seeds.js';
import { STAGE, type Stage } from '../../core/stages.js';
import { CallerSource, type CallerEnv } from '../../envs/callers/source.js';
import type { Lineup } from '../../rollout/cast.js';
import type { GroupView, Output } from '../../rollout/group.js';
import { Ledger } from '../../rollout/ledger.js';
import { loadLineup, type PolicyInference } from '../../rollout/lineup.js';
import { SHARED } from '../../rollout/checks/verdicts.js';
import { fixedPlan } from '../../rollout/plan.js';
import type { EnvFindings } from '../../rollout/probe.js';
import { Rollout } from '../../rollout/rollout.js';
import type { FlightRecorder } from '../../telemetry/recorder.js';
import { Line } from '../../wire/line.js';
import type { ThreadConfig } from '../messages.js';
import { assertCanStream } from '../stream-fit.js';
import type { VersionedInference } from '../versions.js';
import { Episodes } from './episodes.js';
import { serveSimulators } from './http.js';
import { Learning } from './learning.js';

/** What stands for a probe's findings, as there is no environment here to try. */
export const FINDINGS: EnvFindings = {
  cost: { stepMs: 1, cpuShare: 1 },
  verdict: { isolation: SHARED, reproducible: false, checked: false, ignored: [], notes: [] },
};

export interface EndpointOptions {
  job: Assignment['job'];
  task: Task & { kind: 'lease' };
  ticket: number;
  config: ThreadConfig;
  source: CallerSource;
  inference: VersionedInference;
  recorder: FlightRecorder | undefined;
  /** Who plays where no learner does. */
  lineup: Lineup;
}

export class Endpoint {
  readonly rollout: Rollout;
  readonly #ledger: Ledger;
  readonly #episodes: Episodes;
  #learners = new Map<number, Learning>();
  /** The job's line-ups with the learners in their seats. Episodes that are under way keep the one that they have. */
  #seated = new WeakMap<Lineup, Lineup>();
  readonly #learnersOf = new WeakMap<Lineup, Learning[]>();
  #line: Line<ToEndpoint, FromEndpoint> | undefined;
  #server: Server | undefined;
  #failure: { error: unknown } | undefined;
  #finishing: Promise<void> | undefined;

  constructor(private readonly options: EndpointOptions) {
    const { job, task, ticket, source, inference, recorder } = options;
    const { settings, policies } = job;
    const { seed, maxSteps, record, stepTimeout } = settings;
    const plan = fixedPlan(task.envs, 1, task.envs);
    this.#ledger = new Ledger({
      policy: policies[0]!,
      recording: record ? { source, settings, plan } : undefined,
      send: (type, first, data) =>
        this.#line!.ask({ type, first }, [{ name: type, dtype: 'uint8', shape: [data.length], data }]),
      onError: this.#fail,
    });
    // A learner's requests go through its versions, which must know when the last one for an old version is answered.
    const routed: PolicyInference = {
      load: (hash, device) => inference.load(hash, device),
      request: (policy, ...rest) => {
        for (const learning of this.#learners.values()) {
          if (learning.plays(policy)) return learning.versions.request(policy, ...rest);
        }
        return inference.request(policy, ...rest);
      },
    };
    this.rollout = new Rollout({
      ...{ source, seed, maxSteps, plan, recorder, inference: routed, isolation: SHARED, attempts: 1 },
      // A fragment that is not full waits in its group.
      lastParkedFirst: true,
      createOutput: (group) => new SlotOutputs(group, this.#ledger.outputFor(group), this.#learnersOf),
    });
    this.#episodes = new Episodes({
      ...{ source, seed, ledger: this.#ledger, maxOpen: task.envs },
      expiry: { text: stepTimeout, ms: durationMs(stepTimeout) },
      onStart: (episode) => this.#line!.tell({ type: 'started', episode }),
      play: (first) => {
        const playing = this.rollout.run({
          ticket,
          first,
          count: 1,
          lineup: this.#lineupFor(episodeSeed(seed, first)),
        });
        playing.catch(this.#fail);
        return playing;
      },
    });
  }

  /** Resolves when the lease is over. Rejects when this worker cannot go on with the job. */
  async run(): Promise<void> {
    const { task, source, config } = this.options;
    const { scheduler, token, host = '127.0.0.1' } = config;
    try {
      const { agents } = source;
      this.#server = await serveSimulators({ jobId: task.jobId, host, token, agents, episodes: this.#episodes });
      const socket = await openLease(scheduler!, token, task.id);
      if (!socket || this.#finishing) return void socket?.destroy();
      this.#line = new Line(socket, ({ header }) => this.#handle(header));
      const { address, port } = this.#server.address() as AddressInfo;
      this.#line.tell({ type: 'hello', host: address, local: socket.localAddress!, port });
      await this.#line.closed;
    } finally {
      await this.close();
    }
    if (this.#failure) throw this.#failure.error;
  }

  async close(): Promise<void> {
    await this.#finish();
    this.#line?.close();
    this.#server?.close().closeAllConnections();
  }

  async #handle(message: ToEndpoint): Promise<void> {
    switch (message.type) {
      case 'numbers':
        return this.#episodes.addNumbers(message);
      case 'learners':
        return this.#seat(message.learners);
      case 'prepare':
        return this.#learners.get(message.learner)!.versions.prepare(message.hash);
      case 'switch':
        return this.#learners.get(message.learner)!.versions.switchTo(message.hash, message.version);
      case 'retire':
        return this.#learners.get(message.learner)!.versions.retire(message.hash);
      case 'learnt':
        return this.#learners.get(message.learner)?.learnt(message);
      case 'finish':
        return this.#finish();
    }
  }

  /** @throws InputError when a new learner's policy does not fit its seats, which changes nothing. */
  async #seat(specs: readonly LearnerSpec[]): Promise<void> {
    const learners = new Map<number, Learning>();
    for (const spec of specs) learners.set(spec.id, this.#learners.get(spec.id) ?? (await this.#admit(spec)));
    for (const [id, learning] of this.#learners)
      if (specs.find((spec) => spec.id === id)?.left ?? true) learning.leave();
    this.#learners = learners;
    this.#seated = new WeakMap();
  }

  #lineupFor(seed: number): Lineup {
    const drawn = this.options.lineup.draw?.(seed) ?? this.options.lineup;
    let lineup = this.#seated.get(drawn);
    if (lineup) return lineup;
    const learners = [...this.#learners.values()];
    const players = [...drawn.players];
    for (const learning of learners) learning.takeSeats(players);
    this.#seated.set(drawn, (lineup = { name: drawn.name, players }));
    this.#learnersOf.set(lineup, learners);
    return lineup;
  }

  async #admit(spec: LearnerSpec): Promise<Learning> {
    const { job, source, inference } = this.options;
    const seated = new CallerSource(
      spec.seats.map((seat) => source.agents[seat]!),
      source.multiAgent,
    );
    const stream = { ...spec, seats: undefined };
    assertCanStream(seated, SHARED, { ...job.settings, opponents: undefined, stream });
    const how = { device: job.device, actions: spec.actions, record: true, guest: true };
    const { players } = await loadLineup(inference, seated, spec, how);
    return new Learning({
      ...{ spec, inference, players: [...players], multiAgent: source.multiAgent },
      send: (header, tensors) => this.#line!.tell(header, tensors),
    });
  }

  #finish(): Promise<void> {
    return (this.#finishing ??= Promise.resolve().then(async () => {
      const cause = this.#failure ? `: ${messageOf(this.#failure.error)}` : ', or the job did.';
      await this.rollout.close();
      this.#episodes.close(`Cut short, as its worker stopped${cause}`);
      await Promise.all([this.#ledger.close(), this.options.recorder?.flush()]);
    }));
  }

  readonly #fail = (error: unknown): void => {
    if (!this.#finishing) this.#failure = { error };
    void this.close();
  };
}

/** A slot's steps go to the recording, and to the learners that had joined when its episode began. */
class SlotOutputs implements Output {
  waitsFor: Stage = STAGE.output;
  #outputs: Output[] = [];

  constructor(
    private readonly group: GroupView,
    private readonly recording: Output | undefined,
    private readonly learnersOf: WeakMap<Lineup, Learning[]>,
  ) {}

  ready(): Promise<unknown> | undefined {
    if (this.group.state.step[0] === 0) this.#begin();
    let held: Promise<unknown> | undefined;
    for (const output of this.#outputs) {
      const wait = output.ready?.();
      if (!wait) continue;
      held = held ? Promise.all([held, wait]) : wait;
      this.waitsFor = output.waitsFor ?? STAGE.output;
    }
    return held;
  }

  acted(): void {
    for (const output of this.#outputs) output.acted?.();
  }

  stepped(): void {
    for (const output of this.#outputs) output.stepped();
  }

  dropped(slot: number): void {
    for (const output of this.#outputs) output.dropped?.(slot);
  }

  #begin(): void {
    const { group } = this;
    const { lineup } = group.castOf[0]!;
    const env = (group as GroupView & { env: CallerEnv }).env;
    const fragments = this.learnersOf.get(lineup)?.map((learning) => learning.outputFor(group, env, lineup)) ?? [];
    this.#outputs = [this.recording, ...fragments].filter((output) => output !== undefined);
  }
}
