/** Gymnasium's own environments whose `reset` is known to set all of their state from its seed. The tests check each. */
import type { EnvRequest } from '../contract.js';

const CLASSIC = ['Acrobot-v1', 'CartPole-v1', 'MountainCar-v0', 'MountainCarContinuous-v0', 'Pendulum-v1'];
const BOX2D = ['LunarLander-v3', 'LunarLanderContinuous-v3'];
const MUJOCO = ['Ant', 'HalfCheetah', 'Hopper', 'Humanoid', 'Swimmer', 'Walker2d'];

export const KNOWN_TO_REPEAT = [...CLASSIC, ...BOX2D, ...MUJOCO.map((name) => `${name}-v5`)].map((id) => `gym:${id}`);

export function isKnownToRepeat({ env, args }: EnvRequest): boolean {
  return KNOWN_TO_REPEAT.includes(env) && Object.keys(args).length === 0;
}
