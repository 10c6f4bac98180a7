import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { InputError } from '../core/errors.js';
import { expandHome, expandHomeInEnv } from '../core/home-path.js';
import { allowsCpu } from '../core/inference.js';
import {
  jobSchema,
  MAX_POLICIES,
  type Job,
  type ModelRef,
  type PolicyRef,
  type Rejection,
  type Settings,
} from '../core/job.js';
import { validate } from '../core/validate.js';
import { checkDeviceName } from '../inference/devices.js';
import { readBundle, type Bundle } from '../policy/bundle.js';
import { expandPolicy, namesOf } from './policy-files.js';

export interface PreparedJob {
  settings: Settings;
  policies: PolicyRef[];
  rejected: Rejection[];
  bundles: Bundle[];
}

/** Checks a job, and reads and hashes its policies. */
export async function prepareJob(job: Job): Promise<PreparedJob> {
  const { policy, tournament, ...checked } = validate(jobSchema, job, 'The job');
  const episodes = episodesOf(checked);
  checkDeviceName(checked.device);
  if (checked.inference === 'local' && !allowsCpu(checked.device))
    throw new InputError(
      `--inference local runs on the CPU, and --device is ${checked.device}. Leave one of them out.`,
    );
  if (checked.side && !tournament) throw new InputError('side names the agents of a tournament, and this job is none.');
  const paths = [...new Set((await Promise.all([policy].flat().map(expandHome).map(expandPolicy))).flat())];
  const count = tournament ? paths.length * (paths.length - 1) : paths.length;
  if (count > MAX_POLICIES)
    throw new InputError(
      `The job has ${count} ${tournament ? 'pairings' : 'policies'}, and the limit is ${MAX_POLICIES}.`,
    );

  const bundles = new Map<string, Bundle>();
  const models: ModelRef[] = [];
  const rejected: Rejection[] = [];
  for (const [path, name] of namesOf(paths)) {
    try {
      models.push(await readModel(path, name, bundles));
    } catch (error) {
      // A damaged checkpoint does not stop the rest, but a mistyped path does.
      if (!(error instanceof InputError) || !existsSync(path)) throw error;
      rejected.push({ name, error: error.message });
    }
  }
  if (rejected.length > 0 && bundles.size === 0) throw new InputError(rejected[0]!.error);
  const opponents = await readOpponents(job.opponents, bundles);
  // As JSON, so that it compares equal to what a run folder or the scheduler gives back.
  const settings = JSON.parse(
    JSON.stringify({ ...checked, env: expandHomeInEnv(checked.env), episodes, opponents }),
  ) as Settings;
  return { settings, policies: tournament ? pairingsOf(models) : models, rejected, bundles: [...bundles.values()] };
}

/** Adds the opponents' files to `bundles`. Each file of a folder or glob has the weight that was given for it. */
export async function readOpponents(
  given: Job['opponents'],
  bundles: Map<string, Bundle>,
): Promise<Settings['opponents']> {
  const { opponents } = validate(jobSchema.pick({ opponents: true }), { opponents: given }, 'The job');
  const sides = [];
  for (const [seats, listed] of Object.entries(opponents ?? {})) {
    const weights = new Map<string, number>();
    for (const choice of [listed].flat()) {
      const { policy, weight } = typeof choice === 'string' ? { policy: choice, weight: 1 } : choice;
      for (const path of await expandPolicy(expandHome(policy))) weights.set(path, (weights.get(path) ?? 0) + weight);
    }
    const choices = [];
    for (const [path, name] of namesOf([...weights.keys()])) {
      choices.push({ ...(await readModel(path, name, bundles)), weight: weights.get(path)! });
    }
    sides.push({ seats, choices });
  }
  return sides.length > 0 ? sides : undefined;
}

async function readModel(path: string, name: string, bundles: Map<string, Bundle>): Promise<ModelRef> {
  if (path === 'random') return { name, hash: 'random' };
  const bundle = await readBundle(path);
  bundles.set(bundle.hash, bundle);
  return { name, hash: bundle.hash, path };
}

function episodesOf({ episodes, seed, seeds }: Pick<Job, 'episodes' | 'seed' | 'seeds'>): number {
  if (!seeds && episodes === undefined) throw new InputError('The job needs episodes, or a list of seeds.');
  if (!seeds) return episodes!;
  if (seed || (episodes ?? seeds.length) !== seeds.length) {
    throw new InputError(`The ${seeds.length} listed seeds are the job's episodes. Leave seed and episodes out.`);
  }
  if (new Set(seeds).size === seeds.length) return seeds.length;
  throw new InputError('A seed is listed twice. It would give the same episode, and make the intervals too narrow.');
}

function pairingsOf(models: readonly ModelRef[]): PolicyRef[] {
  if (models.length < 2) throw new InputError('A tournament needs at least two policies.');
  return models.flatMap((first) =>
    models
      .filter((second) => second !== first)
      .map((second) => ({
        name: `${first.name} vs ${second.name}`,
        hash: createHash('sha256').update(`${first.hash} ${second.hash}`).digest('hex'),
        pair: [first, second],
      })),
  );
}
