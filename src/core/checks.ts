/** What the replay checks pass between threads, the scheduler and the run folder. */
import { z } from 'zod';

const count = z.int().min(0);

/** See rollout/checks/transcript.ts. `rows` is base64. */
export const transcriptSchema = z.object({
  seed: count,
  results: count,
  rowBytes: count,
  rows: z.string(),
  failed: z.boolean(),
  ending: z.record(z.string(), z.number()).optional(),
});

/** How a job's episodes must be played to give a plain loop's results, and what the user is told of that. */
export const verdictSchema = z.object({
  isolation: z.object({
    freshInstance: z.boolean(),
    kept: z.boolean().optional(),
    ownCopy: z.boolean().optional(),
    ownProcess: z.boolean(),
    ownImport: z.boolean().optional(),
  }),
  reproducible: z.boolean(),
  /** Whether episodes are replayed beside the job. */
  checked: z.boolean(),
  /** The metrics that differ even between new instances, such as a time taken. */
  ignored: z.array(z.string()),
  notes: z.array(z.string()),
});

/** An episode that went differently when it was replayed. */
const doubtSchema = z.object({
  transcript: transcriptSchema,
  differences: z.array(z.object({ part: z.string(), steps: count })),
  /** In place of differences: a number that grows from episode to episode, further than replays can follow. */
  counter: z.string().optional(),
});

export const replayReportSchema = z.discriminatedUnion('outcome', [
  z.object({ outcome: z.literal('passed'), references: z.array(transcriptSchema) }),
  z.object({ outcome: z.literal('doubted'), doubt: doubtSchema }),
]);

/** What a run folder keeps, so that a later start or another worker can tell that it has the same environment. */
export const checkRecordSchema = z.object({
  verdict: verdictSchema,
  /** Episodes as a new instance plays them. */
  references: z.array(transcriptSchema),
  /** Whether any of the job's episodes has been replayed with the same results. */
  passed: z.boolean(),
});

export type TranscriptData = z.output<typeof transcriptSchema>;
export type Verdict = z.output<typeof verdictSchema>;
export type Doubt = z.output<typeof doubtSchema>;
export type ReplayReport = z.output<typeof replayReportSchema>;
export type CheckRecord = z.output<typeof checkRecordSchema>;

/** What the scheduler knows of a job's earlier episodes. A folder from before there were checks has no verdict. */
export interface History extends Partial<Pick<CheckRecord, 'verdict'>>, Pick<CheckRecord, 'references'> {
  /** Set while the job is being probed again, with how often that has happened. */
  doubt?: Doubt & { restarts: number };
}
