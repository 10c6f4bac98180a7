/** The ways in which a job's episodes can be played, and what a user is told of each. */
import type { Verdict } from '../../core/checks.js';
import { InputError } from '../../core/errors.js';
import type { Settings } from '../../core/job.js';
import type { EnvSource, Isolation } from '../../envs/contract.js';

/** The episodes of a kept instance are one shard, whose results travel in one piece. */
const MAX_KEPT_EPISODES = 1_000_000;

export const SHARED: Isolation = { freshInstance: false, ownProcess: false };

export const CHOICES = {
  kept: '  --instances kept   one instance plays all episodes in order, as in a plain loop',
  new: '  --instances new    each episode starts on a new instance, and they run side by side',
};

export type Place = Pick<
  Settings,
  'instances' | 'envsPerHost' | 'episodes' | 'seed' | 'seeds' | 'stream' | 'replay'
> & {
  source: EnvSource;
};

/** An instance that nothing else has touched: in a host of its own, or from a copy of the module of its own. */
export function alone({ source, instances }: Place): Isolation {
  return { freshInstance: instances === 'new', ownCopy: true, ownProcess: !source.hosted };
}

/** Whether the thread must have no other episode of this environment under way. */
export function takesTurns({ kept = false, ownCopy = false, ownProcess }: Isolation): boolean {
  return kept || (ownCopy && ownProcess);
}

export function sideBySide(
  { instances, stream, replay }: Place,
  apart: Partial<Isolation> = {},
  notes: string[] = [],
): Verdict {
  const isolation = { ...SHARED, freshInstance: instances === 'new', ...apart };
  return { isolation, reproducible: true, checked: !stream && !replay, ignored: [], notes };
}

export function apart(place: Place, isolation: Partial<Isolation>): Verdict {
  const own = place.source.hosted ? 'process' : isolation.ownProcess ? 'thread' : 'copy of the module';
  const note = `Instances of the environment share state, such as a global random generator, so each gets a ${own} of its own, which is slower.`;
  return sideBySide(place, isolation, [note]);
}

/** Sharing shows only in an environment that repeats itself. Any other is kept apart, in case. */
export function unrepeatable(place: Place, why: string): Verdict {
  const { source, envsPerHost } = place;
  const ownProcess = source.hosted && envsPerHost === undefined && !source.fixedSlots;
  const advice =
    'So that instances cannot disturb each other, each gets a process of its own, which is slower. ' +
    'If they share no state, --envs-per-host lets them share one.';
  const copies = "So that instances cannot disturb each other, the module's top level runs once for each.";
  const notes = [why, ...(ownProcess ? [advice] : source.hosted ? [] : [copies])];
  const verdict = sideBySide(place, { ownCopy: !source.hosted, ownProcess, ownImport: source.hosted }, notes);
  return { ...verdict, reproducible: false, checked: false };
}

/** @throws InputError where that was not asked for and no plain loop says what the result is, or for too long a job. */
export function kept(place: Place, { reproducible, why }: { reproducible: boolean; why: string }): Verdict {
  const { source, instances, episodes } = place;
  if (instances !== 'kept' && (source.fixedSlots ?? 1) > 1) {
    throw new InputError(
      `${why} The result would depend on how episodes are dealt to the vector environment's lanes. ` +
        `Return one environment from the factory, or choose:\n${CHOICES.kept}, a wave at a time\n${CHOICES.new}`,
    );
  }
  if (episodes > MAX_KEPT_EPISODES) {
    const limit = MAX_KEPT_EPISODES.toLocaleString('en');
    throw new InputError(
      `${why} One kept instance plays at most ${limit} episodes. Ask for fewer, or choose:\n${CHOICES.new}`.trim(),
    );
  }
  const note =
    `${why} So one instance plays all episodes in order, as in a plain loop, which is slower. ` +
    'With --instances new, each episode starts on a new instance and they run side by side.';
  const notes = instances === 'kept' ? [why].filter(Boolean) : [note];
  const isolation = { ...alone(place), kept: true, ownImport: source.hosted && !reproducible };
  return { isolation, reproducible, checked: false, ignored: [], notes };
}
