/** An underpowered car in a valley, after Moore (1990), with three gears or with a throttle. */
import type { SlotList } from '../../core/columns.js';
import { BuiltInEnv, clamp, floatBox, type BuiltIn } from './built-in.js';
import type { Pcg64 } from './pcg64.js';

const MIN_X = -1.2;
const MAX_X = 0.6;
const MAX_SPEED = 0.07;
const GRAVITY = 0.0025;

abstract class Car extends BuiltInEnv {
  protected begin(slot: number, random: Pcg64): void {
    this.place(slot, random.uniform(this.settings.low!, this.settings.high!), 0);
  }

  protected place(slot: number, x: number, speed: number): void {
    this.observation[2 * slot] = this.physics[4 * slot] = x;
    this.observation[2 * slot + 1] = this.physics[4 * slot + 1] = speed;
  }
}

class GearedCar extends Car {
  step({ slots, count }: SlotList): void {
    const { physics, action } = this;
    const goalSpeed = this.settings.goal_velocity!;
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      const pull = (action[slot]! - 1) * 0.001 - Math.cos(3 * physics[4 * slot]!) * GRAVITY;
      let speed = clamp(physics[4 * slot + 1]! + pull, -MAX_SPEED, MAX_SPEED);
      const x = clamp(physics[4 * slot]! + speed, MIN_X, MAX_X);
      if (x === MIN_X && speed < 0) speed = 0;
      this.place(slot, x, speed);
      this.finishStep(slot, -1, x >= 0.5 && speed >= goalSpeed);
    }
  }
}

/** Gymnasium starts this car in float64 and stores each later state in float32, so NumPy rounds from the second step. */
function round(value: number, single: boolean): number {
  return single ? Math.fround(value) : value;
}

class ThrottledCar extends Car {
  step({ slots, count }: SlotList): void {
    const { physics, action } = this;
    const goalSpeed = this.settings.goal_velocity!;
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      const single = this.state.step[slot]! > 0;
      const throttle = action[slot]!;
      const drive = Math.fround(clamp(throttle, -1, 1) * Math.fround(0.0015));
      const pull = Math.fround(drive - Math.fround(GRAVITY * Math.cos(round(3 * physics[4 * slot]!, single))));
      let speed = round(clamp(physics[4 * slot + 1]! + pull, -MAX_SPEED, MAX_SPEED), single);
      const x = round(clamp(physics[4 * slot]! + speed, MIN_X, MAX_X), single);
      if (x === round(MIN_X, single) && speed < 0) speed = 0;
      this.place(slot, Math.fround(x), Math.fround(speed));
      const arrived = x >= round(0.45, single) && speed >= round(goalSpeed, single);
      this.finishStep(slot, (arrived ? 100 : 0) - throttle * throttle * 0.1, arrived);
    }
  }
}

export const mountainCar: BuiltIn = {
  observationSpace: floatBox([MIN_X, -MAX_SPEED], [MAX_X, MAX_SPEED]),
  actionSpace: { type: 'discrete', n: 3 },
  args: { max_episode_steps: 200, goal_velocity: 0 },
  resetOptions: { low: -0.6, high: -0.4 },
  Env: GearedCar,
};

export const mountainCarContinuous: BuiltIn = {
  ...mountainCar,
  actionSpace: floatBox([-1], [1]),
  args: { max_episode_steps: 999, goal_velocity: 0 },
  Env: ThrottledCar,
};
