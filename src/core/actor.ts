/** How the rollout loop turns observations into actions, whatever the policy. */
import type { AgentColumns, Column, SlotList } from './columns.js';
import type { Tensor, TensorSpec } from './tensors.js';

export type ActionMode = 'greedy' | 'sample';

/** Fails one slot's episode. The message names the field and the value. */
export type FailSlot = (slot: number, message: string) => void;

/** A policy fitted to one agent's spaces. Every tensor has its rows on axis 0. */
export interface Binding {
  /** What a request holds, with shapes that leave the row axis out. Empty for a policy with no forward pass. */
  readonly inputs: readonly TensorSpec[];
  /** The names of the outputs that a reply must hold, in order. */
  readonly outputs: readonly string[];
  /** Whether packing reorders an observation's axes, as from channels last to channels first. */
  readonly convertsLayout?: boolean;
  /** `agentIndex` keeps the action noise of one episode's agents apart. */
  createActor(agent: AgentColumns, agentIndex: number, fail: FailSlot): Actor;
}

/** What a learner needs to know of each slot's last action. NaN stands for what the policy does not give. */
export interface Decisions {
  /** For each field of the action: as it was drawn, before clipping or rescaling (but after `tanh`). */
  readonly sampled: readonly Column[];
  /** Of `sampled`, under the mask. */
  readonly logProbability: Float64Array;
  readonly value: Float64Array;
}

/**
 * One agent's policy in every slot of a group, with what it remembers: recurrent state, stacked frames and noise.
 * `pack` and `act` are called in turn with the same slots, once for each step at which the agent acts there. Slot
 * `slots.slots[i]` has row `firstRow + i`, since several actors can share a request. Neither allocates per slot.
 */
export interface Actor {
  /** Kept only by a policy that was bound for recording. */
  readonly decisions?: Decisions;
  /** An episode starts: forgets everything, and derives its noise from `seed`. */
  begin(slot: number, seed: number): void;
  /** Forgets state and frames in mid-episode; noise goes on. */
  forget(slot: number): void;
  /** Writes observations, as the network takes them, into a request's tensors. */
  pack(slots: SlotList, inputs: readonly Tensor[], firstRow: number): void;
  /** Chooses actions from a reply's tensors and writes them to the agent's action columns. */
  act(slots: SlotList, outputs: readonly Tensor[], firstRow: number): void;
}
