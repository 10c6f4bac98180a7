/** What is found out about an environment before a job's first episode: what its steps cost, and how to play it. */
import type { History, TranscriptData, Verdict } from '../core/checks.js';
import { InputError } from '../core/errors.js';
import type { Settings } from '../core/job.js';
import { MAX_REFERENCE_BYTES } from '../core/references.js';
import { episodeSeed, seedAt } from '../core/seeds.js';
import type { EnvSource } from '../envs/contract.js';
import { Histogram, quantileOf } from '../telemetry/histogram.js';
import { examine, verdictUnknown, type Subject } from './checks/examine.js';
import { Player } from './checks/player.js';
import { findMismatch } from './checks/references.js';
import { alone, CHOICES, sideBySide } from './checks/verdicts.js';
import type { EnvCost } from './plan.js';

/** A few steps are timed, over more episodes than one if those are very short. */
const TIMED = { steps: 48, ms: 15, leastSteps: 3 };
/** For the references, when a job is resumed or starts over. */
const RESUMING_MS = 5000;
const CHEAP: EnvCost = { stepMs: 1e-4, cpuShare: 1 };

export type ProbeOptions = Subject;

export interface EnvFindings {
  cost: EnvCost;
  verdict: Verdict;
  /** An episode as a new instance plays it. */
  reference?: TranscriptData;
  /** How the environment differs from the one that the job's earlier episodes were played in. */
  change?: string;
}

/** The findings for an environment that took its thread down when it was probed. */
export function unprobed(options: ProbeOptions, history?: History): EnvFindings {
  const verdict = history?.verdict && !history.doubt ? history.verdict : verdictUnknown(options);
  return { cost: CHEAP, verdict };
}

/** A new job is taken to be fit to run side by side, since its episodes are replayed as it goes. */
export async function probeEnv(options: ProbeOptions, history?: History): Promise<EnvFindings> {
  const { source, instances, stream, replay } = options;
  const trusted = { ...sideBySide(options), checked: false };
  if (source.pure) return { cost: CHEAP, verdict: trusted };
  if (source.repeats) return { cost: (await timeSteps(options, trusted)).cost, verdict: trusted };

  const subject = { ...options, exclusive: true, stateful: history?.verdict?.isolation.kept };
  // The first was played only once, when the job was probed, so it may hold a rare chance that is the very doubt.
  const references = history?.references.slice(history.doubt ? 1 : 0) ?? [];
  const mismatch = history?.verdict?.reproducible ? await findMismatch(subject, references, RESUMING_MS) : undefined;
  if (mismatch?.change) return { cost: CHEAP, verdict: trusted, change: mismatch.change };
  if (history?.verdict && !history.doubt)
    return { cost: (await timeSteps(options, history.verdict)).cost, verdict: history.verdict };

  // Nothing is replayed beside these, or what a replay would find is to be expected.
  const beforehand = history ?? stream ?? replay ?? (instances === 'kept' || (source.fixedSlots ?? 1) > 1);
  const verdict = beforehand
    ? await examine(subject, { doubt: history?.doubt, thorough: history !== undefined })
    : sideBySide(options);
  return { ...(await timeSteps(options, verdict)), verdict };
}

/** @throws InputError when a wrapper's statistics would move under a trained policy, and the job has not said what it wants. */
export function assertFrozen({ updating = [] }: EnvSource, { instances = 'auto', stream }: Settings): void {
  if (updating.length === 0 || instances !== 'auto' || stream) return;
  throw new InputError(`${updating.join('\n')}\nTo play it as it is, choose:\n${CHOICES.kept}\n${CHOICES.new}`);
}

/** The seed after the job's last, and its first, as an environment that picks a level by seed may have no other. */
function seedsToTry({ seed, seeds, episodes }: ProbeOptions): [number, number] {
  return [episodeSeed(seed, episodes), seedAt({ seed, seeds }, 0)];
}

/** Where instances are reused anyway, the job takes over this one's host, which saves starting both again. */
async function timeSteps(
  options: ProbeOptions,
  { isolation: job }: Verdict,
): Promise<Pick<EnvFindings, 'cost' | 'reference'>> {
  const { source, stream, replay } = options;
  const stepMs = new Histogram();
  const spent = { wallMs: 0, cpuMs: 0 };
  const clocks = (): typeof spent => {
    const wallMs = performance.now();
    return { wallMs, cpuMs: wallMs - performance.nodeTiming.idleTime + player.hostCpuMs };
  };
  let before = spent;
  // A round trip to a host can take a millisecond on a busy machine, and is no reason to give each instance its own.
  const onStep = (ownMs: number): void => {
    const now = clocks();
    const ms = source.hosted ? ownMs : now.wallMs - before.wallMs;
    stepMs.add(ms);
    spent.wallMs += ms;
    spent.cpuMs += now.cpuMs - before.cpuMs;
  };
  const forTrial: EnvSource = {
    ...source,
    create: (state, isolation) => source.create(state, isolation, { trial: true }),
  };
  const isolation =
    stream || replay || job.ownCopy || job.ownProcess ? alone(options) : { ...job, ownCopy: !source.hosted };
  const player: Player = new Player({ ...options, source: forTrial }, isolation, {
    onStep,
    beforeStep: () => (before = clocks()),
  });
  try {
    const [past, first] = seedsToTry(options);
    let played = await player.improvise(past, TIMED);
    if (played.results === 0) played = await player.improvise(first, TIMED);
    for (let more = 1; more < TIMED.leastSteps && player.steps < TIMED.leastSteps && !player.failure; more++) {
      await player.improvise(played.seed, TIMED);
    }
    if (spent.wallMs === 0) return { cost: CHEAP };
    const cost = {
      stepMs: Math.max(CHEAP.stepMs, quantileOf(stepMs.take(), 0.5)),
      cpuShare: Math.max(0.01, spent.cpuMs / spent.wallMs),
    };
    return { cost, reference: played.failed ? undefined : played.toData(MAX_REFERENCE_BYTES) };
  } finally {
    await player.close();
  }
}
