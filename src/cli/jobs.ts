/** `stepwell run` and `stepwell submit`. */
import { Option, type Command } from 'commander';
import { addJobFlags, jobOf } from './job-flags.js';
import { schedulerOption } from './options.js';
import { print, stopSignal } from './output.js';
import { number } from './values.js';
import { watch } from './watch.js';

interface Flags extends Record<string, unknown> {
  out?: string;
  json?: boolean;
}

export function addJobCommands(program: Command): void {
  addJobFlags(program.command('run').description('run episodes on this machine, with no service installed'))
    .option('--threads <n>', 'threads that step environments (default: up to one for each core)', number)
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
    .addOption(schedulerOption())
    .addOption(new Option('--detach', "print the job's id instead of waiting for it").conflicts('out'))
    .option('--priority <n>', 'from -100 to 100; a higher one overtakes (default: 0)', number);
  addJobFlags(command)
    .addHelpText(
      'after',
      `
Example:
  stepwell submit --scheduler http://localhost:7700 --env CartPole-v1 --policy policy.onnx --episodes 1000

Policies are uploaded. An environment's path starts from each worker's --envs. The token is STEPWELL_TOKEN.`,
    )
    .action(
      async (file: string | undefined, { out, json, scheduler, detach, ...flags }: Flags & { scheduler: string }) => {
        const [{ job }, { submit, submitDetached }] = await Promise.all([
          jobOf(file, flags),
          import('../launch/submit.js'),
        ]);
        if (detach) {
          const status = await submitDetached(job, { scheduler });
          return print(`${json ? JSON.stringify(status) : status.id}\n`);
        }
        const signal = stopSignal();
        await watch(json, (options) => submit(job, { ...options, out, signal, scheduler }));
      },
    );
}
