/** The jumps and drifts of a run: like compared with like, and only those that cost time. */
import { STAGE, type Stage } from '../../core/stages.js';
import type { Point, Ratio, Timings } from '../../core/timings.js';
import { describeCause, duration, times, whole } from '../../telemetry/phrases.js';
import { levelOf, meanOf, mergePoints, wallMsOf } from '../../telemetry/points.js';
import { causeOfSlowdown } from './evidence.js';
import { findShifts } from './shifts.js';
import type { Change } from './types.js';

const STEPPING: Stage[] = [STAGE.env, STAGE.simulator];
const WORKING: Stage[] = [
  STAGE.reset,
  STAGE.pack,
  STAGE.forward,
  STAGE.sample,
  ...STEPPING,
  STAGE.train,
  STAGE.publish,
];
/** These grow whenever something else is slow, and with every change in who has a core. */
const WAITING: Stage[] = [STAGE.request, STAGE.queue];
/** Groups within this factor of each other's size do comparable work. */
const SIZE_BAND = 1.2;
/** A change must add this share of a step's time, and this share of what a change beside it adds. */
const LEAST_SHARE = 0.1;
const LEAST_BESIDE = 0.25;
/** Well below what a change must last for. */
const SEARCHED_FROM = { share: 0.05, ms: 5000 };
/** A longer wait or a larger batch is a finding only if steps then come this much more slowly. */
const LEAST_SLOWING = 1.5;
/** How an environment is played changes what its steps cost, but seldom by this much. */
const LEAST_ACROSS_POLICIES = 3;
/** Means are noisy. They are taken over long blocks, and count only if steps come this much more slowly. */
const MEANS = { leastMs: 400, blocks: 32, slowing: 2 };

interface Finding extends Omit<Change, 'text'> {
  /** To each step of a group. */
  addedMs: number;
  atNewPolicy: boolean;
  /** How much longer the thread then took for each step. */
  slowing: number;
}

export function findChanges(series: Timings['series']): Change[] {
  const findings = series.flatMap(({ worker, points: all }) => {
    // The call that a thread died in is a point with no steps.
    const points = all.filter(({ steps }) => steps > 0);
    const policies = [...new Set(points.map(({ policy }) => policy))];
    // Steps of several policies in one point cannot be compared with any others.
    const pure = policies.filter(Boolean).map((policy) => points.filter((point) => point.policy === policy));
    const across = pure[0]?.length === points.length ? [] : findIn(comparable(points, STAGE.env), STAGE.env, worker);
    return [
      ...pure.flatMap((own) =>
        [...WORKING, ...WAITING].flatMap((stage) => findInLevelsOrMeans(comparable(own, stage), stage, worker)),
      ),
      ...across.filter(({ factor, atNewPolicy }) => factor >= LEAST_ACROSS_POLICIES && !atNewPolicy),
    ];
  });
  const primary = findings.filter((finding) => !findings.some((other) => overshadows(other, finding)));
  const workers = new Set(series.flatMap(({ worker }) => worker ?? [])).size;
  return joinAlike(primary.sort((a, b) => a.onset.seconds - b.onset.seconds)).map((one) => describe(one, workers));
}

/** Leaves out the growth of groups and the draining tail, unless the stage is timed one environment at a time. */
function comparable(all: Point[], stage: Stage): Point[] {
  const points = all.filter(({ levels }) => levels[stage]);
  if (points.every(({ levels, steps }) => STEPPING.includes(stage) && levels[stage]![1] === steps)) return points;
  const sizeOf = ({ steps, groupSteps }: Point): number => steps / groupSteps;
  const bandOf = (size: number): Point[] =>
    points.filter((point) => sizeOf(point) <= size && sizeOf(point) * SIZE_BAND >= size);
  const bands = [...new Set(points.map(sizeOf))].map(bandOf);
  const lengths = bands.map(lengthMs);
  return bands[lengths.indexOf(Math.max(...lengths))] ?? [];
}

/** Stalls that begin in mid-run, or one environment of many that slows down, leave the typical call as it was. */
function findInLevelsOrMeans(points: Point[], stage: Stage, worker: string | undefined): Finding[] {
  const typical = findIn(points, stage, worker);
  if (typical.length > 0 || WAITING.includes(stage)) return typical;
  const blockMs = Math.max(MEANS.leastMs, lengthMs(points) / MEANS.blocks);
  const blocks: Point[][] = [];
  for (const point of points) {
    if (blocks.length === 0 || lengthMs(blocks.at(-1)!) >= blockMs) blocks.push([]);
    blocks.at(-1)!.push(point);
  }
  const asLevel = ([name, [ms, calls]]: [string, Ratio]): [string, Ratio] => [
    name,
    [calls * Math.log(ms / calls + 1e-6), calls],
  ];
  const means = blocks
    .map(mergePoints)
    .map((block) => ({ ...block, levels: Object.fromEntries(Object.entries(block.means).map(asLevel)) }));
  return findIn(means, stage, worker)
    .filter(({ slowing }) => slowing >= MEANS.slowing)
    .map((finding) => ({ ...finding, measure: 'mean' }));
}

