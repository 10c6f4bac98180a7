/** The `stepwell` command. Each subcommand loads what it needs only when it runs, so that all of them start quickly. */
import { Command, CommanderError } from 'commander';
import bundles from '../core/bundles.cjs';
import { InputError, StepwellError } from '../core/errors.js';
import { VERSION } from '../core/version.js';
import { addCheckCommand } from './check.js';
import { addClusterJobCommands } from './cluster-jobs.js';
import { addCompareCommands } from './compare.js';
import { addDoctorCommand } from './doctor.js';
import { addEpisodesCommand } from './episodes.js';
import { addExportCommand } from './export.js';
import { addExplainCommands } from './explain.js';
import { addFetchCudaCommand } from './fetch-cuda.js';
import { addInspectCommand } from './inspect.js';
import { addJobCommands } from './jobs.js';
import { addListenCommand } from './listen.js';
import { EXIT, say } from './output.js';
import { addReplayCommand } from './replay.js';
import { addReportCommand } from './report.js';
import { addRoleCommands } from './roles.js';
import { addTraceCommand } from './trace.js';

const program = new Command('stepwell')
  .description('Runs reinforcement-learning policies in environments, and shows why a step was slow.')
  .version(VERSION)
  .showHelpAfterError('Add --help to see the options.')
  .exitOverride()
  .addHelpText(
    'after',
    `
Example:
  stepwell run --env CartPole-v1 --policy policy.onnx --episodes 1000

Exit codes: 0 done, 1 episodes failed or the run is incomplete, 2 bad input.`,
  );
addJobCommands(program);
addListenCommand(program);
addCompareCommands(program);
addReplayCommand(program);
addEpisodesCommand(program);
addExportCommand(program);
addExplainCommands(program);
addTraceCommand(program);
addReportCommand(program);
addCheckCommand(program);
addInspectCommand(program);
addDoctorCommand(program);
addRoleCommands(program);
addClusterJobCommands(program);
addFetchCudaCommand(program);

// A compose file passes an empty value for what it was not given.
for (const [name, value] of Object.entries(process.env))
  if (name.startsWith('STEPWELL_') && !value) delete process.env[name];

// A reader such as `head` may close the pipe once it has seen enough.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') say(`error: standard output cannot be written to (${error.message}).`);
  process.exit(error.code === 'EPIPE' ? process.exitCode : EXIT.failed);
});
// With nobody left to read progress, the job still ends as it should.
process.stderr.on('error', () => undefined);

async function main(): Promise<void> {
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.badInput;
    else if (!(error instanceof StepwellError)) throw error;
    else {
      say(`error: ${error.message}`);
      process.exitCode = error instanceof InputError ? EXIT.badInput : EXIT.failed;
    }
  }
  // An export to a dead collector may still be retrying, and must not keep the command alive.
  for (const stream of [process.stdout, process.stderr]) await new Promise((resolve) => stream.write('', resolve));
  bundles.saveCompiledCode();
  process.exit();
}

void main();
