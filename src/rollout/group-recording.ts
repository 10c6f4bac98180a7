/** Copies one group's steps into trails, and hands over those of each episode that ends well. */
import type { AgentColumns, SlotList } from '../core/columns.js';
import { TERMINATED, TRUNCATED } from '../envs/group-state.js';
import type { OpenShard } from './backlog.js';
import type { Member } from './cast.js';
import type { GroupView, Output } from './group.js';
import { RecentSteps } from './recent-steps.js';
import type { SpillFile } from './spill.js';
import { Trail, type PagePool } from './trails.js';

export interface TrailKeeper {
  readonly pools: readonly PagePool[];
  readonly multiAgent: boolean;
  ready(): Promise<unknown> | undefined;
  spillOf(open: OpenShard): SpillFile;
  /** `trails` is by agent. */
  keep(open: OpenShard, episode: number, trails: (Trail | undefined)[]): void;
}

export class GroupRecording implements Output {
  readonly #tracks: Track[];
  readonly #byAgent: Map<AgentColumns, Track>;

  constructor(
    private readonly group: GroupView,
    private readonly keeper: TrailKeeper,
  ) {
    this.#tracks = group.state.agents.map((agent, index) => new Track(agent, keeper.pools[index]!, group, keeper));
    this.#byAgent = new Map(this.#tracks.map((track) => [track.agent, track]));
  }

  ready(): Promise<unknown> | undefined {
    return this.keeper.ready();
  }

  began(): void {
    for (const track of this.#tracks) track.recent?.begin(this.group.fresh);
  }

  acted(): void {
    for (const { teams } of this.group.casts.values()) {
      for (const { members } of teams) {
        for (const member of members) this.#byAgent.get(member.agent)!.add(member);
      }
    }
  }

  stepped(): void {
    const { state, running, shardOf, castOf } = this.group;
    for (const track of this.#tracks) track.addRewards(running);
    if (!state.anyEnded) return;
    for (let index = 0; index < running.count; index++) {
      const slot = running.slots[index]!;
      if (!state.ended[slot] || state.faults[slot]) continue;
      const { players } = castOf[slot]!.lineup;
      const trails = this.#tracks.map((track, agent) => track.complete(slot, players[agent]!.opponent));
      this.keeper.keep(shardOf[slot]!, state.episode[slot]!, trails);
    }
    for (const track of this.#tracks) track.recent?.flush();
  }

  dropped(slot: number): void {
    for (const track of this.#tracks) track.drop(slot);
  }
}

/** One agent's unfinished trails, by slot. */
class Track {
  /** Where that pays, rows wait here before they join their trails. */
  readonly recent: RecentSteps | undefined;
  /** The pool's row that was written last, or 0 before the first. */
  readonly row: Int32Array;
  /** The rows left in its page. */
  readonly #room: Int32Array;
  /** What the agent earned before its first action, which goes to that action's row. */
  readonly #early: Float64Array;
  readonly #trails: (Trail | undefined)[];

  constructor(
    readonly agent: AgentColumns,
    readonly pool: PagePool,
    private readonly group: GroupView,
    private readonly keeper: TrailKeeper,
  ) {
    this.recent = !keeper.multiAgent && RecentSteps.paysFor(agent, pool) ? new RecentSteps(agent, pool) : undefined;
    this.row = new Int32Array(agent.slots);
    this.#room = new Int32Array(agent.slots);
    this.#early = new Float64Array(agent.slots);
    this.#trails = Array<undefined>(agent.slots).fill(undefined);
  }

  /** Adds a row in each slot in which the agent acts. */
  add(member: Member): void {
    if (this.recent) return this.recent.put(member);
    const { slots, count } = member.acting;
    const { step, reward } = this.pool;
    const steps = this.group.state.step;
    const early = this.#early;
    const { multiAgent } = this.keeper;
    for (let index = 0; index < count; index++) {
      const slot = slots[index]!;
      const row = this.#nextRow(slot);
      // Every write to the pool misses the cache, and a lone agent's steps and rewards need none here.
      if (!multiAgent) continue;
      step[row] = steps[slot]!;
      reward[row] = early[slot]!;
      early[slot] = 0;
    }
    this.pool.columns.put(member, this.row);
  }

  /** In a game of turns, what an agent earns while it waits is the answer to its last action. */
  addRewards({ slots, count }: SlotList): void {
    const { recent } = this;
    if (recent) {
      recent.putRewards();
      if (!recent.full) return;
      for (let index = 0; index < count; index++) this.#moveRecent(recent, slots[index]!);
      return recent.clear();
    }
    const { reward } = this.pool;
    const earned = this.agent.reward;
    const { multiAgent } = this.keeper;
    for (let index = 0; index < count; index++) {
      const slot = slots[index]!;
      const row = this.row[slot]!;
      if (!multiAgent) reward[row] = earned[slot]!;
      else if (row > 0) reward[row]! += earned[slot]!;
      else this.#early[slot]! += earned[slot]!;
    }
  }

  /** An agent that ended before its episode still has its final observation in its columns. */
  complete(slot: number, opponent: string | undefined): Trail | undefined {
    const { agent } = this;
    if (this.recent) this.#moveRecent(this.recent, slot);
    const trail = this.#trails[slot];
    if (trail) {
      this.pool.columns.putObservation(agent, slot, this.#nextRow(slot));
      const own = (agent.terminated[slot] ? TERMINATED : 0) | (agent.truncated[slot] ? TRUNCATED : 0);
      trail.ending = (this.keeper.multiAgent && own) || this.group.state.ended[slot]!;
      trail.opponent = opponent;
      trail.rows -= this.#room[slot]!;
    }
    this.#clear(slot);
    return trail;
  }

  drop(slot: number): void {
    for (const page of this.#trails[slot]?.pages ?? []) this.pool.release(page);
    this.#clear(slot);
  }

  #moveRecent(recent: RecentSteps, slot: number): void {
    for (let left = recent.rowsOf(slot); left > 0;) {
      const row = this.#nextRow(slot);
      const more = Math.min(left - 1, this.#room[slot]!);
      recent.move(slot, 1 + more, row);
      this.#room[slot]! -= more;
      this.row[slot]! += more;
      left -= 1 + more;
    }
  }

  #nextRow(slot: number): number {
    if (this.#room[slot] === 0) return this.#turnPage(slot);
    this.#room[slot]!--;
    return ++this.row[slot]!;
  }

  #turnPage(slot: number): number {
    const open = this.group.shardOf[slot];
    // An agent is still listed as acting in a slot whose episode its policy has just failed.
    if (!open) return 0;
    // Rows must be in their pages before those can move to disk.
    if (this.pool.crowded) this.recent?.flush();
    const row = this.pool.extend((this.#trails[slot] ??= new Trail(this.keeper.spillOf(open))));
    this.#room[slot] = this.pool.pageRows - 1;
    return (this.row[slot] = row);
  }

  #clear(slot: number): void {
    this.#trails[slot] = undefined;
    this.row[slot] = this.#room[slot] = this.#early[slot] = 0;
  }
}
