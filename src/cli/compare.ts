/** `stepwell compare` and `stepwell tournament`. */
import { statSync } from 'node:fs';
import { Option, type Command } from 'commander';
import type { RunSummary } from '../analysis/summary.js';
import { InputError } from '../core/errors.js';
import { addJobFlags, jobOf } from './job-flags.js';
import { EXIT, print, stopSignal } from './output.js';
import { number, once } from './values.js';
import { watch } from './watch.js';

interface Flags extends Record<string, unknown> {
  out?: string;
  json?: boolean;
  threads?: number;
  scheduler?: string;
}

export function addCompareCommands(program: Command): void {
  const add = (name: string, description: string, examples: string): Command => {
    const command = addJobFlags(
      program.command(name).description(description).usage('[options] [job.yaml | run folder]'),
    );
    return command
      .option('--threads <n>', 'threads that step environments here (default: up to one for each core)', number)
      .addOption(new Option('--scheduler <url>', 'play on this cluster instead').conflicts('threads'))
      .addHelpText('after', `\nExamples:${examples}\n\nAdd a file and repeat the command: only what is new is played.`);
  };
  add(
    'compare',
    'play checkpoints on the same seeds, and say which is the best',
    `
  stepwell compare --env CartPole-v1 --policy checkpoints/ --episodes 100
  stepwell compare runs/sweep      the table of a run that has been played`,
  ).action((given: string | undefined, flags: Flags) => playOrRead(given, flags, {}));
  add(
    'tournament',
    'play every policy against every other, from both sides, and give the win matrix',
    `
  stepwell tournament --env py:pettingzoo.classic.connect_four_v3:env --policy snapshots/ --episodes 100 --actions sample
  stepwell tournament --env ./game.ts --side "red_*" --policy a.onnx --policy b.onnx --episodes 100`,
  )
    .optionsGroup('Job:')
    .option('--side <agents>', 'the agents of one side, such as "red_*" (default: the first of two)', once(String))
    .action((given: string | undefined, flags: Flags) => playOrRead(given, flags, { tournament: true }));
}

async function playOrRead(given: string | undefined, { json, ...flags }: Flags, fixed: object): Promise<void> {
  if (given !== undefined && statSync(given, { throwIfNoEntry: false })?.isDirectory()) {
    if (Object.keys(flags).length > 0) {
      throw new InputError(
        `${given} is a folder, so it is read as a run that has been played, and only --json goes with it. ` +
          `To play the checkpoints in it, write --policy ${given}.`,
      );
    }
    const { status, text } = await present(given, json);
    process.exitCode = status === 'completed' ? EXIT.done : EXIT.failed;
    return print(text);
  }
  const { out, threads, scheduler, ...settings } = flags;
  const signal = stopSignal();
  const { job, envDir } = await jobOf(given, { ...settings, ...fixed });
  await watch(
    json,
    async (watching) => {
      const options = { ...watching, out, signal, extend: true };
      return scheduler === undefined
        ? (await import('../launch/run.js')).run(job, { ...options, threads, envs: envDir })
        : (await import('../launch/submit.js')).submit(job, { ...options, scheduler });
    },
    async (summary) => (await present(summary.dir, json, summary)).text,
  );
}

/** `ended` is the job's own word on how it ended, which may not have reached its folder. */
async function present(dir: string, json?: boolean, ended?: RunSummary): Promise<{ status: string; text: string }> {
  const [{ compare }, { comparisonText }] = await Promise.all([
    import('../analysis/compare.js'),
    import('./comparison-text.js'),
  ]);
  const run = { ...(await compare(dir)), ...ended };
  return { status: run.status, text: json ? `${JSON.stringify(run)}\n` : comparisonText(run) };
}
