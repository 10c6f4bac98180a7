import { dirname, resolve } from 'node:path';
import type { z } from 'zod';
import { expandHome } from '../core/home-path.js';
import { jobSchema, type Job } from '../core/job.js';
import { simulationJobSchema, type SimulationJob } from '../core/simulation-job.js';
import { unquoted, withUnquotedSpaces } from '../core/quoted.js';
import { validate } from '../core/validate.js';
import { readYamlFile } from '../core/yaml-file.js';

type Values = Record<string, unknown>;

/** Flags may give what it leaves out. */
export async function readJobFile(file: string): Promise<Values> {
  return withPathsFrom(file, await read(file, jobSchema.partial()));
}

export async function readSimulationFile(file: string): Promise<SimulationJob> {
  const job = withPathsFrom(file, await read(file, simulationJobSchema));
  return { ...job, agents: withUnquotedSpaces(job.agents), policy: (job.policy as [string])[0] } as SimulationJob;
}

async function read<S extends z.ZodType>(file: string, schema: S): Promise<z.output<S>> {
  return validate(schema, unquoted(schema, (await readYamlFile(file, 'job file')) ?? {}), `The job file ${file}`);
}

/** The job, with its policies' paths starting from the folder of its file. */
function withPathsFrom(file: string, job: Partial<Pick<Job, 'policy' | 'opponents'>>): Values {
  const fromFolder = (path: string): string => (path === 'random' ? path : resolve(dirname(file), expandHome(path)));
  const choiceFrom = (choice: string | { policy: string }): unknown =>
    typeof choice === 'string' ? fromFolder(choice) : { ...choice, policy: fromFolder(choice.policy) };
  const opponents = Object.entries(job.opponents ?? {}).map(([seats, choices]) => [
    seats,
    [choices].flat().map(choiceFrom),
  ]);
  return {
    ...job,
    ...(job.policy && { policy: [job.policy].flat().map(fromFolder) }),
    ...(job.opponents && { opponents: Object.fromEntries(opponents) as Values }),
  };
}
