/** Why something was slow. Each is given only on evidence that was recorded at the time. */
export const CAUSES = [
  'garbage-collection',
  'cpu-contention',
  'cpu-throttling',
  'gpu-throttling',
  'memory-growth',
  'policy-load',
  'larger-batch',
  'layout-conversion',
  'queueing',
  'environment-part',
  'warm-up',
  'unknown',
] as const;

export type CauseKind = (typeof CAUSES)[number];
