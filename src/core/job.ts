/** The one job schema, behind flags, job files, HTTP and the library. */
import parseDuration from 'parse-duration';
import { z } from 'zod';
import { MAX_SEED } from './seeds.js';

export const MAX_EPISODES = 2_000_000_000;
export const MAX_POLICIES = 1000;
export const MAX_PRIORITY = 100;

/** A bare number is refused: it could be seconds or milliseconds. */
export const duration = z
  .string({ error: 'expected a duration with its unit, such as 30s or 500ms' })
  .regex(/^(\d+(\.\d+)?\s*(ms|s|m|min|h)\s*)+$/, { error: 'expected a duration such as 30s or 500ms', abort: true })
  .refine((text) => durationMs(text) > 0, 'expected a duration above zero');

export function durationMs(text: string): number {
  return parseDuration(text) ?? 0;
}

export const httpUrl = z.url({ protocol: /^https?$/, error: 'expected a URL such as http://localhost:4318' });

const values = z.record(z.string(), z.json());

export const settingsSchema = z.strictObject({
  /** A built-in's name, a module's path, `gym:ID`, `py:FILE:FUNCTION` or `exec:PROGRAM`. */
  env: z.string().min(1),
  envArgs: values.default({}),
  resetOptions: values.optional(),
  /** For each policy. */
  episodes: z.int().min(1).max(MAX_EPISODES),
  seed: z.int().min(0).max(MAX_SEED).default(0),
  actions: z.enum(['greedy', 'sample']).default('greedy'),
  maxSteps: z.int().min(1).max(MAX_SEED).optional(),
  /** Whether every step is written to the run folder's `trajectories`. */
  record: z.boolean().default(false),
  startTimeout: duration.default('2m'),
  /** The longer of the step's and one minute, unless given. */
  resetTimeout: duration.optional(),
  stepTimeout: duration.default('30s'),
  /** Environments at once in each worker. Chosen from measured cost unless given. */
  numEnvs: z.int().min(1).max(1_000_000).optional(),
  envsPerHost: z.int().min(1).optional(),
  /** On a cluster, the tasks of a job with a higher one are taken first. */
  priority: z.int().min(-MAX_PRIORITY).max(MAX_PRIORITY).default(0),
  device: z.string().min(1).default('auto'),
  trace: z.enum(['slow', 'all', 'off']).default('slow'),
  slowMs: z.number().positive().optional(),
  otlp: httpUrl.optional(),
});

/** A job as a user writes it. */
export const jobSchema = settingsSchema.extend({
  /** ONNX files, or `random`. */
  policy: z.union([z.string().min(1), z.array(z.string().min(1)).min(1).max(MAX_POLICIES)], {
    error: 'expected an ONNX file or "random", or a list of them',
  }),
});

const streamSchema = z.strictObject({
  /** Environments, over all workers, and the steps of each in one fragment. */
  envs: z.int().min(1).max(1_000_000),
  steps: z.int().min(1).max(1_000_000),
  /** How many fragments may be collected ahead of the one that the learner has asked for. */
  maxLag: z.int().min(0).max(64).default(0),
  /** The agents that learn. All of them by default. */
  seats: z.array(z.string()).min(1).optional(),
});

/** A training stream as a learner writes it, but for its policy. */
export const streamJobSchema = settingsSchema
  .omit({ episodes: true, record: true, numEnvs: true })
  .extend({
    ...streamSchema.shape,
    actions: z.enum(['greedy', 'sample']).default('sample'),
    trace: z.enum(['slow', 'off']).default('slow'),
  });

/** What a run folder and a worker know of a job. Only a stream, which has no set number of episodes, has `stream`. */
export const recordedSettingsSchema = settingsSchema.extend({ stream: streamSchema.optional() });

export function toStreamSettings({
  envs,
  steps,
  maxLag,
  seats,
  ...common
}: z.output<typeof streamJobSchema>): Settings {
  return { ...common, episodes: 1, record: false, stream: { envs, steps, maxLag, seats } };
}

export const policyHash = z.string().regex(/^[0-9a-f]{64}$/);
export const policyRefSchema = z.object({ name: z.string().min(1), hash: policyHash.or(z.literal('random')) });

export type Settings = z.output<typeof recordedSettingsSchema>;
export type StreamSettings = z.output<typeof streamSchema>;
/** `policy` is the ONNX file of version 0. */
export type StreamJob = z.input<typeof streamJobSchema> & { policy: string };
export type Job = z.input<typeof jobSchema>;
/** Results are keyed by `hash`; `name` is for people. */
export type PolicyRef = z.output<typeof policyRefSchema>;

/** The settings that decide results. A run resumes only when these are the same. */
export const IDENTITY = [
  'env',
  'envArgs',
  'resetOptions',
  'episodes',
  'seed',
  'actions',
  'maxSteps',
  'record',
  'stream',
] as const;

export function timeoutsOf(settings: Settings): Record<'start' | 'reset' | 'step', number> {
  const step = durationMs(settings.stepTimeout);
  const reset = settings.resetTimeout ? durationMs(settings.resetTimeout) : Math.max(step, 60_000);
  return { start: durationMs(settings.startTimeout), reset, step };
}
