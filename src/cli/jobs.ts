/** `stepwell run` and `stepwell submit`. */
import type { Command } from 'commander';
import type { RunSummary } from '../analysis/summary.js';
import type { FollowOptions } from '../launch/follow.js';
import { addJobFlags, jobOf } from './job-flags.js';
import { EXIT, print, stopSignal } from './output.js';
import { number } from './values.js';

interface Flags extends Record<string, unknown> {
  out?: string;
  json?: boolean;
}

export function addJobCommands(program: Command): void {
  addJobFlags(program.command('run').description('run episodes on this machine, with no service installed'))
    .option('--threads <n>', 'threads that step environments (default: one for each core)', number)
    .addHelpText(
      'after',
      `
Examples:
  stepwell run --env CartPole-v1 --policy policy.onnx --episodes 1000
  stepwell run --env ./maze.ts --env-arg size=12 --policy random --episodes 100 --out runs/maze
  stepwell run job.yaml --otlp http://localhost:4318

Ctrl-C keeps the shards that have finished, and the same command resumes.`,
    )
    .action(async (file: string | undefined, { out, json, threads, ...flags }: Flags & { threads?: number }) => {
      const signal = stopSignal();
      const [{ job, envDir }, { run }] = await Promise.all([jobOf(file, flags), import('../launch/run.js')]);
      await watch(json, (options) => run(job, { ...options, out, signal, threads, envs: envDir }));
    });

  const command = program
    .command('submit')
    .description('run episodes on a cluster, wait, and fetch the run folder')
    .requiredOption('--scheduler <url>', "the scheduler's address, such as http://localhost:7700");
  addJobFlags(command)
    .addHelpText(
      'after',
      `
Example:
  stepwell submit --scheduler http://localhost:7700 --env CartPole-v1 --policy policy.onnx --episodes 1000

Policies are uploaded. An environment's path starts from each worker's --envs. The token is STEPWELL_TOKEN.`,
    )
    .action(async (file: string | undefined, { out, json, scheduler, ...flags }: Flags & { scheduler: string }) => {
      const signal = stopSignal();
      const [{ job }, { submit }] = await Promise.all([jobOf(file, flags), import('../launch/submit.js')]);
      await watch(json, (options) => submit(job, { ...options, out, signal, scheduler }));
    });
}

async function watch(json: boolean | undefined, start: (options: FollowOptions) => Promise<RunSummary>): Promise<void> {
  const [{ Progress }, { explainEnding, resultTable }] = await Promise.all([
    import('./progress.js'),
    import('./result.js'),
  ]);
  const progress = new Progress();
  const summary = await start({
    onProgress: (status) => progress.show(status),
    onWarning: (message) => progress.note(message),
  }).finally(() => progress.stop());
  process.exitCode = summary.status === 'completed' ? EXIT.done : EXIT.failed;
  await print(json ? `${JSON.stringify(summary)}\n` : resultTable(summary));
  explainEnding(summary);
}