function findIn(points: Point[], stage: Stage, worker: string | undefined): Finding[] {
  // Most stages are too small a part of a step to be worth the search.
  const weighty = points.filter((point) => msPerStep(point, stage) >= LEAST_SHARE * workingMs(point));
  if (lengthMs(weighty) <= Math.min(lengthMs(points) * SEARCHED_FROM.share, SEARCHED_FROM.ms)) return [];
  const samples = points.map((point) => ({
    level: meanOf(point.levels[stage])!,
    ms: point.endMs - point.startMs,
    steps: point.groupSteps,
  }));
  return findShifts(samples).flatMap((shift) => {
    const [before, after] = [shift.before, shift.after].map(({ from, to }) => mergePoints(points.slice(from, to)));
    const [beforeMs, afterMs] = [Math.exp(shift.before.level), Math.exp(shift.after.level)];
    const factor = afterMs / beforeMs;
    const addedMs = msPerStep(after!, stage) * (1 - 1 / factor);
    const stepMs = workingMs(after!) + msPerStep(before!, STAGE.request);
    if (addedMs < LEAST_SHARE * stepMs) return [];
    const cause = causeOfSlowdown({ stage, factor, before: before!, after: after! });
    const slowing = wallMsOf(after!) / after!.steps / (wallMsOf(before!) / before!.steps);
    if ((WAITING.includes(stage) || cause.kind === 'larger-batch') && slowing < LEAST_SLOWING) return [];
    const { startMs, episode, step, stepsBefore } = points[shift.onset]!;
    const around = points.slice(Math.max(0, shift.onset - 2), shift.onset + 2);
    return {
      stage,
      kind: shift.kind,
      onset: { seconds: startMs / 1000, episode, step, stepsBefore },
      untilSeconds: shift.until && points[shift.until]!.startMs / 1000,
      beforeMs,
      afterMs,
      factor,
      cause,
      workers: worker === undefined ? [] : [worker],
      measure: 'typical',
      addedMs,
      slowing,
      atNewPolicy: shift.kind === 'jump' && new Set(around.map(({ policy }) => policy).filter(Boolean)).size > 1,
    };
  });
}

const lengthMs = (points: Point[]): number => points.reduce((ms, { startMs, endMs }) => ms + endMs - startMs, 0);
const workingMs = (point: Point): number => WORKING.reduce((ms, stage) => ms + msPerStep(point, stage), 0);

function msPerStep(point: Point, stage: Stage): number {
  return ((levelOf(point, stage) ?? 0) * (point.levels[stage]?.[1] ?? 0)) / point.groupSteps;
}

/** A slow stage makes others wait, and leaves their caches cold. */
function overshadows(major: Finding, minor: Finding): boolean {
  const before = (a: Finding, b: Finding): boolean => (a.untilSeconds ?? Infinity) < b.onset.seconds;
  if (major.stage === minor.stage || before(major, minor) || before(minor, major)) return false;
  if (WAITING.includes(major.stage)) return false;
  return WAITING.includes(minor.stage) || minor.addedMs < LEAST_BESIDE * major.addedMs;
}

/** One change for the same rise, whichever threads saw it and however often it came back. */
function joinAlike(findings: Finding[]): Finding[] {
  const joined: Finding[] = [];
  for (const finding of findings) {
    const same = joined.find(({ stage, beforeMs, afterMs, factor }) => {
      const shared = Math.min(afterMs, finding.afterMs) / Math.max(beforeMs, finding.beforeMs);
      return stage === finding.stage && shared >= Math.sqrt(Math.min(factor, finding.factor));
    });
    if (!same) {
      joined.push(finding);
      continue;
    }
    same.workers = [...new Set([...same.workers, ...finding.workers])];
    same.untilSeconds &&= finding.untilSeconds && Math.max(same.untilSeconds, finding.untilSeconds);
    if (same.cause.kind === 'unknown') same.cause = finding.cause;
  }
  return joined;
}

function describe(finding: Finding, allWorkers: number): Change {
  const { stage, kind, measure, onset, untilSeconds, beforeMs, afterMs, factor, cause, workers } = finding;
  const size = `from ${duration(beforeMs)} to ${duration(afterMs)} (${times(factor)})`;
  const near = measure === 'mean' && kind === 'jump' ? 'about ' : '';
  const place = `${near}step ${whole(onset.step)} of episode ${whole(onset.episode)}, ${duration(onset.seconds * 1000)} in`;
  const until = untilSeconds === undefined ? '' : `, until ${duration(untilSeconds * 1000)}`;
  const what = kind === 'jump' ? `jumped ${size} at ${place}${until}` : `drifted ${size}, from about ${place}`;
  const where = workers.length > 0 && workers.length < allWorkers ? ` on ${workers.join(' and ')}` : '';
  const stalls = measure === 'mean' ? ' That is its mean: most calls are as before.' : '';
  const text = `${stage}${where} ${what}.${stalls} Cause: ${describeCause(cause)}.`;
  return { stage, kind, measure, onset, untilSeconds, beforeMs, afterMs, factor, cause, workers, text };
}
