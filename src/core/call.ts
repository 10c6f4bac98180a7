/** A simulator's call for one step's actions, as tracing needs it. Times are by `performance.now()`. */
export interface Call {
  receivedMs: number;
  /** From its `traceparent`. */
  parent?: { traceId: string; spanId: string; sampled: boolean };
  /** Set if it had to wait for a learner, with what the learner did meanwhile. */
  held?: Period & { work: (Period & { name: string })[] };
}

interface Period {
  startMs: number;
  endMs: number;
}
