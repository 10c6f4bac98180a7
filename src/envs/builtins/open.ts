import { InputError } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import type { EnvRequest, EnvSource } from '../contract.js';
import { show } from '../show.js';
import { acrobot } from './acrobot.js';
import type { BuiltIn, Settings } from './built-in.js';
import { cartPole } from './cart-pole.js';
import { mountainCar, mountainCarContinuous } from './mountain-car.js';
import { pendulum } from './pendulum.js';

/** Part of every built-in's fingerprint. Raise it with any change to their results, so that old runs are not resumed. */
const REVISION = 1;

const BUILT_INS: Record<string, BuiltIn> = {
  'CartPole-v1': cartPole,
  'Acrobot-v1': acrobot,
  'MountainCar-v0': mountainCar,
  'MountainCarContinuous-v0': mountainCarContinuous,
  'Pendulum-v1': pendulum,
};

export const BUILT_IN_NAMES = Object.keys(BUILT_INS);

export function openBuiltIn({ env, args, resetOptions = {} }: EnvRequest): EnvSource {
  const builtIn = BUILT_INS[env]!;
  const settings = {
    ...settingsOf(env, 'argument', builtIn.args, args),
    ...settingsOf(env, 'reset option', builtIn.resetOptions, resetOptions),
  };
  const { low = 0, high = 0, x_init = 0, y_init = 0, max_episode_steps: limit = 1 } = settings;
  if (low > high) throw new InputError(`The reset option low (${low}) of ${env} must not be above high (${high}).`);
  if (x_init < 0 || y_init < 0)
    throw new InputError(`The reset options x_init and y_init of ${env} must not be negative.`);
  if (!Number.isInteger(limit) || (limit < 1 && limit !== -1)) {
    throw new InputError(`max_episode_steps must be a whole number from 1, or -1 for no limit, but is ${limit}.`);
  }
  return {
    agents: [{ name: 'agent', observationSpace: builtIn.observationSpace, actionSpace: builtIn.actionSpace }],
    multiAgent: false,
    hosted: false,
    pure: true,
    fingerprint: `${env}/${REVISION}`,
    create: (state) => new builtIn.Env(state, settings),
    close: () => Promise.resolve(),
  };
}

/** Checked by hand because zod would add more to a thread's start than all the built-ins do. */
function settingsOf(
  env: string,
  kind: string,
  defaults: Readonly<Record<string, number | boolean>>,
  given: Readonly<Record<string, unknown>>,
): Settings {
  const names = Object.keys(defaults);
  for (const [name, value] of Object.entries(given)) {
    if (!names.includes(name)) {
      throw new InputError(`${env} has no ${kind} "${name}".${didYouMean(name, names)} It takes ${names.join(', ')}.`);
    }
    const flag = typeof defaults[name] === 'boolean';
    if (flag ? typeof value !== 'boolean' : !Number.isFinite(value)) {
      const expected = flag ? 'true or false' : 'a finite number';
      throw new InputError(`The ${kind} ${name} of ${env} must be ${expected}, but is ${show(value)}.`);
    }
  }
  return Object.fromEntries(names.map((name) => [name, Number(given[name] ?? defaults[name])]));
}
