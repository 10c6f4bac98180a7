/**
 * A training stream whose environments are a simulation's simulators. A fragment has a column for each of them that
 * is ready, so none waits for another; one that is `maxLag` fragments ahead waits for the learner.
 */
import type { FromEndpoint, LearnerSpec } from '../api/simulation-protocol.js';
import type { Incident, ToLearner } from '../api/stream-protocol.js';
import { InputError, StepwellError } from '../core/errors.js';
import type { Timing } from '../core/inference.js';
import type { Settings } from '../core/job.js';
import { withInfinitiesSpelt } from '../core/json.js';
import { allOrFirstError } from '../core/promises.js';
import { STAGE } from '../core/stages.js';
import { didYouMean } from '../core/suggest.js';
import type { Tensor } from '../core/tensors.js';
import { openCallers, parseAgents } from '../envs/callers/source.js';
import type { Weights } from '../policy/weights.js';
import { seatingOf } from '../rollout/seats.js';
import { traceparentOf } from '../telemetry/span-tree.js';
import { newSpanIds } from '../telemetry/spans.js';
import { createMessage, type Message } from '../wire/message.js';
import { joinPieces, type Piece } from './join-pieces.js';
import type { HeldEndpoint, Joined, Simulation } from './simulation.js';

const MAX_WORK_PER_FRAGMENT = 16;

interface Waiting {
  endpoint: HeldEndpoint;
  header: FromEndpoint & { type: 'piece' };
  tensors: Tensor[];
}

let lastId = 0;

export class SimulationLearner implements Joined {
  readonly spec: LearnerSpec;
  current: Weights;
  /** Pieces that the learner has not had yet, and those that it is working on. */
  #waiting: Waiting[] = [];
  #taken: Waiting[] = [];
  #work: Timing[] = [];
  #lost: Incident[] = [];
  #asked = 0;
  #round = 0;

  /** @throws InputError for a seat that the simulation does not have. */
  constructor(
    private readonly simulation: Simulation,
    { stream, actions, opponents, maxSteps }: Settings,
    name: string,
    weights: Weights | undefined,
    private readonly send: (message: Pick<Message, 'bytes'>) => void,
  ) {
    if (!weights) throw new InputError('A learner joins a simulation with an ONNX file, not with the random policy.');
    if (opponents ?? maxSteps)
      throw new InputError("Set opponents and maxSteps in the simulation's job, not in its stream.");
    this.current = weights;
    const { envs, steps, maxLag, seats } = stream!;
    const source = openCallers(simulation.settings.simulation!);
    const names = source.agents.map((agent) => agent.name);
    const unknown = seats?.find((seat) => !names.includes(seat));
    if (unknown !== undefined) {
      throw new InputError(`The job has no agent ${unknown}.${didYouMean(unknown, names)} It has ${names.join(', ')}.`);
    }
    const { sides } = seatingOf(source, simulation.dispatch.job.policies[0]!, simulation.settings);
    const own = [...names.keys()].filter((agent) => !sides.some(({ agents }) => agents.includes(agent)));
    const indexes = seats?.map((seat) => names.indexOf(seat)) ?? own;
    this.spec = {
      id: ++lastId,
      seats: indexes,
      name,
      hash: weights.hash,
      version: 0,
      actions,
      envs,
      steps,
      maxLag,
      left: false,
    };
  }

  get over(): boolean {
    return this.spec.left || this.simulation.dispatch.over;
  }

