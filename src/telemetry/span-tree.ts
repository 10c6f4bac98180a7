import type { Service } from '../core/stages.js';
import type { PlainSpan } from '../core/timings.js';

export interface SpanIds {
  traceId: string;
  spanId: string;
}

/** A span as plain data, timed from the epoch. Spans are built after the fact, so all times are known. */
export interface SpanTree extends PlainSpan {
  /** The parent's, unless given. */
  service?: Service;
  children?: SpanTree[];
  /** For a span that others have referred to already. */
  ids?: SpanIds;
  link?: SpanIds;
  /** For a root: the span of another service that it belongs under. */
  parent?: SpanIds;
}

/** The tree with its times counted from `fromMs`, and no ids. */
export function plainSpan(tree: SpanTree, fromMs = tree.startMs): PlainSpan {
  const { name, startMs, endMs, attributes, error, children } = tree;
  const below = children?.map((child) => plainSpan(child, fromMs));
  return { name, startMs: startMs - fromMs, endMs: endMs - fromMs, attributes, error, children: below };
}

/** Each span of a tree, parents first. */
export function flattenSpans(span: PlainSpan, depth = 0): (PlainSpan & { depth: number })[] {
  return [{ ...span, depth }, ...(span.children ?? []).flatMap((child) => flattenSpans(child, depth + 1))];
}

/** The W3C header under which another program's spans can join a span. */
export function traceparentOf({ traceId, spanId }: SpanIds, sampled: boolean): string {
  return `00-${traceId}-${spanId}-0${Number(sampled)}`;
}

/** The time now, as spans carry it. */
export function epochMs(): number {
  return performance.timeOrigin + performance.now();
}
