/** A rod of mass and length 1, to be swung upright by a weak motor at its pivot. */
import type { SlotList } from '../../core/columns.js';
import { BuiltInEnv, clamp, floatBox, type BuiltIn } from './built-in.js';
import type { Pcg64 } from './pcg64.js';

const MAX_SPIN = 8;
const MAX_TORQUE = 2;
const STEP_S = 0.05;

class Pendulum extends BuiltInEnv {
  protected begin(slot: number, random: Pcg64): void {
    const { x_init: angle, y_init: spin } = this.settings;
    this.#place(slot, random.uniform(-angle!, angle!), random.uniform(-spin!, spin!));
  }

  step({ slots, count }: SlotList): void {
    const { physics, action } = this;
    const gravity = (3 * this.settings.g!) / 2;
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      const angle = physics[4 * slot]!;
      const spin = physics[4 * slot + 1]!;
      const turned = (angle + Math.PI) % (2 * Math.PI);
      const tilt = (turned < 0 ? turned + 2 * Math.PI : turned) - Math.PI;
      // The torque is a float32, so NumPy rounds each product with it.
      const torque = clamp(action[slot]!, -MAX_TORQUE, MAX_TORQUE);
      const effort = Math.fround(Math.fround(0.001) * Math.fround(torque * torque));
      const spinRate = gravity * physics[4 * slot + 2]! + Math.fround(3 * torque);
      const nextSpin = clamp(spin + spinRate * STEP_S, -MAX_SPIN, MAX_SPIN);
      this.#place(slot, angle + nextSpin * STEP_S, nextSpin);
      this.finishStep(slot, -(tilt * tilt + 0.1 * (spin * spin) + effort), false);
    }
  }

  /** The angle's sine is kept beside the state, as the next step needs it too. */
  #place(slot: number, angle: number, spin: number): void {
    const { physics, observation } = this;
    physics[4 * slot] = angle;
    observation[3 * slot] = Math.cos(angle);
    observation[3 * slot + 1] = physics[4 * slot + 2] = Math.sin(angle);
    observation[3 * slot + 2] = physics[4 * slot + 1] = spin;
  }
}

export const pendulum: BuiltIn = {
  observationSpace: floatBox([-1, -1, -MAX_SPIN], [1, 1, MAX_SPIN]),
  actionSpace: floatBox([-MAX_TORQUE], [MAX_TORQUE]),
  args: { max_episode_steps: 200, g: 10 },
  resetOptions: { x_init: Math.PI, y_init: 1 },
  Env: Pendulum,
};
