/**
 * Finds out why an episode goes differently from one playing to the next, and so how the job must be played:
 *
 *   two instances with the same past differ        chance that no seed decides   side by side, not reproducible
 *   an instance differs from its younger self      state survives a reset        one instance, in order
 *   a counter grows, past what can be replayed     state may show late           one instance, in order
 *   an instance differs when others run beside it  instances share state         kept apart
 *   none of these, though a replay did differ      unknown                       one instance, in order
 */
import type { History, Verdict } from '../../core/checks.js';
import { MAX_SEED, seedAt } from '../../core/seeds.js';
import type { Isolation } from '../../envs/contract.js';
import { age, AGEING_MS, unproven } from './ageing.js';
import { withPlayer, type Limit, type Stage } from './player.js';
import { describeDifference, isMetric, REWARD, SCORE, Transcript, type Difference } from './transcript.js';
import { alone, apart, kept, sideBySide, unrepeatable, type Place } from './verdicts.js';

/** How far an episode is played when there is no difference yet to look into, and when there is. */
const BRIEF: Limit = { steps: 200, ms: 60 };
const THOROUGH: Limit = { steps: 20_000, ms: 500 };
/** An instance is aged to at least this many episodes, so that a coin which no seed decides shows as one. */
const LEAST_EPISODES = 10;
/** A job that has started over this often is played in order, whatever else is found. */
const MAX_RESTARTS = 3;

const CHANCE =
  'Episodes cannot be reproduced: with the same seed and actions, the environment gave different results. ' +
  'Draw all of its randomness from the seed that reset is given.';

export interface Subject extends Stage, Place {
  record?: boolean;
  /** Whether no episode of the job's own is under way on this thread meanwhile. */
  exclusive?: boolean;
  /** Whether its state is known to survive a reset. */
  stateful?: boolean;
}

interface Lives {
  /** The first episode of the first life. */
  first: Transcript;
  /** The parts in which two instances with the same past differ. */
  noise: string[];
  /** The first other way in which an instance differs from its younger self. */
  drift?: Difference;
  /** A counter that grows, and that the instance was too young to prove harmless. */
  counter?: string;
}

/** With no doubt to look into, it plays random actions from the job's first seed. */
export async function examine(
  subject: Subject,
  { doubt, thorough = false }: Pick<History, 'doubt'> & { thorough?: boolean } = {},
): Promise<Verdict> {
  const script = doubt ? Transcript.from(doubt.transcript) : new Transcript(seedAt(subject, 0));
  script.close();
  const throughStep = doubt?.differences.length ? Math.min(...doubt.differences.map(({ steps }) => steps)) : 0;
  const limit = { ...(thorough ? THOROUGH : BRIEF), throughStep, improvise: true };
  const live = (isolation: Isolation): Promise<Lives> => compareLives(subject, isolation, script, limit, thorough);
  const lives = await live(alone(subject));
  if (lives.first.results === 0 && !doubt) return verdictUnknown(subject);
  const repeats = lives.noise.every(isMetric);
  if (subject.instances === 'kept') return kept(subject, { reproducible: repeats, why: repeats ? '' : CHANCE });

  // With its generators seeded by force, an environment shows the state that their noise would hide.
  const mayKeep = subject.instances !== 'new' && !subject.stream && !subject.replay;
  const { drift, counter = doubt?.counter } =
    repeats || !mayKeep ? lives : await live({ ...alone(subject), pinned: true });
  if (drift && isMetric(drift.part) && (subject.source.fixedSlots ?? 1) > 1) {
    return unrepeatable(subject, `The ${drift.part} depends on the episodes that a lane has played before.`);
  }
  if (drift && mayKeep) {
    const why = `The environment's state survives a reset: after other episodes, ${describeDifference(drift, script.seed)}.`;
    return kept(subject, { reproducible: repeats, why: repeats ? why : `${CHANCE} ${why}` });
  }
  if (counter && mayKeep) {
    const why = `The environment's ${counter} grows from episode to episode, and the job is too long to see that this changes nothing.`;
    return kept(subject, { reproducible: repeats, why: repeats ? why : `${CHANCE} ${why}` });
  }
  if (!repeats) return unrepeatable(subject, CHANCE);
  // A run that kept no instance has played each episode on a new one, or on one as good as new.
  if (drift && subject.replay && subject.instances !== 'new') return examine({ ...subject, instances: 'new' });
  if (drift && !subject.stream)
    return unrepeatable(subject, 'Episodes cannot be reproduced: state survives even in a new instance.');

  const ignored = lives.noise;
  const isolated = await isolate(subject, lives.first, ignored);
  const explained = doubt?.differences.every(({ part }) => ignored.includes(part)) ?? true;
  const tired = (doubt?.restarts ?? 0) > MAX_RESTARTS;
  if (isolated && !tired) return { ...isolated, ignored };
  if (explained && !tired) return { ...sideBySide(subject), ignored };
  if (script.failed)
    return unrepeatable(subject, 'Episodes cannot be reproduced: one that failed in the job did not fail alone.');
  const why = `When an episode was replayed, ${describeDifference(doubt!.differences[0]!, script.seed)}, and the cause was not found.`;
  return mayKeep ? kept(subject, { reproducible: false, why }) : unrepeatable(subject, why);
}

