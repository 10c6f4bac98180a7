/** Why a stage was slower in one stretch than in another, from the signals that were recorded in both. */
import { STAGE, type Stage } from '../../core/stages.js';
import type { Cause, Place, Point, Signal } from '../../core/timings.js';
import { counted, duration, megabytes, percent, RUNNER, whole } from '../../telemetry/phrases.js';
import { levelOf, meanOf, wallMsOf } from '../../telemetry/points.js';

/** A signal accounts for a slowdown when it would by itself cause this power of it: 1.5 of 2, or 9 of 40. */
const ENOUGH = 0.6;
/** A call much shorter than the scheduler's time slice is seldom interrupted, so waits do not move its typical time. */
const INTERRUPTIBLE_MS = 0.3;
const HANDED_ON_SLOWING = 1.5;
const MEMORY_GROWTH = { factor: 1.5, bytes: 100e6 };

export interface Slowdown {
  stage: Stage;
  factor: number;
  before: Point;
  after: Point;
}

interface Case extends Slowdown {
  place: Place;
  /** A signal before and after, each NaN where it was not recorded. */
  pair: (signal: Signal) => [number, number];
  accounts: (factor: number) => boolean;
}

export function causeOfSlowdown(slowdown: Slowdown): Cause {
  const { stage, factor, before, after } = slowdown;
  const inServer = (stage === STAGE.forward || stage === STAGE.queue) && !after.signals.localPasses;
  const inHost = (stage === STAGE.env || stage === STAGE.reset) && after.signals['host.delayShare'];
  const given: Case = {
    ...slowdown,
    place: inServer ? 'inference' : inHost ? 'host' : 'worker',
    pair: (signal) => [meanOf(before.signals[signal]) ?? NaN, meanOf(after.signals[signal]) ?? NaN],
    accounts: (explained) => explained >= factor ** ENOUGH,
  };
  // Nothing here watches a simulator's process, or a learner's.
  const remote = stage === STAGE.simulator || stage === STAGE.train || stage === STAGE.publish;
  for (const witness of remote ? [part] : [largerBatch, gpu, cpu, policyLoad, garbage, part, memory, stageItself]) {
    const cause = witness(given);
    if (cause) return cause;
  }
  return { kind: 'unknown', evidence: 'nothing that was recorded changed with it' };
}

function largerBatch({ stage, pair, accounts }: Case): Cause | undefined {
  const [was, is] = pair('batchRows');
  if ((stage !== STAGE.forward && stage !== STAGE.queue) || !accounts(is / was)) return undefined;
  return { kind: 'larger-batch', evidence: `batches had ${counted(is, 'row')}, against ${whole(was)}` };
}

function gpu({ place, pair, accounts }: Case): Cause | undefined {
  const rose = (signal: Signal): boolean => pair(signal)[1] - pair(signal)[0] >= 0.25;
  const reason = rose('inference.gpuHeatLimited') ? 'heat' : rose('inference.gpuPowerLimited') && 'its power limit';
  const [wasMhz, mhz] = pair('inference.gpuMhz');
  // Heavier work can itself reach the power limit, so the clock must have fallen enough to be the cause.
  if (place !== 'inference' || !reason || !accounts(wasMhz / mhz)) return undefined;
  const readings = Object.entries({ MHz: pair('inference.gpuMhz'), '°C': pair('inference.gpuCelsius') })
    .filter(([, values]) => values.every(Number.isFinite))
    .map(([unit, [was, is]]) => `, ${whole(is)} ${unit} against ${whole(was)}`);
  return { kind: 'gpu-throttling', evidence: `the GPU was held down by ${reason}${readings.join('')}` };
}

