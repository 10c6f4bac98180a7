/** `stepwell trace`, whose three forms share little but their subject. */
import type { Command } from 'commander';
import { InputError } from '../core/errors.js';
import { expandHome } from '../core/home-path.js';
import { schedulerOption } from './options.js';
import { namesJob } from './run-source.js';
import type { TraceFlags } from './trace-forms.js';
import { wholeNumber } from './values.js';

const INDEX = wholeNumber(0, 2 ** 31 - 1);

export function addTraceCommand(program: Command): void {
  program
    .command('trace')
    .description("show one trace, send a run's traces to a collector, or keep every step of a live cluster for a while")
    .argument('[run]', "a run folder, or the id of a cluster's job", expandHome)
    .argument('[trace]', "the start of a trace's id (default: the slowest step's)")
    .option('--episode <n>', 'with --step, show that step; with --for, keep only that episode', INDEX)
    .option('--step <n>', 'the step of --episode to show', INDEX)
    .option('--otlp <url>', "send all of the run's traces to this OTLP/HTTP collector")
    .option('--for <duration>', 'keep every step of the job, or of all jobs, for up to 90s')
    .option('--budget <steps>', 'with --for, the most steps to keep of each job (default: 10000)', INDEX)
    .addOption(schedulerOption())
    .option('--json', 'print JSON')
    .addHelpText(
      'after',
      `
Examples:
  stepwell trace runs/maze                                the slowest step, as a waterfall
  stepwell trace runs/maze --episode 3 --step 95
  stepwell trace runs/maze --otlp http://localhost:4318   send it to Jaeger
  stepwell trace --for 10s                                every step of a live cluster`,
    )
    .action(async (run: string | undefined, trace: string | undefined, flags: TraceFlags, command: Command) => {
      const given = Object.keys({ ...flags, ...(trace !== undefined && { trace }) });
      const refuse = (form: string, ...others: string[]): void => {
        const other = others.find((name) => given.includes(name));
        if (other)
          throw new InputError(`${other === 'trace' ? "A trace's id" : `--${other}`} does not go with ${form}.`);
      };
      const forms = await import('./trace-forms.js');
      if (flags.for !== undefined) {
        refuse('--for', 'trace', 'step', 'otlp');
        return forms.capture(run, flags);
      }
      if (run === undefined) throw new InputError('Give a run folder or a job, or --for 10s to trace a live cluster.');
      if (flags.budget !== undefined) throw new InputError('--budget needs --for.');
      const source = { run, onCluster: namesJob(run, command) };
      if (flags.otlp !== undefined) refuse('--otlp', 'trace', 'episode', 'step');
      if (trace !== undefined) refuse("a trace's id", 'episode', 'step');
      return flags.otlp === undefined ? forms.show(source, trace, flags) : forms.send(source, flags);
    });
}
