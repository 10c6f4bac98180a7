/** Tells whether this is still the environment that a job's earlier episodes were played in. */
import type { Doubt, TranscriptData } from '../../core/checks.js';
import { AGEING_MS } from './ageing.js';
import { harmless, type Subject } from './examine.js';
import { withPlayer, type Player } from './player.js';
import { describeDifference, isMetric, Transcript, type Difference } from './transcript.js';
import { alone } from './verdicts.js';

/** A difference is put down to a change only if so many new instances agree on it, the last of them over and over. */
const WITNESSES = { instances: 3, playings: 200 };

export interface Mismatch {
  doubt: Doubt;
  /** What differs, unless replays differ among themselves too, which is chance or state and no change. */
  change?: string;
}

/** Replays them on a new instance, for up to `ms`. Metrics are left out, as they may name the machine. */
export async function findMismatch(
  subject: Subject,
  references: readonly TranscriptData[],
  ms: number,
): Promise<Mismatch | undefined> {
  const isolation = { ...alone(subject), ownProcess: !subject.source.hosted && subject.exclusive === true };
  const scripts = references.map((data) => Transcript.from(data));
  const ignored = scripts.flatMap((script) => harmless(subject, script));
  const compare = async (player: Player, script: Transcript, leftMs?: number): Promise<[Transcript, Difference[]]> => {
    const played = await player.play(script, { untilDifferent: true, ms: leftMs });
    const differences = player.gaveUp ? [] : played.differencesFrom(script);
    return [played, differences.filter(({ part }) => !isMetric(part) && !ignored.includes(part))];
  };
  const found = await withPlayer([subject, isolation], async (player) => {
    for (const script of scripts) {
      const [played, differences] = await compare(player, script, ms - player.ms);
      if (differences.length > 0) return { played, doubt: { transcript: script.toData(), differences } };
      if (player.gaveUp || player.ms > ms) break;
    }
    return undefined;
  });
  if (!found) return undefined;
  const { played, doubt } = found;
  for (let witness = 1; witness <= WITNESSES.instances; witness++) {
    const playings = witness === WITNESSES.instances && !subject.stateful ? WITNESSES.playings : 1;
    const agrees = await withPlayer(
      [subject, { ...isolation, ownImport: subject.source.hosted && witness === 1 }],
      async (player) => {
        for (let count = 0; count < playings && player.ms < AGEING_MS; count++) {
          if ((await compare(player, played))[1].length > 0) return false;
        }
        return true;
      },
    );
    if (!agrees) return { doubt };
  }
  return { doubt, change: `with the same actions, ${describeDifference(doubt.differences[0]!, played.seed)}` };
}
