import { STAGE } from '../core/stages.js';
import type { Tensor } from '../core/tensors.js';
import { FAILED, type Fault } from '../envs/group-state.js';
import type { Lineup } from './cast.js';
import { SeatFragment } from './fragment.js';
import type { GroupView, Output } from './group.js';

export interface FragmentOptions {
  steps: number;
  /** How many of the group's slots are used. */
  width: number;
  firstRound: number;
  /** The indexes of the agents whose steps are data. */
  seats: readonly number[];
  multiAgent: boolean;
  /** Any line-up of the stream, for what its learning policy remembers. */
  lineup: Lineup;
  /** Undefined when the round may be collected now. */
  turn(round: number): Promise<unknown> | undefined;
  /** The tensors must be copied before it returns. */
  emit(round: number, tensors: Tensor[]): void;
  onStep(): void;
  onFault(slot: number, fault: Fault): void;
}

/** Cuts a group's steps into fragments of a fixed length. Episodes go on from one to the next. */
export class FragmentOutput implements Output {
  readonly waitsFor = STAGE.learner;
  readonly #seats: SeatFragment[];
  readonly #isRunning = (slot: number): boolean => this.group.shardOf[slot] !== undefined;
  readonly #droppedEarly = new Set<number>();
  #round: number;
  #step = 0;

  constructor(
    private readonly group: GroupView,
    private readonly options: FragmentOptions,
  ) {
    const { steps, width, seats, multiAgent, lineup } = options;
    this.#round = options.firstRound;
    this.#seats = seats.map((agent) => new SeatFragment(group.state, agent, steps, width, multiAgent));
    for (const seat of this.#seats) seat.expectStates(lineup.players[seat.agentIndex]!.binding);
  }

  ready(): Promise<unknown> | undefined {
    return this.#step === 0 ? this.options.turn(this.#round) : undefined;
  }

  acted(): void {
    const { casts, state } = this.group;
    for (const { teams } of casts.values()) {
      for (const team of teams) {
        for (const member of team.members) {
          const seat = this.#seats.find(({ agentIndex }) => state.agents[agentIndex] === member.agent);
          seat?.acted(this.#step, team, member, this.#isRunning);
        }
      }
    }
  }

  stepped(): void {
    const { running, state } = this.group;
    for (let index = 0; index < running.count; index++) {
      const slot = running.slots[index]!;
      if (state.ended[slot] === FAILED) {
        // Dealt with now, as the fragment may be sent before the loop drops it.
        this.dropped(slot);
        this.#droppedEarly.add(slot);
      } else {
        for (const seat of this.#seats) seat.stepped(this.#step, slot);
      }
    }
    this.options.onStep();
    if (++this.#step < this.options.steps) return;

    const tensors = this.#seats.flatMap((seat, index) =>
      seat.finish().map((tensor) => ({ ...tensor, name: `${index}/${tensor.name}` })),
    );
    this.options.emit(this.#round++, tensors);
    for (const seat of this.#seats) seat.clear();
    this.#step = 0;
  }

  dropped(slot: number): void {
    if (this.#droppedEarly.delete(slot)) return;
    for (const seat of this.#seats) seat.dropped(this.#step, slot);
    this.options.onFault(slot, this.group.state.faults[slot]!);
  }
}
