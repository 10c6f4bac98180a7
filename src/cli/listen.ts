/** `stepwell listen`. */
import { Option, type Command } from 'commander';
import type { SimulationJob } from '../core/simulation-job.js';
import { withPathsFrom } from './job-flags.js';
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
    .argument('<job.yaml>', 'the agents, their spaces and their policies')
    .addOption(new Option('--scheduler <url>', 'a cluster to run on (default: this machine)').env('STEPWELL_SCHEDULER'))
    .option('--otlp <url>', 'also send traces to this OTLP/HTTP collector, such as http://localhost:4318')
    .option('--record', 'write every step to trajectories/ in the run folder, as Arrow files')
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
      const [{ readYamlFile }, { validate }, { simulationJobSchema }, { openSimulation }] = await Promise.all([
        import('../core/yaml-file.js'),
        import('../core/validate.js'),
        import('../core/simulation-job.js'),
        import('../launch/simulation.js'),
      ]);
      const given = validate(simulationJobSchema, (await readYamlFile(file, 'job file')) ?? {}, `The job file ${file}`);
      const job = withPathsFrom(file, given) as Omit<SimulationJob, 'policy'> & { policy: [string] };
      const simulation = await openSimulation({ ...job, ...flags, policy: job.policy[0] }, { scheduler, out });
      const { id, url, token } = simulation;
      await print(`${JSON.stringify({ id, url, scheduler: simulation.scheduler, ...(!scheduler && { token }) })}\n`);
      await watch(json, (options) => simulation.follow({ ...options, signal }));
    });
}
