/** `stepwell explain` and `stepwell profile`. */
import type { Command } from 'commander';
import { expandHome } from '../core/home-path.js';
import type { ProfileFlags } from './explain-operators.js';
import { jaegerOption, schedulerOption } from './options.js';
import { print } from './output.js';
import { explainFolder, explainJob, namesJob, type RunFlags } from './run-source.js';
import { wholeNumber } from './values.js';

export function addExplainCommands(program: Command): void {
  program
    .command('explain')
    .description('say what limits a run, where its time went, which steps were slow and what changed')
    .argument('<run>', "a run folder, finished or not, or the id of a cluster's job", expandHome)
    .addOption(schedulerOption())
    .addOption(jaegerOption())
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
