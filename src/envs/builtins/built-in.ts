import type { SlotList } from '../../core/columns.js';
import type { BoxSpace, Space } from '../../core/spaces.js';
import type { NumberArray } from '../../core/tensors.js';
import type { VectorEnv } from '../contract.js';
import { TERMINATED, TRUNCATED, type GroupState } from '../group-state.js';
import { Pcg64 } from './pcg64.js';

/** An environment's args and reset options in one, by Gymnasium's names. Booleans are 0 and 1. */
export type Settings = Readonly<Record<string, number>>;

export interface BuiltIn {
  observationSpace: Space;
  actionSpace: Space;
  /** The args and the reset options that it takes, with their defaults. */
  args: Readonly<Record<string, number | boolean>> & { max_episode_steps: number };
  resetOptions: Settings;
  Env: new (state: GroupState, settings: Settings) => VectorEnv;
}

export function floatBox(low: readonly number[], high: readonly number[]): BoxSpace {
  return { type: 'box', shape: [low.length], dtype: 'float32', low: low.map(Math.fround), high: high.map(Math.fround) };
}

export function clamp(value: number, low: number, high: number): number {
  return value < low ? low : value > high ? high : value;
}

/** What the built-ins share. Each has its own loop in `step`, so that the compiler sees one kind of physics there. */
export abstract class BuiltInEnv implements VectorEnv {
  protected readonly observation: Float32Array;
  protected readonly action: NumberArray;
  protected readonly reward: Float64Array;
  /** The physical state: up to four values a slot, from `4 * slot`. */
  protected readonly physics: Float64Array;
  readonly #random = new Pcg64();
  protected readonly lastStep: number;

  constructor(
    protected readonly state: GroupState,
    protected readonly settings: Settings,
  ) {
    const agent = state.agents[0]!;
    this.observation = agent.observation[0]!.data as Float32Array;
    this.action = agent.action[0]!.data;
    this.reward = agent.reward;
    this.physics = new Float64Array(4 * state.slots);
    this.lastStep = settings.max_episode_steps! - 1;
  }

  /** Draws the slot's first state, and writes its observation. */
  protected abstract begin(slot: number, random: Pcg64): void;

  abstract step(slots: SlotList): void;

  reset({ slots, count }: SlotList): void {
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      this.#random.seed(this.state.seed[slot]!);
      this.begin(slot, this.#random);
    }
  }

  close(): Promise<void> {
    return Promise.resolve();
  }

  protected finishStep(slot: number, reward: number, terminated: boolean): void {
    const { ended, step } = this.state;
    this.reward[slot] = reward;
    ended[slot] = (terminated ? TERMINATED : 0) | (step[slot] === this.lastStep ? TRUNCATED : 0);
  }
}
