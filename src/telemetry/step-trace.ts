import { createHash } from 'node:crypto';
import { ATTRIBUTE, SERVICE, SPAN, STAGE } from '../core/stages.js';
import { callSpans } from './call-trace.js';
import { MAX_PARTS, partName, type Interval, type KeptStep, type Parts } from './records.js';
import type { SpanIds, SpanTree } from './span-tree.js';

/** A shorter wait is the loop's own bookkeeping, and gets no span. */
const MIN_WAIT_MS = 0.05;

export interface StepContext {
  jobId: string;
  jobTrace: SpanIds;
  workerId: string;
}

/** A kept step's trace. */
export function stepTrace(kept: KeptStep, { jobId, jobTrace, workerId }: StepContext): SpanTree & { ids: SpanIds } {
  const own: SpanTree[] = [
    ...(kept.reset ? [{ name: STAGE.reset, ...kept.reset }] : []),
    ...(kept.pack ? [{ name: STAGE.pack, ...kept.pack }] : []),
    ...kept.requests.map(requestSpan),
    ...(kept.sample ? [{ name: STAGE.sample, ...kept.sample }] : []),
    ...(kept.env ? [{ name: STAGE.env, ...kept.env, children: partSpans(kept.env, kept.parts) }] : []),
  ];
  const stages = kept.call ? callSpans(kept.call, own) : own;
  const parent = kept.call?.parent;
  // Between its stages a step waits while the thread, or its host, works on other environments.
  const children: SpanTree[] = [];
  const { startMs } = stages[0]!;
  let endMs = startMs;
  for (const stage of stages) {
    if (stage.startMs - endMs > MIN_WAIT_MS) children.push({ name: STAGE.wait, startMs: endMs, endMs: stage.startMs });
    children.push(stage);
    endMs = Math.max(endMs, stage.endMs);
  }
  // A step that is traced at once may be found slow later, and must then be known by the same id.
  const identity = [jobTrace.traceId, workerId, kept.policy, kept.episode, kept.step, own[0]!.startMs].join();
  const digest = createHash('sha256').update(identity).digest('hex');
  return {
    ids: { traceId: parent?.traceId ?? digest.slice(0, 32), spanId: digest.slice(32, 48) },
    parent,
    name: SPAN.step,
    service: SERVICE.worker,
    startMs,
    endMs,
    children,
    link: jobTrace,
    error: kept.error,
    attributes: {
      [ATTRIBUTE.jobId]: jobId,
      [ATTRIBUTE.policyName]: kept.policy,
      [ATTRIBUTE.episode]: kept.episode,
      [ATTRIBUTE.seed]: kept.seed,
      [ATTRIBUTE.step]: kept.step,
      [ATTRIBUTE.attempt]: kept.attempt,
      [ATTRIBUTE.worker]: workerId,
      [ATTRIBUTE.groupSize]: kept.groupSize,
      [ATTRIBUTE.kept]: kept.reason,
      [ATTRIBUTE.blame]: kept.blame?.stage,
      [ATTRIBUTE.cause]: kept.blame?.cause.kind,
      [ATTRIBUTE.evidence]: kept.blame?.cause.evidence,
    },
  };
}

/** An environment reports only how long its parts took, so they are laid end to end. */
function partSpans(env: Interval, parts: Parts = {}): SpanTree[] {
  let endMs = env.startMs;
  return Object.entries(parts)
    .slice(0, MAX_PARTS)
    .map(([name, ms]) => ({
      name: partName(name),
      startMs: endMs,
      endMs: (endMs = Math.min(env.endMs, endMs + ms)),
    }));
}

/** The server reports durations, not times, so its spans are centred in the request whatever its clock says. */
function requestSpan({ startMs, endMs, hash, batch }: KeptStep['requests'][number]): SpanTree {
  const queuedMs = startMs + Math.max(0, endMs - startMs - batch.queueMs - batch.forwardMs) / 2;
  const startedMs = Math.min(endMs, queuedMs + batch.queueMs);
  return {
    name: STAGE.request,
    startMs,
    endMs,
    children: [
      { name: STAGE.queue, service: SERVICE.inference, startMs: queuedMs, endMs: startedMs },
      {
        name: STAGE.forward,
        service: SERVICE.inference,
        startMs: startedMs,
        endMs: Math.min(endMs, startedMs + batch.forwardMs),
        attributes: {
          [ATTRIBUTE.batchId]: batch.id,
          [ATTRIBUTE.batchRows]: batch.rows,
          [ATTRIBUTE.policyHash]: hash,
          [ATTRIBUTE.device]: batch.device,
          [ATTRIBUTE.placement]: batch.local ? 'local' : 'shared',
        },
      },
    ],
  };
}
