import type { Service } from '../core/stages.js';
import type { Interval } from './recorder.js';

export interface SpanIds {
  traceId: string;
  spanId: string;
}

/** A span as plain data. Spans are built after the fact, so all times are known. */
export interface SpanTree extends Interval {
  name: string;
  /** The parent's, unless given. */
  service?: Service;
  attributes?: Record<string, string | number | undefined>;
  error?: string;
  children?: SpanTree[];
  /** For a span that others have referred to already. */
  ids?: SpanIds;
  link?: SpanIds;
}

/** The time now, as spans carry it. */
export function epochMs(): number {
  return performance.timeOrigin + performance.now();
}
