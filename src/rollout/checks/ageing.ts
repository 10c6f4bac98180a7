/**
 * A plain loop plays all of a job's episodes on one instance, and each of the job's own plays only a few. So state that
 * shows late, such as a level that rises every 50 episodes, is looked for on an instance that is aged on purpose.
 */
import type { Settings } from '../../core/job.js';
import { episodeSeed } from '../../core/seeds.js';
import type { Limit, Player } from './player.js';
import type { Transcript } from './transcript.js';

/** For whole episodes. Half as much again goes to bare resets, and to the last episode. */
export const AGEING_MS = 200;
/** For an instance with a growing counter, which must outlive the job to pass. */
const OUTLIVING_MS = 2000;
const MAX_RESETS = 10_000;
/** The job's episodes may be longer than the scripts. */
const MARGIN = 2;

type Job = Pick<Settings, 'episodes' | 'seed'>;

export interface Ageing {
  ms: number;
  /** Whether the scripts are played only once each. */
  once?: boolean;
  /** For the first script, which is outside the budget. */
  first: Limit;
  /** What is played at the end, to see what the rest has done to the instance. The first script by default. */
  last?: Transcript;
}

export interface Replayed {
  script: Transcript;
  played: Transcript;
}

/** Plays each script, and then all over again, until the instance has outlived the job or the budget is spent. */
export async function* age(
  player: Player,
  scripts: readonly Transcript[],
  job: Job,
  ageing: Ageing,
): AsyncGenerator<Replayed> {
  const { ms, once, first, last = scripts[0]! } = ageing;
  const play = async (script: Transcript, limit: Limit): Promise<Replayed> => ({
    script,
    played: await player.play(script, { untilDifferent: first.untilDifferent, ...limit }),
  });
  yield await play(scripts[0]!, first);
  const endMs = player.ms + ms;
  const episodes = Math.max(scripts.length, once ? 0 : MARGIN * job.episodes);
  let count = 1;
  for (; count < episodes && player.ms < endMs; count++)
    yield await play(scripts[count % scripts.length]!, { ms: endMs - player.ms });
  // Whatever counts episodes, or remembers their seeds, sees these too, and they cost little.
  // The seeds are none of the job's, so that an episode's own fault is met only where it can be charged.
  const resets = once ? 0 : Math.min(job.episodes, MAX_RESETS);
  for (let episode = 0, untilMs = player.ms + ms / 2; episode < resets && player.ms < untilMs; episode++) {
    const played = await player.improvise(episodeSeed(job.seed, job.episodes + episode), { steps: 0 });
    if (played.failed) break;
    yield { script: played, played };
  }
  yield await play(last, { ms: Math.max(ms / 2, endMs - player.ms), looks: true });

  const leftMs = ((MARGIN * job.episodes - player.episodes) * player.ms) / player.episodes;
  if (!unproven(player, job) || leftMs > OUTLIVING_MS) return;
  while (player.episodes < MARGIN * job.episodes && count < 2 * MARGIN * job.episodes + scripts.length) {
    yield await play(scripts[count++ % scripts.length]!, {});
  }
  yield await play(last, { looks: true });
}

/** The path of a growing counter that the instance has not been played far enough to find harmless. */
export function unproven(player: Player, { episodes }: Job): string | undefined {
  return player.episodes < MARGIN * episodes ? player.counters.growing : undefined;
}