  /** Seats the policy, and tells the learner so. @throws InputError when it does not fit, or a seat is taken. */
  async join(): Promise<void> {
    const { simulation, spec } = this;
    const agents = Object.entries(simulation.settings.simulation!.agents);
    await this.#withEndpoints(async (endpoints) => {
      const before = simulation.learners;
      const taken = spec.seats.find((seat) =>
        before.some((other) => !other.spec.left && other.spec.seats.includes(seat)),
      );
      if (taken !== undefined)
        throw new InputError(`${agents[taken]![0]} has a learner already. Close that one first.`);
      simulation.learners = [...before, this];
      try {
        await allOrFirstError(endpoints.map((endpoint) => simulation.seat(endpoint)));
      } catch (error) {
        simulation.learners = before;
        await Promise.allSettled(endpoints.map((endpoint) => simulation.seat(endpoint)));
        throw error;
      }
      simulation.dropReplaced();
      return true;
    });
    const parsed = parseAgents(simulation.settings.simulation!.agents);
    const seats = withInfinitiesSpelt(spec.seats.map((seat) => parsed[seat]!));
    const { id } = simulation.dispatch.job;
    const { parameters } = this.current;
    this.send(
      createMessage<ToLearner>({ type: 'opened', id, multiAgent: agents.length > 1, seats, parameters, notes: [] }),
    );
  }

  receive(endpoint: HeldEndpoint, header: Waiting['header'], tensors: Tensor[]): void {
    if (this.spec.left) return;
    this.#waiting.push({ endpoint, header, tensors });
    this.#deliver();
  }

  /** The learner asks for one more fragment, and so is done with the last. */
  next(): void {
    this.#asked++;
    this.#deliver();
  }

  /** Resolves to the new version's number once every endpoint acts on it. */
  async publish(weights: Weights): Promise<number> {
    const { spec, simulation } = this;
    const { hash } = weights;
    await this.#withEndpoints((threads) =>
      simulation.versions.swap(spec.hash, weights, {
        threads,
        prepare: ({ line }) => line.ask({ type: 'prepare', learner: spec.id, hash }),
        adopt: () => {
          this.current = weights;
          spec.hash = hash;
          spec.version++;
        },
        switchOver: ({ line }) => line.ask({ type: 'switch', learner: spec.id, hash, version: spec.version }),
      }),
    );
    return spec.version;
  }

  /** Its rounds are traced with the calls that wait for them. */
  asked(): void {}

  trained(ms: number): void {
    this.#note(STAGE.train, ms);
  }

  published(ms: number): void {
    this.#note(STAGE.publish, ms);
  }

  /** What the endpoint had sent is still good data. */
  lose(): void {
    if (this.#lost.length === 0)
      this.#lost.push({ firstEnv: 0, envs: this.spec.envs, message: 'A worker was lost, with its episodes.' });
  }

  /** The learner has gone. Its last version plays on, and no simulator waits for it. */
  close(): void {
    if (this.spec.left) return;
    const { simulation } = this;
    this.spec.left = true;
    this.#waiting = this.#taken = [];
    void simulation.versions.inTurn(() =>
      Promise.allSettled(simulation.serving.map((endpoint) => simulation.seat(endpoint))),
    );
  }

  /** Tries `work` in its turn until it has had an endpoint to the end. */
  async #withEndpoints(work: (endpoints: HeldEndpoint[]) => Promise<boolean>): Promise<void> {
    const { simulation } = this;
    const attempt = async (): Promise<boolean> => {
      if (this.over) throw new StepwellError('The simulation has ended.');
      return simulation.serving.length > 0 && work(simulation.serving);
    };
    while (!(await simulation.versions.inTurn(attempt))) await simulation.ready();
  }

  #note(name: string, durationMs: number): void {
    if (this.#work.length < MAX_WORK_PER_FRAGMENT)
      this.#work.push({ name, startMs: performance.now() - durationMs, durationMs });
  }

  #deliver(): void {
    while (this.#round < this.#asked) {
      this.#release();
      const taken = (this.#taken = this.#waiting.splice(0, this.spec.envs));
      if (taken.length === 0) return;
      const pieces = taken.map(({ tensors }, firstEnv) => ({ header: { firstEnv, envs: 1 }, tensors }) as Piece);
      const failures = taken.flatMap(({ header }, firstEnv) => header.failures.map((one) => ({ ...one, firstEnv })));
      const callers = taken.flatMap(({ header }) => header.traceparent ?? []);
      const traceparent = callers.find((one) => one.endsWith('1')) ?? callers[0] ?? traceparentOf(newSpanIds(), false);
      const header = { round: this.#round++, traceparent, lost: this.#lost.splice(0), failures };
      this.send(joinPieces<ToLearner>({ type: 'fragment', ...header }, pieces, taken.length));
    }
  }

  #release(): void {
    const nowMs = performance.now();
    const work = this.#work.splice(0).map((one) => ({ ...one, startMs: one.startMs - nowMs }));
    for (const endpoint of new Set(this.#taken.map((piece) => piece.endpoint))) {
      const pieces = this.#taken.flatMap((piece) => (piece.endpoint === endpoint ? piece.header.piece : []));
      endpoint.line.tell({ type: 'learnt', learner: this.spec.id, pieces, work });
    }
  }
}
