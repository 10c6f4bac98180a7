import { InputError } from '../core/errors.js';
import type { Inference, ServedPolicy } from '../core/inference.js';
import type { ModelRef, PolicyRef, Settings } from '../core/job.js';
import { uniformOf } from '../core/seeds.js';
import type { EnvSource } from '../envs/contract.js';
import { bindPolicy, bindRandom, type BindOptions } from '../policy/bind.js';
import type { PolicyDescription } from '../policy/model.js';
import { asUsed } from '../policy/randomness.js';
import { roundingNotes } from '../policy/rounding.js';
import type { Lineup, Player } from './cast.js';
import { seatingOf, type Side } from './seats.js';

export type PolicyInference = Inference<PolicyDescription>;

/** Several sides that each draw from many snapshots have more combinations than are worth remembering. */
const MAX_DRAWN = 10_000;

export interface LoadedModel {
  name: string;
  served: ServedPolicy<PolicyDescription>;
  startMs: number;
  durationMs: number;
}

export interface LoadedLineup extends Lineup {
  /** All that it may need a forward pass of. They share one device. */
  models: LoadedModel[];
}

type LineupSettings = Pick<Settings, 'device' | 'actions' | 'opponents' | 'side'> &
  Pick<BindOptions, 'record' | 'guest'>;

export function randomLineup(source: EnvSource): Lineup {
  return { name: 'random', players: source.agents.map((agent) => ({ binding: bindRandom(agent) })) };
}

/**
 * The policy in every seat that no opponent has.
 *
 * @throws InputError when a policy cannot be loaded, or does not fit its agents' spaces.
 */
export async function loadLineup(
  inference: PolicyInference,
  source: EnvSource,
  policy: PolicyRef,
  settings: LineupSettings,
): Promise<LoadedLineup> {
  const { own, sides } = seatingOf(source, policy, settings);
  const { actions, record, guest } = settings;
  const models: LoadedModel[] = [];
  const seat = async ({ name, hash }: ModelRef, agents: number[], opponent?: string): Promise<[number, Player][]> => {
    try {
      const startMs = performance.now();
      const served =
        hash === 'random' ? undefined : await inference.load(hash, models[0]?.served.device ?? settings.device);
      const durationMs = performance.now() - startMs;
      const rounded: string[] = [];
      const seats = agents.map((index): [number, Player] => {
        const agent = source.agents[index]!;
        if (!served) return [index, { served, binding: bindRandom(agent, { record }), opponent }];
        const options = { record, guest, name, game: source.multiAgent };
        const binding = bindPolicy(served.description, agent, actions, options);
        rounded.push(...roundingNotes(served.description, binding.heads));
        return [index, { served, binding, opponent }];
      });
      const outputs = seats.flatMap(([, { binding }]) => binding.outputs);
      if (served) {
        const used = asUsed(served, outputs);
        const notes = [...used.notes, ...new Set(rounded)];
        models.push({ name, served: { ...used, notes }, startMs, durationMs, ...served.loadedAhead });
      }
      return seats;
    } catch (error) {
      throw error instanceof InputError ? new InputError(`Policy ${name}: ${error.message}`) : error;
    }
  };

  const ownSeats = await seat(
    own,
    [...source.agents.keys()].filter((index) => !sides.some(({ agents }) => agents.includes(index))),
  );
  const bySide: [number, Player][][][] = [];
  for (const { agents, choices } of sides) {
    bySide.push([]);
    for (const choice of choices) bySide.at(-1)!.push(await seat(choice, agents, choice.name));
  }
  const drawn = new Map<string, Lineup>();
  const lineupOf = (picks: number[]): Lineup => {
    if (drawn.size > MAX_DRAWN) drawn.clear();
    if (!drawn.has(picks.join())) {
      const seats = [...ownSeats, ...picks.flatMap((pick, side) => bySide[side]![pick]!)].sort(([a], [b]) => a - b);
      drawn.set(picks.join(), { name: policy.name, players: seats.map(([, player]) => player) });
    }
    return drawn.get(picks.join())!;
  };
  const draw = (seed: number): Lineup => lineupOf(sides.map((side, index) => pick(side, uniformOf(seed, index))));
  return {
    ...lineupOf(sides.map(() => 0)),
    models,
    draw: sides.some(({ choices }) => choices.length > 1) ? draw : undefined,
  };
}

function pick({ choices }: Side, uniform: number): number {
  let left = uniform * choices.reduce((sum, { weight }) => sum + weight, 0);
  return Math.max(
    0,
    choices.findIndex(({ weight }) => (left -= weight) < 0),
  );
}

/**
 * Loads each of a job's policies, on one device. One that cannot play does not stop the others.
 *
 * @throws InputError when none can.
 */
export async function fitPolicies(
  policies: readonly PolicyRef[],
  device: string,
  load: (policy: PolicyRef, device: string) => Promise<LoadedLineup>,
): Promise<{ models: LoadedModel[]; device: string; unfit: { hash: string; error: string }[] }> {
  const models: LoadedModel[] = [];
  const unfit = [];
  for (const policy of policies) {
    try {
      const lineup = await load(policy, models[0]?.served.device ?? device);
      models.push(...lineup.models.filter(({ served }) => !models.some((known) => known.served.hash === served.hash)));
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      unfit.push({ hash: policy.hash, error: error.message });
    }
  }
  // With only `random` left, the fault is more likely the job's than one file's.
  if (unfit.length === policies.length || (unfit.length > 0 && models.length === 0))
    throw new InputError(unfit[0]!.error);
  return { models, device: models[0]?.served.device ?? 'cpu', unfit };
}
