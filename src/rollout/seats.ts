/** Which policy sits in which agent's seat. */
import { InputError } from '../core/errors.js';
import type { ModelRef, PolicyRef, Settings } from '../core/job.js';
import { matchesAny } from '../core/pattern.js';
import { didYouMean } from '../core/suggest.js';
import type { EnvSource } from '../envs/contract.js';

/** Agents, by index, that one opponent plays. It is drawn from `choices` for each episode. */
export interface Side {
  agents: number[];
  choices: (ModelRef & { weight: number })[];
}

/**
 * The job's own policy, and the sides that it does not play.
 *
 * @throws InputError unless every seat has one policy, and the job's own has a seat.
 */
export function seatingOf(
  { agents }: EnvSource,
  policy: PolicyRef,
  { opponents = [], side }: Pick<Settings, 'opponents' | 'side'>,
): { own: ModelRef; sides: Side[] } {
  const names = agents.map(({ name }) => name);
  const listed = `Its agents are ${names.join(', ')}.`;
  const matching = (pattern: string): number[] => {
    const found = [...names.keys()].filter((agent) => matchesAny(pattern, names[agent]!));
    if (found.length > 0) return found;
    throw new InputError(`No agent of the environment matches ${pattern}.${didYouMean(pattern, names)} ${listed}`);
  };
  const sides = opponents.map(({ seats, choices }) => ({ agents: matching(seats), choices }));
  const taken = (): number[] => sides.flatMap((other) => other.agents);
  if (policy.pair) {
    const free = [...names.keys()].filter((agent) => !taken().includes(agent));
    if (side === undefined && free.length !== 2) {
      throw new InputError(
        `A tournament needs two sides. Name the agents of one with --side, such as "red_*". ${listed}`,
      );
    }
    const first = side === undefined ? free.slice(0, 1) : matching(side);
    const second = free.filter((agent) => !first.includes(agent));
    if (second.length === 0) throw new InputError(`--side ${side} leaves no agent for the other side. ${listed}`);
    sides.push({ agents: second, choices: [{ ...policy.pair[1], weight: 1 }] });
  }
  const twice = taken().find((agent, at, all) => all.indexOf(agent) !== at);
  if (twice !== undefined) throw new InputError(`The agent ${names[twice]} matches two opponents. Give it one.`);
  if (taken().length === names.length)
    throw new InputError(`The opponents take every seat, so --policy has none. ${listed}`);
  return { own: policy.pair?.[0] ?? policy, sides };
}
