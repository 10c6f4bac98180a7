import type { Actor, Binding } from '../core/actor.js';
import { SlotList, type AgentColumns } from '../core/columns.js';
import type { Inference, Reply, Request, ServedPolicy } from '../core/inference.js';
import { FAILED, type Fault, type GroupState } from '../envs/group-state.js';
import { ModelError } from '../inference/errors.js';

/** One agent's policy. `served` is absent for a policy with no forward pass. */
export interface Player {
  binding: Binding;
  served?: ServedPolicy<unknown>;
  /** A training stream replaces `served` between steps, and numbers each replacement. */
  version?: number;
  /** Keeps the players of different learners in different requests, even while they have the same weights. */
  learner?: number;
  /** The name of a fixed policy that is not the job's own. Its rewards are no part of an episode's return. */
  opponent?: string;
}

/** Who plays: a policy for each of the environment's agents, in their order. */
export interface Lineup {
  name: string;
  players: readonly Player[];
  /** Where opponents are drawn by weight: the line-up of the episode with this seed. */
  draw?(seed: number): Lineup;
}

export interface Member {
  agent: AgentColumns;
  actor: Actor;
  /** The slots in which the agent acts in this step. */
  acting: SlotList;
  /** Its first row in the team's request, and the slots of its rows if `acting` may have lost a failed one since. */
  firstRow: number;
  packed?: Int32Array;
}

/** The agents whose rows travel in one request, with that request's course in the current step. */
export interface Team extends Player {
  /** Whose `served` and `version` the team takes at the start of each step. */
  player: Player;
  members: Member[];
  request?: Request;
  sentMs: number;
  reply?: Reply;
}

/** Every field is there from the start, so that all teams have one hidden class. */
function teamOf(player: Player): Team {
  const { binding, served, version, learner, opponent } = player;
  return {
    binding,
    served,
    version,
    learner,
    opponent,
    player,
    members: [],
    request: undefined,
    sentMs: NaN,
    reply: undefined,
  };
}

/** A line-up at work in one group. */
export class Cast {
  /** The slots whose episodes this line-up plays. The group keeps it up to date. */
  readonly slots: SlotList;
  readonly teams: readonly Team[];
  readonly #actors: Actor[] = [];

  constructor(
    readonly lineup: Lineup,
    private readonly state: GroupState,
    private readonly multiAgent: boolean,
  ) {
    this.slots = new SlotList(state.slots);
    const fail = (slot: number, message: string): void => this.#fail(slot, { kind: 'error', phase: 'policy', message });
    const teams = new Map<string, Team>();
    for (const [index, player] of lineup.players.entries()) {
      const { served, version, learner, binding } = player;
      const key = JSON.stringify([served?.hash, version, learner, binding.inputs, binding.outputs]);
      const team = teams.get(key) ?? teamOf(player);
      const agent = state.agents[index]!;
      const actor = player.binding.createActor(agent, index, fail);
      team.members.push({
        agent,
        actor,
        acting: multiAgent ? new SlotList(state.slots) : this.slots,
        firstRow: 0,
        packed: undefined,
      });
      teams.set(key, team);
      this.#actors.push(actor);
    }
    this.teams = [...teams.values()];
  }

  begin(slot: number): void {
    for (const actor of this.#actors) actor.begin(slot, this.state.seed[slot]!);
  }

  forget(slot: number): void {
    for (const actor of this.#actors) actor.forget(slot);
  }

  /** Fills a request for each team that has an agent to act. */
  pack(inference: Inference<unknown>): void {
    for (const team of this.teams) {
      let rows = 0;
      for (const member of team.members) {
        member.firstRow = rows;
        member.packed = undefined;
        rows += this.#findActing(member);
      }
      team.served = team.player.served;
      team.version = team.player.version;
      team.reply = team.request = undefined;
      if (!team.served || rows === 0) continue;
      team.request = inference.request(team.served, rows, team.binding.inputs, team.binding.outputs);
      for (const { actor, acting, firstRow } of team.members) {
        if (acting.count > 0) actor.pack(acting, team.request.inputs, firstRow);
      }
    }
  }

  /** Sends what `pack` filled, and adds a promise to `pending` for each reply that has yet to come. */
  send(pending: Promise<unknown>[]): void {
    for (const team of this.teams) {
      if (!team.request) continue;
      team.sentMs = performance.now();
      try {
        const sent = team.request.send();
        if (sent instanceof Promise) pending.push(this.#await(team, sent));
        else team.reply = sent;
      } catch (error) {
        this.#failTeam(team, error);
      }
    }
  }

  /** Turns the replies into actions. */
  act(): void {
    for (const { members, served, reply } of this.teams) {
      if (served && !reply) continue;
      for (const { actor, acting, firstRow } of members) {
        if (acting.count > 0) actor.act(acting, reply?.outputs ?? [], firstRow);
      }
      reply?.release();
    }
  }

  #await(team: Team, sent: Promise<Reply>): Promise<unknown> {
    return sent.then(
      (reply) => (team.reply = reply),
      (error: unknown) => this.#failTeam(team, error),
    );
  }

  #fail(slot: number, fault: Fault): void {
    this.state.fail(slot, fault);
    for (const { members } of this.teams)
      for (const member of members) member.packed ??= member.acting.slots.slice(0, member.acting.count);
  }

  #findActing({ agent, acting }: Member): number {
    if (!this.multiAgent) return acting.count;
    acting.count = 0;
    for (let index = 0; index < this.slots.count; index++) {
      const slot = this.slots.slots[index]!;
      if (agent.acting[slot] && this.state.ended[slot] !== FAILED) acting.push(slot);
    }
    return acting.count;
  }

  /** The request's other rows got no outputs either, so their episodes run again. */
  #failTeam({ members }: Team, error: unknown): void {
    if (!(error instanceof ModelError)) throw error;
    const slots = members.flatMap(({ acting }) => [...acting.slots.subarray(0, acting.count)]);
    const fault = { phase: 'policy', message: error.message } as const;
    for (const row of error.rows) this.#fail(slots[row]!, { ...fault, kind: error.setback ? 'setback' : 'error' });
    for (const slot of slots) this.#fail(slot, { ...fault, kind: 'bystander' });
  }
}
