import type { GroupState } from '../group-state.js';
import type { Instance, Maker } from './maker.js';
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
import { SlotProtocol } from './slot-group.js';
import { readerOf, writerOf } from './values.js';

/** A module that mirrors Gymnasium's `Env`. */
export class SingleAgent extends SlotProtocol {
  readonly #reward;
  readonly #readAction;
  readonly #writeObservation;
  readonly #masks;

  constructor(state: GroupState, maker: Maker) {
    super(state, maker);
    const agent = state.agents[0]!;
    this.#reward = agent.reward;
    this.#readAction = readerOf(agent.spec.actionSpace, agent.action);
    this.#writeObservation = writerOf(agent.spec.observationSpace, agent.observation, 'observation');
    this.#masks = new MaskWriter(agent);
  }

  step(instance: Instance, slot: number): unknown {
    return instance.step(this.#readAction(slot));
  }

  acceptReset(given: unknown, slot: number): void {
    const result = resultOf(given, 'reset', 'observation', 'observation, info');
    this.#writeObservation(result.observation, slot);
    this.#masks.write(maskIn(infoOf(result.info)), slot);
  }

  acceptStep(given: unknown, slot: number): void {
    const { state } = this;
    const result = resultOf(given, 'step', 'observation', 'observation, reward, terminated, truncated, info');
    const { observation, reward, terminated, truncated } = result;
    const info = infoOf(result.info);
    if (terminated === undefined) requireEnding(result, 'terminated', 'truncated');
    this.#writeObservation(observation, slot);
    this.#reward[slot] = rewardOf(reward, 'reward');
    this.#masks.write(maskIn(info), slot);
    state.ended[slot] = endingOf(terminated, truncated);
    noteParts(state, slot, info);
    if (info && isLastStep(state, slot)) addMetrics(state, slot, info);
  }
}
