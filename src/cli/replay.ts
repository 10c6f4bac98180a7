import { Option, type Command } from 'commander';
import { InputError } from '../core/errors.js';
import type { Replay, ReplayOptions } from '../launch/replay.js';
import { EXIT, plain, print, say, stopSignal } from './output.js';
import { list, once, wholeNumber } from './values.js';

interface Flags extends Partial<ReplayOptions> {
  worst?: boolean;
  slowest?: boolean;
  json?: boolean;
}

export function addReplayCommand(program: Command): void {
  program
    .command('replay')
    .description('play one episode again with every step traced, say whether it matched, and save a GIF')
    .argument('<dir>', 'a run folder')
    .option('--episode <n>', 'the episode, from 0', once(wholeNumber(0, 2 ** 31 - 1)))
    .addOption(new Option('--worst', 'the first that failed, or else the lowest return').conflicts('episode'))
    .addOption(new Option('--slowest', 'the one with the slowest step').conflicts(['episode', 'worst']))
    .option('--policy <name>', "whose episode, by its name in the run's table", once(String))
    .option('--checkpoints <path>', 'a file, folder or glob to look in for policies that have moved; may repeat', list)
    .option('--envs <dir>', "the folder that the environment's path starts from (default: this one)")
    .option('--no-gif', 'do not render')
    .option('--device <device>', "auto, cpu, cuda, tensorrt, webgpu… (default: the run's)")
    .option('--otlp <url>', 'also send the traces to this OTLP/HTTP collector')
    .option('--out <dir>', 'a new folder for the replay (default: under DIR/replays/)')
    .option('--json', 'print the result as JSON')
    .addHelpText(
      'after',
      `
Examples:
  stepwell replay runs/maze --episode 17
  stepwell replay runs/sweep --policy step-9000 --worst

It runs the environment that the folder names. The exit code is 1 if the episode did not match.`,
    )
    .action(async (dir: string, { worst, slowest, json, ...flags }: Flags) => {
      const episode = flags.episode ?? (worst ? 'worst' : slowest && 'slowest');
      if (!episode && episode !== 0) throw new InputError('Say which episode: --episode N, --worst or --slowest.');
      const signal = stopSignal();
      const { replay } = await import('../launch/replay.js');
      const result = await replay(dir, { ...flags, episode, signal, onWarning: say });
      process.exitCode = result.matched ? EXIT.done : EXIT.failed;
      await print(json ? `${JSON.stringify(result)}\n` : plain(await textOf(result)));
    });
}

async function textOf({ dir, matched, differences, replayed, gif, notes }: Replay): Promise<string> {
  const { shortPath } = await import('./result.js');
  const { episode, policy, seed, length, error } = replayed;
  const lines = [
    `Episode ${episode} of ${policy}, with seed ${seed}, ${matched ? 'matched' : 'DID NOT MATCH'} the run.`,
    ...differences.map(
      ({ field, ...was }) => `  ${field} was ${JSON.stringify(was.original)}, and is ${JSON.stringify(was.replayed)}`,
    ),
    error ?? `It returned ${replayed.return} in ${length} steps.`,
    ...notes.map((note) => `note: ${note}`),
    `Any step's trace: stepwell trace ${shortPath(dir)} --episode ${episode} --step 0`,
    ...(gif ? [`GIF: ${shortPath(gif)}`] : []),
  ];
  return `${lines.join('\n')}\n`;
}
