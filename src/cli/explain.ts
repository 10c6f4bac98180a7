/** `stepwell explain` and `stepwell profile`. */
import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import type { Explanation } from '../analysis/explain/types.js';
import { InputError } from '../core/errors.js';
import type { ProfileFlags } from './explain-operators.js';
import { print, say } from './output.js';
import { schedulerOption } from './roles.js';
import { wholeNumber } from './values.js';

export interface RunFlags {
  scheduler: string;
  jaeger?: string;
}

export function addExplainCommands(program: Command): void {
  program
    .command('explain')
    .description('say what limits a run, where its time went, which steps were slow and what changed')
    .argument('<run>', "a run folder, finished or not, or the id of a cluster's job")
    .addOption(schedulerOption())
    .option('--jaeger <url>', 'where links point (default: STEPWELL_JAEGER_URL, or http://localhost:16686)')
    .option('--json', 'print JSON')
    .action(async (run: string, flags: RunFlags & { json?: boolean }, command: Command) => {
      const explanation = await (namesJob(run, command) ? explainJob : explainFolder)(run, flags);
      if (flags.json) return print(`${JSON.stringify(explanation)}\n`);
      await print((await import('./explain-text.js')).explanationText(explanation, run));
    });

  program
    .command('profile')
    .description("time each operator of a policy's forward pass, on this machine")
    .argument('<file>', 'an ONNX file')
    .option('--rows <n>', 'the rows of a pass: "stepwell explain" gives those of a run', wholeNumber(1, 2 ** 20), 1)
    .option('--device <device>', 'cpu, cuda, tensorrt, webgpu…', 'cpu')
    .option('--json', 'print JSON')
    .action(async (file: string, flags: ProfileFlags) =>
      (await import('./explain-operators.js')).printOperators(file, flags),
    );
}

/** Whether an argument is a cluster's job rather than a folder. */
export function namesJob(run: string, command: Command): boolean {
  const source = command.getOptionValueSource('scheduler');
  if (source === 'cli' && !/^[\w-]+$/.test(run)) {
    throw new InputError(`With --scheduler, give a job's id, not "${run}". "stepwell jobs" lists them.`);
  }
  return source === 'cli' || (!existsSync(run) && (source === 'env' ? /^[\w-]+$/ : /^job-\w+$/).test(run));
}

/** Ends a run with what limited it, and with the most notable thing that happened. */
export async function sayVerdict(dir: string): Promise<void> {
  try {
    const { threadSeconds, verdict } = await explainFolder(dir, {});
    if (threadSeconds > 0) say(`${verdict.join('\n')}\n"stepwell explain" on the run folder says more.`);
  } catch (error) {
    // The run's result stands, and `explain` itself says what is wrong.
    if (!(error instanceof InputError)) throw error;
  }
}

export async function explainFolder(dir: string, options: { jaeger?: string }): Promise<Explanation> {
  return (await import('../analysis/explain/explain.js')).explain(dir, options);
}

export async function explainJob(id: string, flags: RunFlags): Promise<Explanation> {
  const { client } = await (await import('../launch/connect.js')).connect(flags);
  const jaeger = flags.jaeger ?? process.env.STEPWELL_JAEGER_URL;
  return client.json('GET', `jobs/${id}/explain${jaeger ? `?jaeger=${encodeURIComponent(jaeger)}` : ''}`);
}
