import { dirname } from 'node:path';
import { Option, type Command } from 'commander';
import { InputError } from '../core/errors.js';
import { expandHome } from '../core/home-path.js';
import type { Job } from '../core/job.js';
import {
  actionsOption,
  deviceOption,
  ENV_HELP,
  envArgOption,
  inferenceOption,
  otlpOption,
  recordOption,
} from './options.js';
import { list, number, once, opponent, pairs, seedList } from './values.js';

type Values = Record<string, unknown>;

/** The flags that name an environment, for any command that opens one. */
export function addEnvFlags(command: Command): Command {
  return command
    .addOption(envArgOption())
    .option('--reset-option <name=value>', 'an option for every reset; may repeat', pairs)
    .option('--max-steps <n>', 'truncate episodes after this many steps', number)
    .option('--step-timeout <duration>', 'how long one step may take (default: 30s)')
    .option('--reset-timeout <duration>', "how long one reset may take (default: 1m, or the step's if longer)")
    .option('--start-timeout <duration>', 'how long an environment may take to start (default: 2m)');
}

/** None has a default here: the job schema holds those, and a flag that was not given must not hide the job file. */
export function addJobFlags(command: Command): Command {
  command
    .argument('[job.yaml]', 'a job file, whose settings the flags override', expandHome)
    .optionsGroup('Job:')
    .option('--env <env>', ENV_HELP, once(String))
    .option('--policy <file>', 'an ONNX file, a folder or glob of them, or "random"; may repeat', list)
    .option(
      '--opponent <agents=file[@weight]>',
      'a fixed policy for the agents that match, such as "blue_*=old.onnx"; repeat it to draw from several',
      opponent,
    )
    .option('--episodes <n>', 'episodes for each policy', number)
    .option('--seed <n>', 'the seed that all episodes derive theirs from (default: 0)', once(number))
    .option(
      '--seeds <list>',
      "each episode's own seed, such as 3,17,100-199, instead of --seed and --episodes",
      once(seedList),
    )
    .addOption(actionsOption())
    .optionsGroup('Environment:');
  return addEnvFlags(command)
    .addOption(
      new Option(
        '--instances <mode>',
        "a new instance for each episode, or one that is kept and plays them in order; auto gives a plain loop's result",
      ).choices(['auto', 'new', 'kept']),
    )
    .optionsGroup('Tracing:')
    .addOption(new Option('--trace <mode>', 'which steps to keep; slow by default').choices(['slow', 'all', 'off']))
    .option('--slow-ms <ms>', 'also keep steps with a stage longer than this', number)
    .addOption(otlpOption())
    .optionsGroup('Output:')
    .option('--out <dir>', 'the run folder, which is resumed if it holds this job (default: under runs/)')
    .addOption(recordOption())
    .option('--json', 'print the result as JSON')
    .optionsGroup('Resources:')
    .addOption(deviceOption())
    .addOption(inferenceOption())
    .option('--num-envs <n>', 'environments at once in each worker (default: from measured cost)', number)
    .option('--envs-per-host <n>', 'the most environments in one Python or native process', number);
}

/**
 * The job that a file and flags describe. `envDir` is where the environment's path starts from: paths in a file are
 * relative to the file.
 */
export async function jobOf(file: string | undefined, flags: Values): Promise<{ job: Job; envDir?: string }> {
  const { envArg, resetOption, opponent: opponents, ...plain } = flags;
  const fromFile = file === undefined ? {} : await (await import('./job-file.js')).readJobFile(file);
  const merged = (key: string, more: unknown): Values =>
    more ? { [key]: { ...(fromFile[key] as Values | undefined), ...more } } : {};
  const job: Values = {
    ...fromFile,
    ...plain,
    ...merged('envArgs', envArg),
    ...merged('resetOptions', resetOption),
    ...merged('opponents', opponents),
  };
  const missing = ['env', 'policy', job.seeds ? 'seeds' : 'episodes'].filter((key) => job[key] === undefined);
  if (missing.length > 0) {
    throw new InputError(
      `The job needs ${missing.map((key) => `--${key}`).join(' and ')}. ` +
        'For example: --env CartPole-v1 --policy random --episodes 100',
    );
  }
  return { job: job as Job, envDir: file === undefined || flags.env ? undefined : dirname(file) };
}
