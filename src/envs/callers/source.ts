/** Simulators as environments. Each episode has a group of one slot, so that no simulator waits for another. */
import type { Call } from '../../core/call.js';
import type { AgentSpec } from '../../core/columns.js';
import type { SimulationSettings } from '../../core/job.js';
import type { EnvSource, VectorEnv } from '../contract.js';
import type { GroupState } from '../group-state.js';
import type { AgentResults } from '../modules/agent-results.js';
import { parseSpace } from '../space-schema.js';
import { resultsOf, type Body } from './calls.js';
import type { CalledEpisode, Slot } from './episode.js';

/** @throws InputError */
export function parseAgents(agents: SimulationSettings['agents']): AgentSpec[] {
  return Object.entries(agents).map(([name, { observationSpace, actionSpace }]) => ({
    name,
    observationSpace: parseSpace(observationSpace, `The observationSpace of ${name}`),
    actionSpace: parseSpace(actionSpace, `The actionSpace of ${name}`),
    wrappers: 'unknown',
  }));
}

export function openCallers({ agents }: SimulationSettings): CallerSource {
  return new CallerSource(parseAgents(agents));
}

export class CallerSource implements EnvSource {
  readonly hosted = false;
  /** None of a simulator's code is here. */
  readonly fingerprint = 'simulators';
  /** The episodes that have had their first call and wait for a slot, by number. */
  readonly waiting = new Map<number, CalledEpisode>();

  constructor(
    readonly agents: readonly AgentSpec[],
    readonly multiAgent = agents.length > 1,
  ) {}

  create(state: GroupState): VectorEnv {
    return new CallerEnv(state, this.waiting);
  }

  async close(): Promise<void> {}
}

/** Its step answers the call that is waiting, and is over when the next one comes. */
export class CallerEnv implements VectorEnv, Slot {
  readonly results: AgentResults;
  readonly caller: { call?: Call } = {};
  #episode: CalledEpisode | undefined;
  #stepped: (() => void) | undefined;

  constructor(
    private readonly state: GroupState,
    private readonly waiting: CallerSource['waiting'],
  ) {
    this.results = resultsOf(state);
  }

  reset(): void {
    const number = this.state.episode[0]!;
    const episode = (this.#episode = this.waiting.get(number));
    this.waiting.delete(number);
    if (!episode) {
      // The loop would play an episode again that failed through no fault of its own, which a simulator cannot.
      return this.state.fail(0, { kind: 'error', phase: 'policy', message: 'its forward pass failed' });
    }
    episode.env = this;
    this.caller.call = episode.call;
    this.results.acceptReset(episode.result, 0);
  }

  step(): Promise<void> {
    this.caller.call = this.#episode!.call;
    this.#episode!.act(this.results.actions(0));
    return new Promise((resolve) => (this.#stepped = resolve));
  }

  /** The call that is being decided on. The loop's timer is still to see the one before it, in `caller`. */
  get latestCall(): Call | undefined {
    return this.#episode?.call;
  }

  resume(result: Body): void {
    this.results.acceptStep(result, 0);
    this.#stepped!();
  }

  abandon(message: string): void {
    this.state.fail(0, { kind: 'error', phase: 'step', message });
    this.#stepped!();
  }

  close(): Promise<void> {
    return Promise.resolve(this.#stepped?.());
  }
}
