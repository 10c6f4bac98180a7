/** Tells whether this is still the environment that a job's earlier episodes were played in. */
import type { Doubt, TranscriptData } from '../../core/checks.js';
import type { Subject } from './examine.js';
import { withPlayer } from './player.js';
import { describeDifference, isMetric, Transcript } from './transcript.js';
import { alone } from './verdicts.js';

/** A reference travels with every task, so a longer episode is cut. */
export const MAX_REFERENCE_BYTES = 2 ** 16;
/** A difference is put down to a change only if this many new instances agree on it. */
const WITNESSES = 4;

export interface Mismatch {
  doubt: Doubt;
  /** What differs, unless new instances differ among themselves too, which is chance and no change. */
  change?: string;
}

/** Replays each on a new instance, for `ms` in all. Metrics are left out, as they may name the machine. */
export async function findMismatch(
  subject: Subject,
  references: readonly TranscriptData[],
  ms: number,
): Promise<Mismatch | undefined> {
  const isolation = { ...alone(subject), ownProcess: !subject.source.hosted && subject.exclusive === true };
  for (const transcript of references) {
    const script = Transcript.from(transcript);
    const play = (given: Transcript, ownImport = false): Promise<Transcript | undefined> =>
      withPlayer([subject, { ...isolation, ownImport }], async (player) => {
        const played = await player.play(given, {
          untilDifferent: true,
          ms: given === script ? ms / references.length : undefined,
        });
        return player.gaveUp ? undefined : played;
      });
    const played = await play(script);
    const differences = played?.differencesFrom(script).filter(({ part }) => !isMetric(part)) ?? [];
    if (differences.length === 0) continue;
    const doubt = { transcript, differences };
    for (let witness = 1; witness < WITNESSES; witness++) {
      const again = await play(played!, subject.source.hosted && witness === 1);
      if (again?.differencesFrom(played!).some(({ part }) => !isMetric(part))) return { doubt };
    }
    return { doubt, change: `with the same actions, ${describeDifference(differences[0]!, script.seed)}` };
  }
  return undefined;
}
