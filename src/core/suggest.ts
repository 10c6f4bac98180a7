import { closest, distance } from 'fastest-levenshtein';

/** " Did you mean X?" when one of `names` is close to `typed`, and nothing otherwise. */
export function didYouMean(typed: string, names: readonly string[]): string {
  if (names.length === 0) return '';
  const lowered = names.map((name) => name.toLowerCase());
  const nearest = closest(typed.toLowerCase(), lowered);
  const close = distance(typed.toLowerCase(), nearest) <= Math.max(2, nearest.length / 3);
  return close ? ` Did you mean ${names[lowered.indexOf(nearest)]}?` : '';
}
