/** Calls into an environment that never returned. */
import { STAGE } from '../core/stages.js';
import type { Cause, CauseKind, ThreadTimings } from '../core/timings.js';
import { Histogram } from './histogram.js';
import { emptyTotals } from './points.js';
import type { Delivery, Interval, KeptStep, StepRecord } from './records.js';

export const LOSSES: readonly CauseKind[] = ['timeout', 'crash'];

export const isLoss = ({ kind }: Cause): boolean => LOSSES.includes(kind);

/** Tells a deadline or a death from an environment's own error, which is as fatal where slots share one call. */
export function causeOfLoss(message: string): Cause | undefined {
  const late = /[^:]*within [\d.]+ s(?=\.?$)/.exec(message)?.[0].trim();
  if (late) return { kind: 'timeout', evidence: late };
  return message.startsWith('The environment ') ? { kind: 'crash', evidence: `t${message.slice(1, -1)}` } : undefined;
}

export type LostStep = Omit<StepRecord, 'error'> & { error: string };

export function keptLoss(
  record: LostStep,
  phase: 'reset' | 'step',
  call: Interval,
): Required<Pick<KeptStep, 'blame'>> & KeptStep {
  const cause = causeOfLoss(record.error)!;
  const stage = phase === 'reset' ? STAGE.reset : STAGE.env;
  // What is usual is filled in from the whole run, since a thread that died cannot say.
  const blame = { stage, ms: call.endMs - call.startMs, usualMs: 0, cause, routine: false };
  return { ...record, [phase === 'reset' ? 'reset' : 'env']: call, reason: 'failed', blame };
}

/** What a thread would have delivered of the call that it died in. */
export function deliveryOfDeath(thread: number, record: LostStep, phase: 'reset' | 'step', call: Interval): Delivery {
  const kept = keptLoss(record, phase, call);
  const { policy, episode, step } = record;
  const { stage, ms, cause } = kept.blame;
  const histogram = new Histogram();
  histogram.add(ms);
  const stepless = { stepsBefore: 0, steps: 0, groupSteps: 0, levels: {}, means: {}, signals: {} };
  const timings: ThreadTimings = {
    ...emptyTotals(),
    thread,
    durations: { [stage]: histogram.take() },
    stalls: { [cause.kind]: [ms, 1] },
    points: [{ ...call, ...stepless, policy, episode, step, wallMs: { [stage]: ms } }],
  };
  return { steps: [kept], timings };
}
