/** Why one call was slow. */
import { STAGE, type Stage } from '../core/stages.js';
import type { Cause, CauseKind, Place, Readings } from '../core/timings.js';
import type { Collections } from './collections.js';
import { duration, percent, RUNNER, whole } from './phrases.js';
import type { Blame } from './records.js';
import type { ServerLog } from './server-log.js';
import type { StageWatch, Suspect } from './stage-watch.js';

/** Evidence accounts for a stall when it leaves no more than this share of it, or less than makes an outlier. */
const UNEXPLAINED_SHARE = 0.25;
const ROUTINE: CauseKind[] = ['garbage-collection', 'cpu-contention', 'larger-batch', 'queueing', 'warm-up'];

export interface Witnesses {
  collections: Collections;
  servers: ServerLog;
  machine: (place: Place) => Readings;
  usualPartMs: (name: string) => number;
}

export function blameOf(suspect: Suspect, watch: StageWatch, witnesses: Witnesses): Blame {
  const stage = watch.name as Stage;
  const cause = causeOf(suspect, watch, witnesses);
  // Little watches a request on its way, and on a busy machine it is often held up there.
  const routine = ROUTINE.includes(cause.kind) || (stage === STAGE.request && cause.kind === 'unknown');
  return { stage, ms: suspect.ms, usualMs: watch.usualMs, cause, routine };
}

function causeOf(suspect: Suspect, watch: StageWatch, witnesses: Witnesses): Cause {
  const { collections, servers, machine, usualPartMs } = witnesses;
  const { ms, startMs, size, place, delayMs, first, record } = suspect;
  const { name: stage, usualMs, usualSize, thresholdMs } = watch;
  const accountsFor = (explainedMs: number): boolean =>
    explainedMs > (ms - usualMs) / 2 && ms - explainedMs <= Math.max(thresholdMs, UNEXPLAINED_SHARE * ms);
  if (ms <= thresholdMs) return { kind: 'unknown', evidence: 'no outlier, but past --slow-ms' };
  if (stage === STAGE.train) return { kind: 'unknown', evidence: 'the time passed in the learner' };
  if (stage === STAGE.publish) return { kind: 'policy-load', evidence: 'a new version was being loaded' };
  const stepping = stage === STAGE.env || stage === STAGE.simulator;
  if (first && !stepping) return { kind: 'warm-up', evidence: "it was its group's first" };

  const loading = record.requests.some(({ batch }) => batch.evidence?.loading);
  if (loading && (stage === STAGE.queue || stage === STAGE.request)) {
    return { kind: 'policy-load', evidence: 'the inference server was loading a policy' };
  }
  if (stage === STAGE.queue) return { kind: 'queueing', evidence: 'no lane took the request sooner' };

  const collectingMs = place === 'worker' ? collections.within(startMs, startMs + ms) : 0;
  const { throttledShare = 0 } = machine(place);
  if (accountsFor(collectingMs + delayMs)) {
    if (collectingMs >= delayMs) {
      return { kind: 'garbage-collection', evidence: `the thread collected garbage for ${duration(collectingMs)}` };
    }
    const waited = `${RUNNER[place]} waited ${duration(delayMs)} for a core`;
    return throttledShare > 0
      ? { kind: 'cpu-throttling', evidence: `${waited}, with its quota spent in ${percent(throttledShare)} of periods` }
      : { kind: 'cpu-contention', evidence: waited };
  }
  if (accountsFor(usualMs * (size / usualSize - 1) + delayMs)) {
    return { kind: 'larger-batch', evidence: `${whole(size)} at once, where ${whole(usualSize)} is usual` };
  }
  for (const [name, partMs] of stepping ? Object.entries(record.parts ?? {}) : []) {
    if (partMs - usualPartMs(name) < (ms - usualMs) / 2) continue;
    return { kind: 'environment-part', evidence: `the environment's "${name}" took ${duration(partMs)}` };
  }
  if (stage === STAGE.simulator) {
    return { kind: 'unknown', evidence: 'the time passed in the simulator or its network' };
  }
  if (stage === STAGE.request) {
    const serverMs = Math.max(
      ...record.requests.map(({ batch }) => servers.delayBetween(batch, startMs, startMs + ms)),
    );
    return accountsFor(serverMs + delayMs)
      ? { kind: 'cpu-contention', evidence: `the inference server waited about ${duration(serverMs)} for a core` }
      : { kind: 'unknown', evidence: "held up on the network or the server's main thread" };
  }
  const ruledOut = place === 'worker' ? 'garbage collection or a wait for a core' : 'a wait for a core';
  return { kind: 'unknown', evidence: `not accounted for by ${ruledOut}` };
}