/** For an environment that fails before anything can be compared. */
export function verdictUnknown(place: Place): Verdict {
  const why = 'Whether episodes can be reproduced is not known: the environment failed in a trial.';
  return place.instances === 'kept' ? kept(place, { reproducible: false, why }) : unrepeatable(place, why);
}

/** The parts in which two new instances differ on a script. */
export async function noiseIn(subject: Subject, script: Transcript, isolation: Isolation): Promise<string[]> {
  const play = (): Promise<Transcript> => withPlayer([subject, isolation], (player) => player.play(script));
  return (await play()).differencesFrom(await play()).map(({ part }) => part);
}

/** Where a wrapper changes rewards and the game's own score is the return, they matter only to a recording. */
export function harmless({ record }: Subject, { ending }: Transcript): string[] {
  return !record && ending && SCORE in ending ? [REWARD] : [];
}

/** Ages one instance, and then has another, which nothing links to the first, go through the same. */
async function compareLives(
  subject: Subject,
  isolation: Isolation,
  script: Transcript,
  limit: Limit,
  thorough: boolean,
): Promise<Lives> {
  let counter: string | undefined;
  const life = await withPlayer([subject, { ...isolation, counters: thorough }], async (player) => {
    const first = await player.play(script, limit);
    const played = [first];
    if (first.results === 0) return played;
    played.push(await player.improvise((script.seed + 1) & MAX_SEED, BRIEF));
    if (!thorough) return [...played, await player.play(first)];
    const job = { ...subject, episodes: Math.max(LEAST_EPISODES, subject.episodes) };
    const ageing = { ms: AGEING_MS, first: { ms: limit.ms, throughStep: limit.throughStep } };
    let differs = false;
    for await (const again of age(player, [first], job, ageing)) {
      differs ||= again.played.differencesFrom(again.script).length > 0;
      if (played.push(again.played) > 2 * LEAST_EPISODES && differs) break;
    }
    counter = unproven(player, subject);
    return played;
  });
  const first = life[0]!;
  if (first.results === 0) return { first, noise: [] };
  const drifts = life.slice(2).flatMap((later) => (later.seed === first.seed ? later.differencesFrom(first) : []));
  // An instance may hold on to something from its first episode, which shows only when that was another.
  if (thorough && drifts.length === 0) {
    await withPlayer([subject, isolation], async (player) => {
      await player.play(life[1]!);
      drifts.push(...(await player.play(first)).differencesFrom(first));
    });
  }
  // Forks of one process would share what its import drew by chance.
  const other = { ...isolation, ownImport: subject.source.hosted && !isolation.pinned && drifts.length > 0 };
  const noise = new Set<string>();
  await withPlayer([subject, other], async (player) => {
    for (const played of life)
      for (const { part } of (await player.play(played)).differencesFrom(played)) noise.add(part);
  });
  const skipped = [...noise, ...harmless(subject, first)];
  const real = drifts.filter(({ part }) => !skipped.includes(part));
  return { first, noise: [...noise], counter, drift: real.find(({ part }) => !isMetric(part)) ?? real[0] };
}

/** How instances must be kept apart to play as they do alone. Undefined if they need not be. */
async function isolate(subject: Subject, script: Transcript, ignored: string[]): Promise<Verdict | undefined> {
  const { source, envsPerHost = Infinity } = subject;
  const slots = Math.min(3, source.fixedSlots ?? Infinity, source.hosted ? envsPerHost : Infinity);
  const disturbed = (isolation: Partial<Isolation>): Promise<boolean> =>
    withPlayer([subject, sideBySide(subject, isolation).isolation, { slots }], async (player) => {
      const differences = (await player.play(script)).differencesFrom(script);
      return player.failure?.phase === 'start' || differences.some(({ part }) => !ignored.includes(part));
    });
  if (slots === 1 || !(await disturbed({ ownCopy: source.hosted }))) return undefined;
  if (source.fixedSlots) {
    return unrepeatable(
      subject,
      'Episodes cannot be reproduced: they depend on the others in the same vector environment.',
    );
  }
  if (source.hosted) return apart(subject, { ownProcess: true });
  return apart(subject, { ownCopy: true, ownProcess: await disturbed({ ownCopy: true }) });
}
