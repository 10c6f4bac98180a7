/** The one job schema, behind flags, job files, HTTP and the library. */
import parseDuration from 'parse-duration';
import { z } from 'zod';
import { MAX_SEED } from './seeds.js';

const MAX_EPISODES = 2_000_000_000;
export const MAX_POLICIES = 1000;
const MAX_SEEDS = 50_000;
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
const file = z.string().min(1);
const weight = z.number().positive();

export const policyHash = z.string().regex(/^[0-9a-f]{64}$/);
/** `path` is where the submitter had it, for a replay to look. */
const modelRefSchema = z.object({
  name: z.string().min(1),
  hash: policyHash.or(z.literal('random')),
  path: z.string().optional(),
});
/** In a tournament, an entry is two policies that play each other, and its hash is that of their two. */
export const policyRefSchema = modelRefSchema.extend({ pair: z.tuple([modelRefSchema, modelRefSchema]).optional() });
/** One of several policies that was left out because it cannot be read or does not fit. */
export const rejectionSchema = z.object({ name: z.string(), error: z.string() });

/** By agent name, in which `*` stands for any text: the fixed policy in those seats, or several to draw from. */
const opponentsSchema = z.record(
  z.string().min(1),
  z.union([
    file,
    z
      .array(z.union([file, z.strictObject({ policy: file, weight: weight.default(1) })]))
      .min(1)
      .max(MAX_POLICIES),
  ]),
);

export const settingsSchema = z.strictObject({
  /** A built-in's name, a module's path, `gym:ID`, `py:FILE:FUNCTION` or `exec:PROGRAM`. */
  env: z.string().min(1),
  envArgs: values.default({}),
  resetOptions: values.optional(),
  /** For each policy. */
  episodes: z.int().min(1).max(MAX_EPISODES),
  seed: z.int().min(0).max(MAX_SEED).default(0),
  /** Each episode's own seed, in place of those that `seed` gives. */
  seeds: z.array(z.int().min(0).max(MAX_SEED)).min(1).max(MAX_SEEDS).optional(),
  /** The job's policy plays the seats that no opponent has. */
  opponents: z
    .array(z.object({ seats: z.string(), choices: z.array(modelRefSchema.extend({ weight })).min(1) }))
    .optional(),
  /** In a tournament, the agents of the first side. The first of two agents unless given. */
  side: z.string().min(1).optional(),
  actions: z.enum(['greedy', 'sample']).default('greedy'),
  /** A new instance for each episode, or one that is kept and plays them in order. By default, what a plain loop gives. */
  instances: z.enum(['auto', 'new', 'kept']).optional(),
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
  /** Where forward passes run: on the threads that step, on the shared server, or by default where they cost less. */
  inference: z.enum(['auto', 'shared', 'local']).optional(),
  trace: z.enum(['slow', 'all', 'off']).default('slow'),
  slowMs: z.number().positive().optional(),
  otlp: httpUrl.optional(),
});

/** A job as a user writes it. */
export const jobSchema = settingsSchema.extend({
  /** The number of `seeds`, if those are given. */
  episodes: settingsSchema.shape.episodes.optional(),
  opponents: opponentsSchema.optional(),
  /** Every policy plays every other, once on each side, instead of playing alone. */
  tournament: z.boolean().optional(),
  /** ONNX files, folders or globs of them, or `random`. */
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
  .omit({ episodes: true, record: true, numEnvs: true, seeds: true, side: true, instances: true })
  .extend({
    ...streamSchema.shape,
    actions: z.enum(['greedy', 'sample']).default('sample'),
    trace: z.enum(['slow', 'off']).default('slow'),
  });

export const simulationSchema = z.strictObject({
  /** Spaces as JSON, by agent name. */
  agents: z
    .record(z.string().min(1).max(200), z.strictObject({ observationSpace: z.unknown(), actionSpace: z.unknown() }))
    .refine((agents) => Object.keys(agents).length > 0, 'expected at least one agent.'),
  /** How many threads answer simulators. */
  threads: z.int().min(1).max(256).default(1),
});

/** A replay plays only this of the job's episodes. With `stepsPerFrame` it films it. */
const replaySchema = z.strictObject({
  episode: z.int().min(0).max(MAX_EPISODES),
  stepsPerFrame: z.int().min(1).optional(),
});

/** What a run folder and a worker know of a job. A stream or a simulation has no set number of episodes. */
export const recordedSettingsSchema = settingsSchema.extend({
  stream: streamSchema.optional(),
  simulation: simulationSchema.optional(),
  replay: replaySchema.optional(),
});

export function toStreamSettings({
  envs,
  steps,
  maxLag,
  seats,
  ...common
}: z.output<typeof streamJobSchema>): Settings {
  return { ...common, episodes: 1, record: false, stream: { envs, steps, maxLag, seats } };
}

export type Settings = z.output<typeof recordedSettingsSchema>;
export type StreamSettings = z.output<typeof streamSchema>;
export type SimulationSettings = z.output<typeof simulationSchema>;
/** `policy` is the ONNX file of version 0. */
export type StreamJob = Omit<z.input<typeof streamJobSchema>, 'opponents'> &
  Pick<Job, 'opponents'> & { policy: string };
export type Job = z.input<typeof jobSchema>;
/** Results are keyed by `hash`; `name` is for people. */
export type PolicyRef = z.output<typeof policyRefSchema>;
export type ModelRef = z.output<typeof modelRefSchema>;
export type Rejection = z.output<typeof rejectionSchema>;

/** What decides results. A run resumes only when this is the same. Opponents count by their contents, not their names. */
export function identityOf(settings: Settings): Record<string, unknown> {
  const env = settings.env.replace(/^(py:|exec:)?\.\//, '$1');
  const { envArgs, resetOptions, episodes, seed, seeds, actions, maxSteps, record, side, stream } = settings;
  const opponents = settings.opponents?.map(({ seats, choices }) => [
    seats,
    choices.map(({ hash, weight }) => [hash, weight]),
  ]);
  return {
    env,
    envArgs,
    resetOptions,
    episodes,
    seed,
    seeds,
    actions,
    instances: settings.instances === 'auto' ? undefined : settings.instances,
    maxSteps,
    record,
    opponents,
    side,
    stream,
    replay: settings.replay,
  };
}

export function timeoutsOf(settings: Settings): Record<'start' | 'reset' | 'step', number> {
  const step = durationMs(settings.stepTimeout);
  const reset = settings.resetTimeout ? durationMs(settings.resetTimeout) : Math.max(step, 60_000);
  return { start: durationMs(settings.startTimeout), reset, step };
}
