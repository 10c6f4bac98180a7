/** A pole hinged on a cart, after Barto, Sutton and Anderson (1983), by Euler's method. */
import type { SlotList } from '../../core/columns.js';
import { BuiltInEnv, floatBox, type BuiltIn } from './built-in.js';
import type { Pcg64 } from './pcg64.js';

const GRAVITY = 9.8;
const POLE_MASS = 0.1;
const TOTAL_MASS = POLE_MASS + 1;
const HALF_LENGTH = 0.5;
const POLE_MOMENT = POLE_MASS * HALF_LENGTH;
const FORCE = 10;
const STEP_S = 0.02;
const MAX_X = 2.4;
const MAX_ANGLE = (12 * 2 * Math.PI) / 360;

/** Up to this angle, which a standing pole never passes, the series below are as exact as `Math.sin` and `Math.cos`. */
const SMALL_ANGLE = 0.25;

// Each call of Math.sin or Math.cos leaves compiled code, and the two cost more than all the rest of a step.
function smallSin(x: number): number {
  const q = x * x;
  const tail = 1 / 362880 + q * (-1 / 39916800 + q * (1 / 6227020800));
  return x + x * q * (-1 / 6 + q * (1 / 120 + q * (-1 / 5040 + q * tail)));
}

function smallCos(x: number): number {
  const q = x * x;
  const tail = 1 / 40320 + q * (-1 / 3628800 + q * (1 / 479001600));
  return 1 + q * (-1 / 2 + q * (1 / 24 + q * (-1 / 720 + q * tail)));
}

class CartPole extends BuiltInEnv {
  readonly #standingReward = this.settings.sutton_barto_reward ? 0 : 1;
  readonly #fallingReward = this.settings.sutton_barto_reward ? -1 : 1;

  protected begin(slot: number, random: Pcg64): void {
    const { low, high } = this.settings;
    for (let at = 4 * slot; at < 4 * slot + 4; at++) {
      this.observation[at] = this.physics[at] = random.uniform(low!, high!);
    }
    this.reward[slot] = this.#standingReward;
  }

  step({ slots, count }: SlotList): void {
    const { physics, observation, action, lastStep } = this;
    const { step } = this.state;
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      const at = 4 * slot;
      const speed = physics[at + 1]!;
      const angle = physics[at + 2]!;
      const spin = physics[at + 3]!;
      const small = Math.abs(angle) < SMALL_ANGLE;
      const sin = small ? smallSin(angle) : Math.sin(angle);
      const cos = small ? smallCos(angle) : Math.cos(angle);

      // The force is computed, not chosen: a branch on the action would be mispredicted half the time.
      const push = ((2 * action[slot]! - 1) * FORCE + POLE_MOMENT * (spin * spin) * sin) / TOTAL_MASS;
      const spinRate = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - (POLE_MASS * (cos * cos)) / TOTAL_MASS));
      const speedRate = push - (POLE_MOMENT * spinRate * cos) / TOTAL_MASS;
      const nextX = physics[at]! + STEP_S * speed;
      const nextAngle = angle + STEP_S * spin;
      observation[at] = physics[at] = nextX;
      observation[at + 1] = physics[at + 1] = speed + STEP_S * speedRate;
      observation[at + 2] = physics[at + 2] = nextAngle;
      observation[at + 3] = physics[at + 3] = spin + STEP_S * spinRate;

      const fallen = Math.abs(nextX) > MAX_X || Math.abs(nextAngle) > MAX_ANGLE;
      // Any other step leaves the reward and the ending as they are, which saves a sixth of its time.
      if (fallen || step[slot] === lastStep) {
        this.finishStep(slot, fallen ? this.#fallingReward : this.#standingReward, fallen);
      }
    }
  }
}

export const cartPole: BuiltIn = {
  observationSpace: floatBox(
    [-2 * MAX_X, -Infinity, -2 * MAX_ANGLE, -Infinity],
    [2 * MAX_X, Infinity, 2 * MAX_ANGLE, Infinity],
  ),
  actionSpace: { type: 'discrete', n: 2 },
  args: { max_episode_steps: 500, sutton_barto_reward: false },
  resetOptions: { low: -0.05, high: 0.05 },
  Env: CartPole,
};
