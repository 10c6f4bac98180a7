/** Two hanging links with a motor at the joint between them, as in Sutton and Barto's book, by Runge-Kutta. */
import type { SlotList } from '../../core/columns.js';
import { BuiltInEnv, clamp, floatBox, type BuiltIn } from './built-in.js';
import type { Pcg64 } from './pcg64.js';

const GRAVITY = 9.8;
const STEP_S = 0.2;
const MAX_SPIN_1 = 4 * Math.PI;
const MAX_SPIN_2 = 9 * Math.PI;

function wrapAngle(angle: number): number {
  // Whole turns are taken one at a time, as in Gymnasium, except where a wild reset option would make that endless.
  if (Math.abs(angle) > 1e3) angle %= 2 * Math.PI;
  while (angle > Math.PI) angle -= 2 * Math.PI;
  while (angle < -Math.PI) angle += 2 * Math.PI;
  return angle;
}

/**
 * Writes the rates of change of `point` (two angles, two spins) to `rates`, from `at`. Each link has mass, length and
 * moment of inertia 1, and its centre at 0.5. The sums keep Gymnasium's order, since the motion is chaotic.
 */
function writeRates(point: Float64Array, torque: number, rates: Float64Array, at: number): void {
  const angle1 = point[0]!;
  const angle2 = point[1]!;
  const spin1 = point[2]!;
  const spin2 = point[3]!;
  const sin2 = Math.sin(angle2);
  const cos2 = Math.cos(angle2);
  const inertia = 0.25 + (1.25 + cos2) + 1 + 1;
  const coupling = 0.25 + 0.5 * cos2 + 1;
  const load2 = 0.5 * GRAVITY * Math.cos(angle1 + angle2 - Math.PI / 2);
  const load1 =
    -0.5 * (spin2 * spin2) * sin2 - spin2 * spin1 * sin2 + 1.5 * GRAVITY * Math.cos(angle1 - Math.PI / 2) + load2;
  const spinRate2 =
    (torque + (coupling / inertia) * load1 - 0.5 * (spin1 * spin1) * sin2 - load2) /
    (1.25 - (coupling * coupling) / inertia);
  rates[at] = spin1;
  rates[at + 1] = spin2;
  rates[at + 2] = -(coupling * spinRate2 + load1) / inertia;
  rates[at + 3] = spinRate2;
}

class Acrobot extends BuiltInEnv {
  readonly #point = new Float64Array(4);
  /** The four rates at each of Runge-Kutta's four stages. */
  readonly #rates = new Float64Array(16);

  protected begin(slot: number, random: Pcg64): void {
    const { low, high } = this.settings;
    for (let at = 4 * slot; at < 4 * slot + 4; at++) this.physics[at] = Math.fround(random.uniform(low!, high!));
    this.#observe(slot);
  }

  step({ slots, count }: SlotList): void {
    const { physics, action } = this;
    const point = this.#point;
    const rates = this.#rates;
    for (let i = 0; i < count; i++) {
      const slot = slots[i]!;
      const at = 4 * slot;
      for (let stage = 0; stage < 4; stage++) {
        const reachS = stage === 3 ? STEP_S : STEP_S / 2;
        for (let k = 0; k < 4; k++)
          point[k] = physics[at + k]! + (stage === 0 ? 0 : reachS * rates[4 * stage - 4 + k]!);
        writeRates(point, action[slot]! - 1, rates, 4 * stage);
      }
      for (let k = 0; k < 4; k++) {
        physics[at + k]! += (STEP_S / 6) * (rates[k]! + 2 * rates[4 + k]! + 2 * rates[8 + k]! + rates[12 + k]!);
      }
      const angle1 = (physics[at] = wrapAngle(physics[at]!));
      const angle2 = (physics[at + 1] = wrapAngle(physics[at + 1]!));
      physics[at + 2] = clamp(physics[at + 2]!, -MAX_SPIN_1, MAX_SPIN_1);
      physics[at + 3] = clamp(physics[at + 3]!, -MAX_SPIN_2, MAX_SPIN_2);
      this.#observe(slot);
      const swungUp = -Math.cos(angle1) - Math.cos(angle2 + angle1) > 1;
      this.finishStep(slot, swungUp ? 0 : -1, swungUp);
    }
  }

  #observe(slot: number): void {
    const { physics, observation } = this;
    for (let link = 0; link < 2; link++) {
      const angle = physics[4 * slot + link]!;
      observation[6 * slot + 2 * link] = Math.cos(angle);
      observation[6 * slot + 2 * link + 1] = Math.sin(angle);
      observation[6 * slot + 4 + link] = physics[4 * slot + 2 + link]!;
    }
  }
}

export const acrobot: BuiltIn = {
  observationSpace: floatBox([-1, -1, -1, -1, -MAX_SPIN_1, -MAX_SPIN_2], [1, 1, 1, 1, MAX_SPIN_1, MAX_SPIN_2]),
  actionSpace: { type: 'discrete', n: 3 },
  args: { max_episode_steps: 500 },
  resetOptions: { low: -0.1, high: 0.1 },
  Env: Acrobot,
};
