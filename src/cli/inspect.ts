import type { Command } from 'commander';
import { InputError } from '../core/errors.js';
import type { Job } from '../core/job.js';
import { actionsOption, deviceOption, envArgOption } from './options.js';
import { plain, print } from './output.js';
import { once } from './values.js';

interface Flags extends Pick<Partial<Job>, 'env' | 'actions' | 'device'> {
  envArg?: Job['envArgs'];
  json?: boolean;
}

export function addInspectCommand(program: Command): void {
  program
    .command('inspect')
    .description('show how an ONNX file is understood: its inputs, outputs, batching and speed')
    .argument('<file>', 'an ONNX file')
    .option('--env <env>', 'also show how it fits this environment', once(String))
    .addOption(envArgOption())
    .addOption(actionsOption())
    .addOption(deviceOption())
    .option('--json', 'print the result as JSON')
    .addHelpText(
      'after',
      `
Example:
  stepwell inspect policy.onnx --env CartPole-v1

The exit code is 2 if a job would be refused.`,
    )
    .action(async (file: string, { json, envArg, ...flags }: Flags) => {
      const [{ inspect }, { textOf }] = await Promise.all([import('../launch/inspect.js'), import('./inspection.js')]);
      // A module is loaded on this thread, and what it logs is no part of the result.
      globalThis.console = new console.Console(process.stderr);
      const inspection = await inspect(file, { ...flags, envArgs: envArg });
      await print(json ? `${JSON.stringify(inspection)}\n` : plain(textOf(inspection)));
      const refused = inspection.fits.find((fit) => fit.refused)?.refused;
      if (refused) throw new InputError(refused);
    });
}
