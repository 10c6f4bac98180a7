import { TERMINATED, TRUNCATED, type GroupState } from '../group-state.js';
import { ByAgent } from './by-agent.js';
import { Breach } from './faults.js';
import {
  addMetrics,
  endingOf,
  infoOf,
  isLastStep,
  maskIn,
  MaskWriter,
  noteParts,
  requireEnding,
  resultOf,
  rewardOf,
} from './results.js';
import { isRecord, readerOf, writerOf } from './values.js';

type Infos = Readonly<Record<string, unknown>>;
const NO_INFOS: Infos = Object.freeze({});
/** What is surely meant as a mask, however it is spelt. */
const MASK_KEY = /^action[ _-]?masks?$/i;

/**
 * Results by agent name. An agent joins with its first observation, acts after each step that gives it one, and ends
 * once. The episode ends when all that joined have ended.
 */
export class AgentResults {
  readonly #agents;
  readonly #names;
  /** The parts of the result that is being accepted. */
  readonly #given;

  /** `listedIn` is where a user has named the agents. */
  constructor(
    private readonly state: GroupState,
    listedIn: string,
  ) {
    this.#names = new Set(state.agents.map(({ spec }) => spec.name));
    const part = (what: string): ByAgent => new ByAgent([...this.#names], what, listedIn);
    this.#given = {
      observations: part('observations'),
      rewards: part('rewards'),
      terminations: part('terminations'),
      truncations: part('truncations'),
    };
    this.#agents = state.agents.map((columns) => {
      const { name, observationSpace, actionSpace } = columns.spec;
      return {
        name,
        columns,
        rewardName: `rewards.${name}`,
        joined: new Uint8Array(state.slots),
        readAction: readerOf(actionSpace, columns.action),
        writeObservation: writerOf(observationSpace, columns.observation, `observations.${name}`),
        masks: new MaskWriter(columns),
      };
    });
  }

  actions(slot: number): Record<string, unknown> {
    const actions: Record<string, unknown> = {};
    for (const { name, columns, readAction } of this.#agents)
      if (columns.acting[slot]) actions[name] = readAction(slot);
    return actions;
  }

  /** The agents that have joined and not ended. */
  playing(slot: number): string[] {
    return this.#agents.flatMap(({ name, columns, joined }) =>
      joined[slot] && !columns.terminated[slot] && !columns.truncated[slot] ? name : [],
    );
  }

  /** Takes over from another group which agents have joined and which have ended. */
  copyStanding(other: AgentResults, slot: number): void {
    for (const [index, { columns, joined }] of this.#agents.entries()) {
      const from = other.#agents[index]!;
      joined[slot] = from.joined[slot]!;
      columns.terminated[slot] = from.columns.terminated[slot]!;
      columns.truncated[slot] = from.columns.truncated[slot]!;
    }
  }

  acceptReset(given: unknown, slot: number): void {
    const result = resultOf(given, 'reset', 'observations', 'observations, infos');
    for (const { columns, joined } of this.#agents)
      joined[slot] = columns.terminated[slot] = columns.truncated[slot] = 0;
    const { observations, rewards, terminations, truncations } = this.#given;
    observations.read(result.observations);
    for (const part of [rewards, terminations, truncations]) part.clear();
    this.#accept(slot, infoOf(result.infos) ?? NO_INFOS);
    if (!this.#agents.some(({ joined }) => joined[slot])) throw new Breach('reset gave no agent an observation');
  }

  acceptStep(given: unknown, slot: number): void {
    const { state } = this;
    const result = resultOf(given, 'step', 'observations', 'observations, rewards, terminations, truncations, infos');
    if (result.terminations === undefined) requireEnding(result, 'terminations', 'truncations');
    const infos = infoOf(result.infos) ?? NO_INFOS;
    const { observations, rewards, terminations, truncations } = this.#given;
    observations.read(result.observations);
    rewards.read(result.rewards);
    if (result.terminations === undefined || result.terminations === null) terminations.clear();
    else terminations.read(result.terminations);
    if (result.truncations === undefined || result.truncations === null) truncations.clear();
    else truncations.read(result.truncations);
    state.ended[slot] = this.#accept(slot, infos);
    noteParts(state, slot, infos);
    if (!isLastStep(state, slot)) return;
    addMetrics(state, slot, infos);
    for (const { name } of this.#agents) addMetrics(state, slot, infoOf(infos[name]), `${name}.`);
  }

  /** Returns how the episode ended, if it did: as the agents that ended last did. */
  #accept(slot: number, infos: Infos): number {
    const { observations, rewards, terminations, truncations } = this.#given;
    const hasAgentInfos = this.#checkInfos(infos);
    let endings = 0;
    let anyActing = false;
    let waiting: string | undefined;
    for (let index = 0; index < this.#agents.length; index++) {
      const agent = this.#agents[index]!;
      const { name, columns, joined } = agent;
      const observation = observations.values[index];
      const reward = rewards.values[index];
      const ending = endingOf(terminations.values[index], truncations.values[index]);
      columns.reward[slot] = reward === undefined ? 0 : rewardOf(reward, agent.rewardName);
      columns.acting[slot] = 0;
      if (columns.terminated[slot] || columns.truncated[slot]) {
        if (observation === undefined || ending) continue;
        throw new Breach(`${name} has an observation after it ended: give an agent that comes back a name of its own`);
      }
      const info = hasAgentInfos ? infoOf(infos[name]) : undefined;
      if (observation !== undefined) {
        joined[slot] = 1;
        agent.writeObservation(observation, slot);
        agent.masks.write(maskIn(info), slot);
      }
      if (ending) {
        columns.terminated[slot] = ending & TERMINATED ? 1 : 0;
        columns.truncated[slot] = ending & TRUNCATED ? 1 : 0;
        endings |= ending;
        addMetrics(this.state, slot, info, `${name}.`);
      } else if (observation !== undefined) {
        columns.acting[slot] = 1;
        anyActing = true;
      } else if (joined[slot]) {
        waiting = name;
      }
    }
    if (anyActing) return 0;
    if (waiting === undefined) return endings;
    throw new Breach(
      `no agent is left to act, but ${waiting} has not ended: give it an observation, or set its termination or truncation`,
    );
  }

  /**
   * `infos` may hold anything, so a mask in the wrong place would be passed over, and an illegal action chosen. Returns
   * false when it surely has nothing by an agent's name.
   */
  #checkInfos(infos: Infos): boolean {
    let hasAgents = infos.constructor !== Object;
    for (const key in infos) {
      const info = infos[key];
      const isAgent = this.#names.has(key);
      hasAgents ||= isAgent;
      if (isAgent && isRecord(info) && maskIn(info) !== undefined) continue;
      const inner = isRecord(info) && Object.keys(info).find((name) => MASK_KEY.test(name) && info[name] !== null);
      if (!inner && (isAgent || info === null || !MASK_KEY.test(key))) continue;
      const names = [...this.#names];
      const name = isAgent ? key : names.length === 1 ? names[0]! : 'AGENT';
      throw new Breach(
        `infos.${key}${inner ? `.${inner}` : ''} is not read: a mask goes in infos.${name}.action_mask, ` +
          `and the agents are ${names.join(', ')}`,
      );
    }
    return hasAgents;
  }
}
