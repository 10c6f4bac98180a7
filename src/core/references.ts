/** The episodes that a job keeps, to tell later whether its environment is still the same. */
import type { TranscriptData } from './checks.js';

/** References travel with every task, so they are few and short. */
const REFERENCES = { most: 64, bytes: 2 ** 17 };
export const MAX_REFERENCE_BYTES = 2 ** 16;

/** As many of `more` as there is still room for. */
export function fitting(kept: readonly TranscriptData[], more: Iterable<TranscriptData>): TranscriptData[] {
  const all = [...kept];
  for (const each of more) {
    if (all.length >= REFERENCES.most || all.reduce((bytes, { rows }) => bytes + rows.length, 0) >= REFERENCES.bytes)
      break;
    all.push(each);
  }
  return all.slice(kept.length);
}
