/** `stepwell listen`. */
import { Option, type Command } from 'commander';
import { expandHome } from '../core/home-path.js';
import { inferenceOption, otlpOption, recordOption } from './options.js';
import { print, stopSignal } from './output.js';
import { watch } from './watch.js';

interface Flags {
  scheduler?: string;
  out?: string;
  json?: boolean;
  otlp?: string;
  record?: boolean;
}

export function addListenCommand(program: Command): void {
  program
    .command('listen')
    .description('answer simulators that call in over HTTP, until Ctrl-C')
    .argument('<job.yaml>', 'the agents, their spaces and their policies', expandHome)
    .addOption(new Option('--scheduler <url>', 'a cluster to run on (default: this machine)').env('STEPWELL_SCHEDULER'))
    .addOption(inferenceOption())
    .addOption(otlpOption())
    .addOption(recordOption())
    .option('--out <dir>', 'where to put the run folder at the end (default: under runs/)')
    .option('--json', 'print the result as JSON')
    .addHelpText(
      'after',
      `
Example:
  stepwell listen examples/simulator/job.yaml --out runs/warehouse

The first line of output is JSON, with the URL for simulators and, without --scheduler, their token.`,
    )
    .action(async (file: string, { scheduler, out, json, ...flags }: Flags) => {
      const signal = stopSignal();
      const [{ readSimulationFile }, { openSimulation }] = await Promise.all([
        import('./job-file.js'),
        import('../launch/simulation.js'),
      ]);
      const simulation = await openSimulation({ ...(await readSimulationFile(file)), ...flags }, { scheduler, out });
      const { id, url, token } = simulation;
      await print(`${JSON.stringify({ id, url, scheduler: simulation.scheduler, ...(!scheduler && { token }) })}\n`);
      await watch(json, (options) => simulation.follow({ ...options, signal }));
    });
}
