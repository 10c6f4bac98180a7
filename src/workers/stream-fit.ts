/** Whether a training stream's settings fit its environment. */
import { InputError } from '../core/errors.js';
import type { Settings, StreamSettings } from '../core/job.js';
import { didYouMean } from '../core/suggest.js';
import { byteLengthOf } from '../core/tensors.js';
import type { EnvSource, Isolation } from '../envs/contract.js';
import { seatingOf } from '../rollout/seats.js';
import { stepLayout } from '../rollout/step-columns.js';
import { MAX_MESSAGE_BYTES } from '../wire/message.js';

/** Half of what a message holds, since every row can have a final observation too. */
const MAX_FRAGMENT_BYTES = MAX_MESSAGE_BYTES / 2;

/** @throws InputError for a stream that no worker could run. */
export function assertCanStream(source: EnvSource, { ownProcess }: Isolation, settings: Settings): void {
  const stream = settings.stream!;
  if (ownProcess && !source.hosted && stream.envs > 1) {
    throw new InputError(
      'Instances of this module share state, so several cannot step side by side. Move its variables into its function.',
    );
  }
  const layout = seatsOf(source, stream, settings.opponents).flatMap((seat) => stepLayout(source.agents[seat]!));
  const rowBytes = layout.reduce(
    (sum, { storage, shape }) => sum + byteLengthOf({ name: '', dtype: storage, shape }) + 4,
    0,
  );
  const bytes = rowBytes * stream.envs * stream.steps;
  if (bytes <= MAX_FRAGMENT_BYTES) return;
  const [size, limit] = [bytes, MAX_FRAGMENT_BYTES].map((count) => Math.ceil(count / 2 ** 20));
  throw new InputError(
    `A fragment would take ${size} MiB, and the limit is ${limit}. Use fewer steps or environments.`,
  );
}

/** The indexes of the agents that learn. @throws InputError for a name that is no agent's, or an opponent's. */
export function seatsOf(source: EnvSource, { seats }: StreamSettings, opponents: Settings['opponents']): number[] {
  const names = source.agents.map(({ name }) => name);
  const { sides } = seatingOf(source, { name: 'random', hash: 'random' }, { opponents });
  const own = names.filter((_, agent) => !sides.some(({ agents }) => agents.includes(agent)));
  const odd = seats?.find((seat) => !own.includes(seat));
  if (odd === undefined) return [...new Set(seats ?? own)].map((seat) => names.indexOf(seat));
  throw new InputError(
    names.includes(odd)
      ? `An opponent plays ${odd}, so it cannot learn. The learner's agents are ${own.join(', ')}.`
      : `The environment has no agent ${odd}.${didYouMean(odd, names)} Its agents are ${names.join(', ')}.`,
  );
}
