/**
 * A plain loop plays all of a job's episodes on one instance, and each of the job's own plays only a few. So state that
 * shows late, such as a level that rises every 50 episodes, is looked for on an instance that is aged on purpose.
 */
import type { Limit, Player } from './player.js';
import type { Transcript } from './transcript.js';

/** The budget for whole episodes, and how many times that an instance gets which is seen to count something. */
const BUDGET = { ms: 200, ifCounting: 10 };
const MAX_RESETS = 10_000;

export interface Ageing {
  /** How old the instance is to grow. */
  episodes: number;
  /** The budget for whole episodes. Half as much again goes to bare resets, and to the last episode. */
  ms: number;
  /** Whether an instance that counts may have longer. */
  patient?: boolean;
  /** For the first script, which is outside the budget. */
  first: Limit;
  /** What is played at the end, to see what the rest has done to the instance. The first script by default. */
  last?: Transcript;
}

export interface Replayed {
  script: Transcript;
  played: Transcript;
}

/** Plays each script, and then all over again, until the instance is old enough or the budget is spent. */
export async function* age(player: Player, scripts: readonly Transcript[], ageing: Ageing): AsyncGenerator<Replayed> {
  const { episodes, ms, patient, first, last = scripts[0]! } = ageing;
  const play = async (script: Transcript, limit: Limit): Promise<Replayed> => ({
    script,
    played: await player.play(script, { untilDifferent: first.untilDifferent, ...limit }),
  });
  yield await play(scripts[0]!, first);
  const startMs = player.ms;
  const leftMs = (): number => (patient && player.counting ? BUDGET.ifCounting : 1) * ms - (player.ms - startMs);
  let count = 1;
  for (; count < Math.max(episodes, scripts.length) && leftMs() > 0; count++) {
    yield await play(scripts[count % scripts.length]!, { ms: leftMs() });
  }
  // Whatever counts episodes counts these too, and they cost little.
  for (const untilMs = player.ms + ms / 2; count < Math.min(episodes, MAX_RESETS) && player.ms < untilMs; count++) {
    yield await play(scripts[0]!, { steps: 0 });
  }
  yield await play(last, { ms: Math.max(ms / 2, leftMs()) });
}

/** The ageing for a job of that many episodes. It goes past them, since the job's may be longer than the scripts. */
export function ageingFor(episodes: number): Pick<Ageing, 'episodes' | 'ms' | 'patient'> {
  return { episodes: 2 * episodes, ms: BUDGET.ms, patient: true };
}
