/** A run that is named on the command line: a folder here, or a cluster's job. */
import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import type { Explanation } from '../analysis/explain/types.js';
import { InputError } from '../core/errors.js';

export interface RunFlags {
  scheduler: string;
  jaeger?: string;
}

/** Whether an argument is a cluster's job rather than a folder. */
export function namesJob(run: string, command: Command): boolean {
  const source = command.getOptionValueSource('scheduler');
  if (source === 'cli' && !/^[\w-]+$/.test(run)) {
    throw new InputError(`With --scheduler, give a job's id, not "${run}". "stepwell jobs" lists them.`);
  }
  return source === 'cli' || (!existsSync(run) && (source === 'env' ? /^[\w-]+$/ : /^job-\w+$/).test(run));
}

export async function explainFolder(dir: string, options: { jaeger?: string }): Promise<Explanation> {
  return (await import('../analysis/explain/explain.js')).explain(dir, options);
}

export async function explainJob(id: string, flags: RunFlags): Promise<Explanation> {
  const { client } = await (await import('../launch/connect.js')).connect(flags);
  const jaeger = flags.jaeger ?? process.env.STEPWELL_JAEGER_URL;
  return client.json('GET', `jobs/${id}/explain${jaeger ? `?jaeger=${encodeURIComponent(jaeger)}` : ''}`);
}
