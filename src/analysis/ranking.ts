/** Which of several policies is the best, and which of the others cannot be told from it. */
import { interquartileMean, Mean, type Interval } from './mean.js';

/** The chance that any two of any number of equal policies are called different. */
const ERROR_RATE = 0.05;

export interface Contender {
  name: string;
  /** Contenders with the same hash are one policy under several names. */
  hash: string;
  /** By episode. NaN where it failed or has not been played. */
  scores: Float64Array;
}

/** A policy's score less the best one's, over the seeds that both finished. */
export interface Difference {
  mean: number;
  /** Holds for all the policies at once. Null where too few seeds differ to give one. */
  ci95: Interval | null;
  seeds: number;
  /** Those of them on which the two scores are not the same. */
  differing: number;
}

export interface Ranked {
  name: string;
  /** `tied` cannot be told from the best. `unranked` finished too few episodes to be judged. */
  standing: 'best' | 'tied' | 'worse' | 'unranked';
  iqm: number | null;
  iqmCi95: Interval | null;
  /** Null for the best itself, and where the two share no seed. */
  difference: Difference | null;
}

/** In the order given. Of several with the highest score, the first is the best. */
export function rank(contenders: readonly Contender[]): Ranked[] {
  const counts = contenders.map(({ scores }) => scores.reduce((count, score) => count + +!Number.isNaN(score), 0));
  // A policy with few results could otherwise take the lead on a lucky handful.
  const eligible = contenders.filter((_, index) => counts[index]! > Math.max(...counts) / 2);
  // Seed by seed, so that a policy gains nothing by failing on the hard ones.
  let best = eligible[0];
  for (const other of eligible.slice(1)) if ((paired(other, best!).mean.value ?? 0) > 0) best = other;

  // The best was picked by these same scores, so any ordered pair could have been the one that is tested.
  const policies = Math.max(2, new Set(contenders.map(({ hash }) => hash)).size);
  const tail = ERROR_RATE / (policies * (policies - 1));
  return contenders.map((contender) => {
    const { value: iqm, ci95: iqmCi95 } = interquartileMean(contender.scores);
    const difference = best && contender !== best ? differenceOf(contender, best, tail) : null;
    const behind = difference?.ci95 && difference.ci95[1] < 0 ? 'worse' : 'tied';
    const standing = contender === best ? 'best' : difference && eligible.includes(contender) ? behind : 'unranked';
    return { name: contender.name, standing, iqm, iqmCi95, difference };
  });
}

/** The ranking in a sentence. Only where episodes are lacking can it go in a circle, and have no best. */
export function verdictOf(ranked: readonly Ranked[]): string {
  const named = (standing: Ranked['standing']): Ranked[] => ranked.filter((row) => row.standing === standing);
  const [[best], tied, worse] = [named('best'), named('tied'), named('worse')];
  if (!best) return 'No policy has finished an episode.';
  if (tied.length + worse.length === 0) return `${best.name} has no other policy to be compared with.`;
  const ahead = tied.find(({ difference }) => difference!.ci95 && difference!.ci95[0] > 0);
  if (ahead)
    return `there is no single best: ${best.name} leads some, but trails ${ahead.name} on the seeds that they share.`;
  if (tied.length === 0) return `${best.name} is the best, with 95% confidence.`;
  const names = listOf(tied.map(({ name }) => name));
  const lead = tied.every(({ difference }) => difference!.differing === 0)
    ? `${best.name} cannot be told apart from ${names}: they score the same on every seed.`
    : `${best.name} scored highest, but cannot be told apart from ${names}. More episodes may separate them.`;
  if (worse.length === 0) return lead;
  return `${lead} ${worse.length === 1 ? `${worse[0]!.name} is` : `${worse.length} others are`} worse.`;
}

/** The first few names, and how many more there are. */
export function listOf(names: readonly string[]): string {
  return new Intl.ListFormat('en-GB').format(
    names.length > 5 ? [...names.slice(0, 4), `${names.length - 4} more`] : names,
  );
}

function differenceOf(contender: Contender, best: Contender, tail: number): Difference | null {
  const { mean, differing } = paired(contender, best);
  if (mean.value === null) return null;
  const interval = mean.interval(tail);
  // A few wins in a row have no spread, which Student's interval takes for certainty. A coin gives them this often.
  const couldBeLuck = 0.5 ** differing > tail && interval !== null && (interval[1] < 0 || interval[0] > 0);
  return { mean: mean.value, ci95: couldBeLuck ? null : interval, seeds: mean.count, differing };
}

function paired({ scores }: Contender, { scores: others }: Contender): { mean: Mean; differing: number } {
  const mean = new Mean();
  let differing = 0;
  for (let episode = 0; episode < scores.length; episode++) {
    const difference = scores[episode]! - others[episode]!;
    if (Number.isNaN(difference)) continue;
    mean.add(difference);
    if (difference !== 0) differing++;
  }
  return { mean, differing };
}
