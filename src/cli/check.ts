import type { Command } from 'commander';
import type { CheckReport } from '../rollout/check.js';
import { addEnvFlags, jobOf } from './job-flags.js';
import { ENV_HELP } from './options.js';
import { EXIT, plain, print } from './output.js';
import { number, once } from './values.js';

export function addCheckCommand(program: Command): void {
  const command = program
    .command('check')
    .description("test an environment's spaces, seeding and state")
    .argument('<env>', ENV_HELP)
    .option(
      '--policy <file>',
      'an ONNX file that must fit the environment and play in it (default: random)',
      once(String),
    )
    .option('--episodes <n>', 'episodes in each check', number, 5)
    .option('--seed <n>', 'the seed that the episodes derive theirs from (default: 0)', once(number))
    .option('--json', 'print the result as JSON');
  addEnvFlags(command)
    .option('--envs-per-host <n>', '1 for a simulator that allows only one instance in a process', number)
    .addHelpText(
      'after',
      `
Examples:
  stepwell check ./maze.ts
  stepwell check gym:LunarLander-v3 --policy lander.onnx

Episodes are cut after 2,000 steps or a second, unless --max-steps is given. The exit code is 1 if a check fails.`,
    )
    .action(async (env: string, { json, ...flags }: { json?: boolean }) => {
      const [{ job }, { check }] = await Promise.all([
        jobOf(undefined, { policy: 'random', ...flags, env }),
        import('../launch/check.js'),
      ]);
      const report = await check(job);
      process.exitCode = report.ok ? EXIT.done : EXIT.failed;
      await print(json ? `${JSON.stringify(report)}\n` : plain(textOf(report)));
    });
}

function textOf({ agents, checks, notes }: CheckReport): string {
  const namesBySpaces = new Map<string, string[]>();
  for (const { name, observationSpace, actionSpace } of agents) {
    const spaces = `Observes ${observationSpace}, acts in ${actionSpace}`;
    namesBySpaces.set(spaces, [...(namesBySpaces.get(spaces) ?? []), name]);
  }
  const paragraphs = [
    [...namesBySpaces].map(([spaces, names]) => (agents.length > 1 ? `${spaces}: ${names.join(', ')}` : spaces)),
    checks.map(({ check, status, message }) => {
      const label = (status === 'failed' ? 'FAILED' : status).padEnd(9) + check.padEnd(11);
      return label + message.replaceAll('\n', `\n${' '.repeat(label.length)}`);
    }),
    notes.map((note) => `In a run: ${note}`),
  ];
  return `${paragraphs.flatMap((lines) => (lines.length > 0 ? [lines.join('\n')] : [])).join('\n\n')}\n`;
}
