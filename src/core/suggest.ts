import { readdirSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { distance } from 'fastest-levenshtein';

/** " Did you mean X?" when one of `names` is close to `typed`, and nothing otherwise. */
export function didYouMean(typed: string, names: readonly string[]): string {
  const nearest = misspelt(typed, names) ?? lengthened(typed, names);
  return nearest === undefined ? '' : ` Did you mean ${nearest}?`;
}

/** The same for a file that does not exist, among those beside it and `others`. */
export function didYouMeanFile(path: string, others: readonly string[] = []): string {
  let beside: string[];
  try {
    beside = readdirSync(dirname(path));
  } catch {
    return '';
  }
  const typed = basename(path);
  const withEnding = beside.find((name) => name.replace(/\.\w+$/, '') === typed);
  const nearest = withEnding ?? misspelt(typed, [...others, ...beside]);
  return nearest === undefined ? '' : ` Did you mean ${nearest}?`;
}

function misspelt(typed: string, names: readonly string[]): string | undefined {
  const lettersOf = (text: string): string => [...text.toLowerCase()].sort().join('');
  const editsTo = (name: string): number => {
    const edits = distance(typed.toLowerCase(), name.toLowerCase());
    // Two letters swapped are two edits, but a likelier slip than any other two.
    return edits === 2 && lettersOf(typed) === lettersOf(name) ? 1 : edits;
  };
  const close = names.filter((name) => editsTo(name) <= Math.max(2, name.length / 3));
  return close.sort((a, b) => editsTo(a) - editsTo(b))[0];
}

/** The longest name whose stem is in what was typed: `num_episodes`, `policies`, `environment`. */
function lengthened(typed: string, names: readonly string[]): string | undefined {
  const stemOf = (name: string): string => (name.length > 4 ? name.slice(0, -1) : name).toLowerCase();
  const within = names.filter((name) => name.length > 2 && typed.toLowerCase().includes(stemOf(name)));
  return within.sort((a, b) => b.length - a.length)[0];
}
