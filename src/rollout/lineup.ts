import type { ActionMode } from '../core/actor.js';
import { InputError } from '../core/errors.js';
import type { Inference } from '../core/inference.js';
import type { PolicyRef } from '../core/job.js';
import type { EnvSource } from '../envs/contract.js';
import { bindPolicy, bindRandom } from '../policy/bind.js';
import type { PolicyDescription } from '../policy/model.js';
import type { Lineup } from './cast.js';

export type PolicyInference = Inference<PolicyDescription>;

export function randomLineup(source: EnvSource, name = 'random', record = false): Lineup {
  return { name, players: source.agents.map((agent) => ({ binding: bindRandom(agent, { record }) })) };
}

/**
 * One policy in every agent's seat.
 *
 * @throws InputError when it cannot be loaded, or does not fit an agent's spaces.
 */
export async function loadLineup(
  inference: PolicyInference,
  source: EnvSource,
  { name, hash }: PolicyRef,
  { device, actions, record }: { device: string; actions: ActionMode; record?: boolean },
): Promise<Lineup> {
  if (hash === 'random') return randomLineup(source, name, record);
  try {
    const served = await inference.load(hash, device);
    const players = source.agents.map((agent) => ({
      served,
      binding: bindPolicy(served.description, agent, actions, { record }),
    }));
    return { name, players };
  } catch (error) {
    throw error instanceof InputError ? new InputError(`Policy ${name}: ${error.message}`) : error;
  }
}
