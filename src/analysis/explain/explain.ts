import { expandHome } from '../../core/home-path.js';
import type { Stage } from '../../core/stages.js';
import type { CauseKind, Distribution, Ratio } from '../../core/timings.js';
import { readManifest, type Manifest } from '../../runs/manifest.js';
import { readBlocks } from '../../runs/read.js';
import { bucketsOf, countOf, quantileOf } from '../../telemetry/histogram.js';
import { isLoss, LOSSES } from '../../telemetry/losses.js';
import { describeCause, duration, whole } from '../../telemetry/phrases.js';
import { findChanges } from './changes.js';
import { jaegerLinker } from './jaeger.js';
import { findLimit } from './limit.js';
import { readTimings, type RunTimings } from './read.js';
import { timelineOf } from './timeline.js';
import type { Batches, Durations, Explanation, SlowStep } from './types.js';
import { accountForWorkers } from './workers.js';

const SLOWEST = 30;
/** So much of a run is mostly warm-up. */
const SHORT_RUN_MS = 500;
/** A shorter stall is not worth a line at the end of a run. */
const NOTABLE_MS = 20;

export interface ExplainOptions {
  /** Where Jaeger's pages are. STEPWELL_JAEGER_URL by default, or else http://localhost:16686. */
  jaeger?: string;
}

/**
 * Says where a run's time went, which steps were slow and what changed. A run that is still going is explained as of
 * its last checkpoint.
 *
 * @throws InputError when `dir` is not a run folder.
 */
export function explain(dir: string, { jaeger }: ExplainOptions = {}): Promise<Explanation> {
  return explainRun(expandHome(dir), jaeger, false);
}

/** The same for a run that this process has just ended. */
export function explainEnded(dir: string): Promise<Explanation> {
  return explainRun(dir, undefined, true);
}

async function explainRun(dir: string, jaeger: string | undefined, justWritten: boolean): Promise<Explanation> {
  const linkTo = jaegerLinker(jaeger);
  const manifest = await readManifest(dir);
  const run = await readTimings(dir, manifest.cluster === undefined, justWritten);
  const { total } = run;
  const unjudged = await whyUnjudged(dir, manifest, run);
  const stages = Object.entries(total?.wallMs ?? {}).sort(([, a], [, b]) => b - a);
  const durations = Object.fromEntries(Object.entries(run.durations).map(([name, one]) => [name, durationsOf(one)]));
  const slowest = run.slowest.sort((a, b) => b.ms - a.ms).slice(0, SLOWEST);
  const losses = slowest.filter(({ cause }) => isLoss(cause));
  for (const loss of losses) loss.usualMs = durations[loss.stage]?.p50Ms ?? 0;
  const [ms = 0, count = 0] = [0, 1].map((at) => LOSSES.reduce((sum, kind) => sum + (run.stalls[kind]?.[at] ?? 0), 0));
  const lost = losses[0] && { stage: losses[0].stage, ms, count };
  const findings = {
    limit: total && !unjudged ? findLimit({ manifest, total, durations, lost }) : null,
    slowest: slowest.map(({ atMs, ...step }) => ({ ...step, atSeconds: atMs / 1000, url: linkTo(step.traceId) })),
    changes: findChanges(run.series),
    workers: accountForWorkers(run.workers),
  };
  return {
    id: manifest.id,
    status: manifest.status,
    verdict: verdictOf(findings, unjudged),
    seconds: run.endMs / 1000,
    steps: total?.steps ?? 0,
    threadSeconds: stages.reduce((seconds, [, ms]) => seconds + ms / 1000, 0),
    stages: Object.fromEntries(stages.map(([stage, ms]) => [stage as Stage, ms / 1000])),
    durations,
    batches: batchesOf(run.batchRows),
    ...findings,
    stalls: (Object.entries(run.stalls) as [CauseKind, Ratio][])
      .map(([cause, [ms, count]]) => ({ cause, count, seconds: ms / 1000 }))
      .sort((a, b) => b.seconds - a.seconds),
    loads: run.loads,
    timeline: timelineOf(run.series, run.endMs),
  };
}

/** Why no stage can be called the limit, if none can. */
async function whyUnjudged(dir: string, manifest: Manifest, { total }: RunTimings): Promise<string | undefined> {
  if (manifest.settings.trace === 'off') return 'Nothing is timed under --trace off.';
  const soFar = manifest.status === 'running' ? ' so far' : '';
  if (manifest.flawed && (await allFailed(dir, manifest))) {
    return `Every episode${soFar} failed, so there is no throughput to explain.`;
  }
  if (!total) return 'No step has been timed.';
  const ms = total.endMs - total.startMs;
  if (ms >= SHORT_RUN_MS) return undefined;
  return `The run is too short${soFar} to say what limits it: it stepped for ${duration(ms)}, and that takes ${duration(SHORT_RUN_MS)} or more.`;
}

async function allFailed(dir: string, { policies }: Manifest): Promise<boolean> {
  let any = false;
  for await (const [, { returns }] of readBlocks(dir, policies)) {
    if (!returns.every(Number.isNaN)) return false;
    any = true;
  }
  return any;
}

function verdictOf(
  { limit, changes, workers, slowest }: Pick<Explanation, 'limit' | 'changes' | 'workers' | 'slowest'>,
  unjudged: string | undefined,
): string[] {
  const loss = slowest.find(({ cause }) => isLoss(cause));
  const [change] = changes.toSorted((a, b) => b.factor - a.factor);
  const slow = slowest.find(({ routine, ms }) => !routine && ms >= NOTABLE_MS);
  const second =
    (loss && describeSlow(loss)) ??
    change?.text ??
    workers.find(({ straggler }) => straggler)?.straggler!.text ??
    (slow && describeSlow(slow));
  return [limit ? `${limit.text} ${limit.advice[0]}` : unjudged!, ...(second ? [second] : [])];
}

function describeSlow({ episode, step, stage, ms, usualMs, cause }: SlowStep): string {
  const took = isLoss(cause)
    ? `never returned from ${stage}`
    : `took ${duration(ms)} in ${stage}, where ${duration(usualMs)} is usual`;
  return `Step ${whole(step)} of episode ${whole(episode)} ${took}. Cause: ${describeCause(cause)}.`;
}

function durationsOf(distribution: Distribution): Durations {
  const count = countOf(distribution);
  const [p50Ms = 0, p90Ms = 0, p99Ms = 0] = [0.5, 0.9, 0.99].map((fraction) => quantileOf(distribution, fraction));
  return { count, meanMs: distribution.sum / count, p50Ms, p90Ms, p99Ms, maxMs: distribution.max };
}

function batchesOf(rows: Distribution): Batches | null {
  const requests = countOf(rows);
  if (requests === 0) return null;
  const byPower = new Map<number, number>();
  for (const { from, count } of bucketsOf(rows)) {
    const power = 2 ** Math.floor(Math.log2(from));
    byPower.set(power, (byPower.get(power) ?? 0) + count);
  }
  return {
    requests,
    meanRows: rows.sum / requests,
    p50Rows: Math.floor(quantileOf(rows, 0.5)),
    maxRows: rows.max,
    histogram: [...byPower].map(([fromRows, count]) => ({ fromRows, toRows: 2 * fromRows - 1, requests: count })),
  };
}
