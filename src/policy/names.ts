/** What exporters and people call things. */
import type { Role } from './sidecar.js';

/** `stateIn_0` gives `state`, `in` and `0`. */
function wordsOf(name: string): string[] {
  return name.match(/[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g)?.map((word) => word.toLowerCase()) ?? [];
}

const spelt = (name: string): string => wordsOf(name).join(' ');

export function looksLikeMask(name: string): boolean {
  return /^(action |legal )?masks?$|^(legal|valid|avail(able)?) (actions|moves)$|action masks?$/.test(spelt(name));
}

export function looksLikeMemory(name: string): boolean {
  return /\b(hidden|memory|recurrent|rnn|lstm|gru|[hc][xn]?)\b/.test(spelt(name));
}

/** A weaker sign than `looksLikeMemory`, as many people call an observation a state. */
export function looksLikeState(name: string): boolean {
  return looksLikeMemory(name) || /\bstates?\b/.test(spelt(name));
}

/** What `h_in` and `h_out`, or `hidden` and `next_hidden`, have in common. Empty for a name that is not a state's. */
export function stateStemOf(name: string): string {
  const stem = spelt(name)
    .replace(/\b([hc])( ?n| 0)$/, '$1')
    .replace(/\b(ins?|outs?|input|output|next|new|prev|previous|old|initial|final)\b/g, '');
  return /[a-z]/.test(stem) && !/^ *(obs|observations?|actions?) *$/.test(stem) ? stem.replaceAll(' ', '') : '';
}

const ROLE_NAMES: [RegExp, Role][] = [
  [/\blog ?(stds?|stddev|sigmas?|scale)\b/, 'logStd'],
  [/\b(stds?|stddev|sigmas?)$|^scale$/, 'std'],
  [/\bq( ?val(ue)?s?)?$|\baction values\b/, 'qValues'],
  [/\b(values?|vf|critic|baseline)\b|^v$/, 'value'],
  [/\blogits?\b|\b(neg)?log ?(p|probs?|probabilities)\b/, 'logits'],
  [/\b(probs?|probabilities)\b/, 'probabilities'],
  [/\b(means?|mus?|loc)\b/, 'mean'],
  [/\bactions?\b(?! dist)/, 'action'],
];

export function roleByName(name: string): Role | undefined {
  return ROLE_NAMES.find(([pattern]) => pattern.test(spelt(name)))?.[1];
}

/** Whether a tensor is named for a field, as `obs_goal` and `goal_logits` are for `goal`. */
export function namedFor(name: string, field: string): boolean {
  return spelt(field) !== '' && ` ${spelt(name)} `.includes(` ${spelt(field)} `);
}
