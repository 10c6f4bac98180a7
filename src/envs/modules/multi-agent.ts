import { AgentResults } from './agent-results.js';
import type { Instance } from './maker.js';
import { SlotProtocol } from './slot-group.js';

/** A module that mirrors PettingZoo's parallel API. */
export class MultiAgent extends SlotProtocol {
  readonly #results = new AgentResults(this.state, 'possibleAgents');

  step(instance: Instance, slot: number): unknown {
    return instance.step(this.#results.actions(slot));
  }

  acceptReset(given: unknown, slot: number): void {
    this.#results.acceptReset(given, slot);
  }

  acceptStep(given: unknown, slot: number): void {
    this.#results.acceptStep(given, slot);
  }
}
