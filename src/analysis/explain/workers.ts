import { STAGE, type Stage } from '../../core/stages.js';
import type { Point, Timings } from '../../core/timings.js';
import { describeCause, times } from '../../telemetry/phrases.js';
import { mergePoints, wallMsOf } from '../../telemetry/points.js';
import { causeOfSlowdown } from './evidence.js';
import type { WorkerAccount } from './types.js';

/** A straggler's threads step this many times more slowly than those of the median other worker. */
const STRAGGLER_FACTOR = 1.5;
/** A worker that played for less has hardly warmed up. */
const LEAST_MS = 1000;
const NOT_PLAYING: Stage[] = [STAGE.idle, STAGE.wait];

const playedMs = (point: Point): number =>
  NOT_PLAYING.reduce((ms, stage) => ms - (point.wallMs[stage] ?? 0), wallMsOf(point));
const rateOf = (point: Point): number => (1000 * point.steps) / playedMs(point) || 0;

/** Slowest first. */
export function accountForWorkers(starts: Timings['workers']): WorkerAccount[] {
  const workers = [...new Set(starts.map(({ id }) => id))].map((id) => {
    const own = starts.filter((worker) => worker.id === id);
    return { id, threads: own.at(-1)!.threads, total: mergePoints(own.map(({ total }) => total)) };
  });
  workers.sort((a, b) => rateOf(a.total) - rateOf(b.total));
  const settled = workers.filter(({ total }) => total.steps > 0 && playedMs(total) >= LEAST_MS);
  return workers.map((worker) => {
    const { id, threads, total } = worker;
    const peers = settled.includes(worker) ? settled.filter((peer) => peer !== worker) : [];
    const typical = peers[peers.length >> 1]?.total;
    const straggler = typical && straggling(id, total, typical);
    return { id, threads, steps: total.steps, stepsPerThreadSecond: rateOf(total), straggler };
  });
}

function straggling(id: string, own: Point, typical: Point): WorkerAccount['straggler'] {
  const factor = rateOf(typical) / rateOf(own);
  if (factor < STRAGGLER_FACTOR) return undefined;
  const perStep = (point: Point, stage: Stage): number => (point.wallMs[stage] ?? 0) / point.steps;
  const extra = (stage: Stage): number =>
    NOT_PLAYING.includes(stage) ? 0 : perStep(own, stage) - perStep(typical, stage);
  const stage = Object.values(STAGE).reduce((worst, one) => (extra(one) > extra(worst) ? one : worst));
  const cause = causeOfSlowdown({ stage, factor, before: typical, after: own });
  const text = `Worker ${id} steps ${times(factor)} more slowly than the others, in ${stage}. Cause: ${describeCause(cause)}.`;
  return { factor, stage, cause, text };
}
