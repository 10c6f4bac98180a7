import { fieldsOf, type Field, type Space } from './spaces.js';
import { TENSOR_ARRAYS, type DType, type NumberArray } from './tensors.js';

export interface AgentSpec {
  name: string;
  observationSpace: Space;
  actionSpace: Space;
  /** The names of the environment's Gymnasium wrappers that may change what a policy sees or does, if it has any. */
  wrappers?: readonly string[] | 'unknown';
}

/** One field for every slot of a group: slot `s` has `data[s * field.size]` up to `data[(s + 1) * field.size]`. */
export interface Column {
  field: Field;
  /** The dtype of `data`; see `storageOf`. */
  dtype: StorageDType;
  data: NumberArray;
}

export type StorageDType = Exclude<DType, 'int64' | 'uint64' | 'float16'>;

/** Columns hold plain numbers, as BigInt arrays allocate on every access. A 64-bit box is exact up to 2^53. */
export function storageOf({ space, dtype }: Field): StorageDType {
  if (dtype === 'float16') return 'float32';
  if (dtype === 'int64' || dtype === 'uint64') return space.type === 'box' ? 'float64' : 'int32';
  return dtype;
}

export function columnsOf(space: Space, slots: number): Column[] {
  return fieldsOf(space).map((field) => {
    const dtype = storageOf(field);
    return { field, dtype, data: new TENSOR_ARRAYS[dtype](slots * field.size) };
  });
}

/** Some of a group's slots, in ascending order: `slots[0]` to `slots[count - 1]`. It is reused, never reallocated. */
export class SlotList {
  readonly slots: Int32Array;
  count = 0;

  constructor(capacity: number) {
    this.slots = new Int32Array(capacity);
  }

  push(slot: number): void {
    this.slots[this.count++] = slot;
  }

  has(slot: number): boolean {
    return this.slots.subarray(0, this.count).includes(slot);
  }

  /** True when the slots are consecutive, so that their rows can be copied in one piece. */
  get consecutive(): boolean {
    return this.count > 0 && this.slots[this.count - 1]! - this.slots[0]! === this.count - 1;
  }
}

/** What one agent sees and does, in every slot of a group. The policy writes `action`; the environment the rest. */
export class AgentColumns {
  readonly observation: readonly Column[];
  /** As the environment is to receive it: clipped, rescaled and offset by `start`. */
  readonly action: readonly Column[];
  /** Earned in the last step, whether or not the agent acted in it. */
  readonly reward: Float64Array;
  /** 1 where the agent must act in the next step. It stays 1 for an environment with a single agent. */
  readonly acting: Uint8Array;
  /** 1 from the step at which this agent of a multi-agent environment ended. */
  readonly terminated: Uint8Array;
  readonly truncated: Uint8Array;
  /**
   * 1 for each legal option, with a slot's choices side by side in the order of `choicesOf` over the action's fields.
   * The environment allocates it, filled with 1, when it first has a mask to give outside its observation.
   */
  mask: Uint8Array | undefined;

  constructor(
    readonly spec: AgentSpec,
    readonly slots: number,
  ) {
    this.observation = columnsOf(spec.observationSpace, slots);
    this.action = columnsOf(spec.actionSpace, slots);
    this.reward = new Float64Array(slots);
    this.acting = new Uint8Array(slots).fill(1);
    this.terminated = new Uint8Array(slots);
    this.truncated = new Uint8Array(slots);
  }
}