function cpu({ stage, before, after, place, pair, accounts }: Case): Cause | undefined {
  const machine = place === 'host' ? 'worker' : place;
  const [wasThrottled, throttled] = pair(`${machine}.throttledShare`);
  const [wasMhz, mhz] = pair(`${machine}.cpuMhz`);
  const [delayMs = 0, readyMs = 0] = after.signals[`${place}.delayShare`] ?? [];
  // A core also slows down because its thread has begun to sleep.
  const ran = place === 'inference' || readyMs - delayMs >= (after.wallMs[stage] ?? 0) / 2;
  if (ran && accounts(wasMhz / mhz)) {
    return { kind: 'cpu-throttling', evidence: `the CPU ran at ${whole(mhz)} MHz, against ${whole(wasMhz)}` };
  }
  const contention = (runner: string, [was, is]: [number, number]): Cause => {
    const waited = `${runner} waited for a core ${percent(is)} of its time, against ${percent(was)}`;
    return throttled - wasThrottled >= 0.25
      ? { kind: 'cpu-throttling', evidence: `${waited}, with its quota spent in ${percent(throttled)} of periods` }
      : { kind: 'cpu-contention', evidence: waited };
  };
  const slowing = ([was, is]: [number, number]): number => (1 - was) / (1 - is);
  if (stage === STAGE.request || stage === STAGE.queue) {
    // A request passes between sleeping threads, and only the part of its time that they take can be accounted for.
    const [server, thread] = [pair('inference.mainDelayShare'), pair('worker.delayShare')];
    if (slowing(server) >= HANDED_ON_SLOWING) return contention('the inference server', server);
    return slowing(thread) >= HANDED_ON_SLOWING ? contention(RUNNER.worker, thread) : undefined;
  }
  // A stage that mostly sleeps is slowed by the waits themselves, however large a share of its little work they are.
  const shareIn = ({ signals, wallMs }: Point): number => {
    const [waitedMs = NaN, wantedMs = 0] = signals[`${place}.delayShare`] ?? [];
    return waitedMs / Math.max(wantedMs, wallMs[stage] ?? 0);
  };
  const delay: [number, number] = [shareIn(before), shareIn(after)];
  const interrupted = levelOf(after, stage)! >= INTERRUPTIBLE_MS && accounts(slowing(delay));
  return interrupted ? contention(RUNNER[place], delay) : undefined;
}

function policyLoad({ stage, place, pair }: Case): Cause | undefined {
  const [was, is] = pair('inference.loadingShare');
  if ((place !== 'inference' && stage !== STAGE.request) || !(is - was >= 0.5)) return undefined;
  return { kind: 'policy-load', evidence: `the inference server was loading policies during ${percent(is)} of passes` };
}

function garbage({ stage, factor, after, place, pair }: Case): Cause | undefined {
  const [was, is] = pair('worker.gcShare');
  const lostShare = ((after.wallMs[stage] ?? 0) / wallMsOf(after)) * (1 - 1 / factor);
  if (place !== 'worker' || !(is - was >= Math.max(0.05, lostShare / 2))) return undefined;
  const evidence = `the thread collected garbage ${percent(is)} of its time, against ${percent(was)}`;
  return { kind: 'garbage-collection', evidence };
}

function part({ stage, before, after }: Case): Cause | undefined {
  // A part may be absent from some steps, so it counts for the share of them that it is in.
  const msOf = (point: Point, name: string): number =>
    ((levelOf(point, name) ?? 0) * (point.levels[name]?.[1] ?? 0)) / (point.levels[stage]?.[1] ?? 1);
  const growth = (name: string): number => msOf(after, name) - msOf(before, name);
  const name = Object.keys(after.levels).find((one) => one.startsWith(`${stage}.`) && growth(one) >= growth(stage) / 2);
  if (name === undefined) return undefined;
  const took = `took ${duration(msOf(after, name))}, against ${duration(msOf(before, name))}`;
  return { kind: 'environment-part', evidence: `the environment's "${name.slice(stage.length + 1)}" ${took}` };
}

function memory({ place, pair }: Case): Cause | undefined {
  const [was, is] = pair(`${place}.memoryBytes`);
  if (!(is >= was * MEMORY_GROWTH.factor && is - was >= MEMORY_GROWTH.bytes)) return undefined;
  return { kind: 'memory-growth', evidence: `the ${place} process held ${megabytes(is)}, against ${megabytes(was)}` };
}

function stageItself({ stage, after }: Case): Cause | undefined {
  if (stage === STAGE.queue) return { kind: 'queueing', evidence: 'requests waited behind other passes' };
  if (stage !== STAGE.pack || !after.signals.convertsLayout) return undefined;
  return { kind: 'layout-conversion', evidence: "this stage reorders each observation's axes to fit the policy" };
}
