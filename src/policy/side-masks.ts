/** Decides whether a policy keeps to a mask that an environment gives beside its observation. */
import type { PolicyDescription } from './description.js';
import type { Feed } from './feeds.js';
import type { Head } from './heads.js';
import { refusal } from './readings.js';

/** `undecided` is refused at the first such mask that rules something out, as an environment does not declare one. */
export type SideMasks = 'apply' | 'ignore' | 'undecided';

/** A `game` has several agents. Its masks are part of its rules, and every policy for it has kept to them. */
export function sideMasksOf(
  { sidecar }: PolicyDescription,
  feeds: readonly Feed[],
  heads: readonly Head[],
  game: boolean,
): SideMasks {
  if (game) return 'apply';
  if (sidecar.masks) return sidecar.masks;
  if (feeds.some(({ kind }) => kind === 'mask')) return 'apply';
  // A mask cannot change a finished action, so there is only one way to play it.
  return heads.some(({ kind }) => kind !== 'continuous' && kind !== 'index' && kind !== 'action')
    ? 'undecided'
    : 'ignore';
}

export function undecidedMessage(): string {
  const problem =
    "The environment gives an action mask beside its observation, and the policy's file does not say whether to " +
    'use it. (For a PyTorch module, `stepwell.export` takes the choice as `masks=`.)';
  return refusal(problem, [
    { when: 'it was trained with the mask, and is to choose only among legal actions', sidecar: { masks: 'apply' } },
    { when: 'it was trained without the mask, and is to act as it does alone', sidecar: { masks: 'ignore' } },
  ]).message;
}
