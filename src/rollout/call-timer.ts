/** What the step timer does only for simulators that call in. */
import type { Call } from '../core/call.js';
import { STAGE } from '../core/stages.js';
import type { Watches } from '../telemetry/meter.js';
import type { Interval } from '../telemetry/records.js';
import type { StageWatch } from '../telemetry/stage-watch.js';

/** What a learner did while a call was held, with the stage of each part. */
export function workOf({ work }: NonNullable<Call['held']>, stages: Watches): [StageWatch, Interval][] {
  return work.map((part) => [part.name === STAGE.train ? stages.train : stages.publish, part]);
}

/** Moves what the thread has waited for a learner to what the learner was doing, in proportion. */
export function shareOutWait(call: Call | undefined, waitedMs: number, stages: Watches): void {
  if (!call?.held) return;
  const parts = workOf(call.held, stages);
  // Several learners can work at once.
  const workedMs = parts.reduce((sum, [, { startMs, endMs }]) => sum + endMs - startMs, 0);
  const scale = waitedMs / Math.max(workedMs, call.held.endMs - call.held.startMs);
  for (const [watch, { startMs, endMs }] of parts) {
    watch.wallMs += (endMs - startMs) * scale;
    stages.learner.wallMs -= (endMs - startMs) * scale;
  }
}

export function epochCall(call: Call | undefined): Call | undefined {
  if (!call) return undefined;
  const { timeOrigin } = performance;
  const shift = <T extends Interval>(one: T): T => ({
    ...one,
    startMs: timeOrigin + one.startMs,
    endMs: timeOrigin + one.endMs,
  });
  const held = call.held && { ...shift(call.held), work: call.held.work.map(shift) };
  return { ...call, receivedMs: timeOrigin + call.receivedMs, held };
}
