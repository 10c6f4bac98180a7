/** What workers, the scheduler and the run folder tell each other about traces and timings. */
import { z } from 'zod';
import { STAGE } from '../core/stages.js';
import { CAUSES, TIMINGS_FORMAT, type PlainSpan, type Timings } from '../core/timings.js';

/** The request stays open meanwhile, and the scheduler closes a silent connection after two minutes. */
export const MAX_CAPTURE_MS = 90_000;
export const MAX_CAPTURE_STEPS = 50_000;

const name = z.string().max(200);
const number = z.number();
const stage = z.enum(STAGE);
const ratio = z.tuple([number, number]);
const distribution = z.object({ counts: z.record(name, number), sum: number, max: number });

const totals = {
  durations: z.record(name, distribution),
  batchRows: distribution,
  stalls: z.partialRecord(z.enum(CAUSES), ratio),
};

const point = z.object({
  startMs: number,
  endMs: number,
  policy: z.string(),
  episode: number,
  step: number,
  stepsBefore: number,
  steps: number,
  groupSteps: number,
  wallMs: z.partialRecord(stage, number),
  levels: z.record(name, ratio),
  means: z.record(name, ratio),
  signals: z.record(name, ratio),
});

const plainSpan: z.ZodType<PlainSpan> = z.object({
  name,
  startMs: number,
  endMs: number,
  attributes: z.record(name, z.union([z.string(), number]).optional()).optional(),
  error: z.string().optional(),
  children: z.lazy(() => z.array(plainSpan)).optional(),
});

const slowStep = z.object({
  policy: z.string(),
  episode: number,
  seed: number,
  step: number,
  worker: name,
  atMs: number,
  stage,
  ms: number,
  usualMs: number,
  cause: z.object({ kind: z.enum(CAUSES), evidence: z.string() }),
  routine: z.boolean(),
  traceId: z.string().regex(/^[0-9a-f]{32}$/),
  trace: plainSpan,
});

/** Steps that were kept in `slow` mode. Each kind has a budget of its own, in which the highest ranks stay. */
const keptTrace = z.object({ kind: name, rank: number, line: z.string() });

export const telemetryReportSchema = z.object({
  worker: name,
  /** By the worker's clock, as all the report's times are. */
  sentMs: number,
  traces: z.array(keptTrace),
  /** Steps that `stepwell trace` asked for, a line each. */
  captured: z.array(z.string()),
  slow: z.array(slowStep),
  timings: z.object({ ...totals, thread: z.int().min(0).max(4096), points: z.array(point) }).optional(),
});

export const timingsSchema: z.ZodType<Timings> = z.object({
  ...totals,
  format: z.literal(TIMINGS_FORMAT),
  series: z.array(z.object({ worker: name.optional(), points: z.array(point) })),
  workers: z.array(z.object({ id: name, threads: number, total: point })),
  slowest: z.array(slowStep),
  loads: z.array(z.object({ policy: z.string(), ms: number, parts: z.array(z.object({ name, ms: number })) })),
});

export const captureRequestSchema = z.strictObject({
  forMs: number.positive().max(MAX_CAPTURE_MS),
  /** For each job. */
  maxSteps: z.int().min(1).max(MAX_CAPTURE_STEPS),
  job: name.optional(),
  episode: z.int().min(0).optional(),
});

export type KeptTrace = z.output<typeof keptTrace>;
export type TelemetryReport = z.output<typeof telemetryReportSchema>;
export type CaptureRequest = z.output<typeof captureRequestSchema>;

/** What was kept of one job. `file` is in its run folder, and absent when no step was kept. */
export interface CaptureResult {
  job: string;
  trace: 'slow' | 'all' | 'off';
  steps: number;
  file?: string;
}
