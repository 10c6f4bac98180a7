import { SERVICE, SPAN, STAGE } from '../core/stages.js';
import type { StepRecord } from './records.js';
import type { SpanTree } from './span-tree.js';

/**
 * The stages of a step that a simulator asked for: all but the last answer its call, and the last is its own time
 * until it called again.
 */
export function callSpans({ receivedMs, held }: NonNullable<StepRecord['call']>, stages: SpanTree[]): SpanTree[] {
  const own = { ...stages.at(-1)!, name: STAGE.simulator };
  const work = held?.work.map((part) => ({ ...part, service: SERVICE.scheduler }));
  const wait = held ? [{ name: STAGE.learner, startMs: held.startMs, endMs: held.endMs, children: work }] : [];
  const children = [...wait, ...stages.slice(0, -1)].sort((a, b) => a.startMs - b.startMs);
  return [{ name: SPAN.call, startMs: receivedMs, endMs: own.startMs, children }, own];
}
