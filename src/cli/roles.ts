/** `stepwell scheduler`, `inference`, `worker` and `serve`. */
import { Option, type Command } from 'commander';
import { expandHome, expandHomeInEnv } from '../core/home-path.js';
import type * as Roles from '../launch/roles.js';
import { SCHEDULER_PORT, schedulerOption } from './options.js';
import { print, stopSignal } from './output.js';
import { number, wholeNumber } from './values.js';

const TOKEN_HELP = `
The cluster's secret is STEPWELL_TOKEN. Without it a scheduler generates one and keeps it in ~/.stepwell/token,
where the other commands on the same machine find it.`;

const flags = {
  scheduler: schedulerOption,
  redis: () =>
    new Option('--redis <url>', 'the Redis that carries the queue')
      .env('STEPWELL_REDIS')
      .default('redis://127.0.0.1:6379'),
  host: (whom?: string) =>
    new Option('--host <address>', `the address to listen on${whom ? ` for ${whom}` : ''}`).default('127.0.0.1'),
  port: (port: number) =>
    new Option('--port <port>', 'the port to listen on; 0 for any').argParser(wholeNumber(0, 65535)).default(port),
  data: () =>
    new Option('--data <dir>', 'where policies and run folders are kept (default: stepwell-data)').argParser(
      expandHome,
    ),
  device: () =>
    new Option('--device <device>', 'auto, cpu, cuda, tensorrt, webgpu…').env('STEPWELL_DEVICE').default('auto'),
  threads: () =>
    new Option('--threads <n>', 'threads that step environments (default: one for each core)')
      .env('STEPWELL_THREADS')
      .argParser(number),
  envs: () => new Option('--envs <dir>', "the folder that environments' paths must stay inside").argParser(expandHome),
  allow: () =>
    new Option(
      '--allow <pattern>',
      'run only environments whose names match, such as "gym:ALE/*"; may repeat, or list several with commas',
    )
      .env('STEPWELL_ALLOW')
      .argParser((text, earlier?: string[]) => [
        ...(earlier ?? []),
        ...text.split(',').map((pattern) => expandHomeInEnv(pattern.trim())),
      ]),
  drain: () =>
    new Option('--drain <duration>', 'how long shards in hand may take to finish after SIGTERM').default('30s'),
};

export function addRoleCommands(program: Command): void {
  const addRole = <C extends object>(
    name: string,
    description: string,
    options: Option[],
    pick: (roles: typeof Roles) => (config: C, context: Roles.RoleContext) => Promise<void>,
  ): void => {
    const command = program.command(name).description(description).addHelpText('after', TOKEN_HELP);
    for (const option of options) command.addOption(option);
    command.action((config: C) =>
      serveUntilStopped(name, 'private' in config, (roles, context) => pick(roles)(config, context)),
    );
  };
  const { scheduler, redis, host, port, data, device, threads, envs, allow, drain } = flags;

  program.commandsGroup('Cluster:');
  addRole(
    'serve',
    'run a scheduler, an inference server and a worker on this machine',
    [
      new Option('--redis <url>', 'the Redis that carries the queue, which lets other workers join (default: none)'),
      ...[host(), port(SCHEDULER_PORT), data(), device(), threads(), envs().default('.'), allow(), drain()],
      new Option(
        '--private',
        'serve one program: print an address and token as JSON, and end when standard input does',
      ),
    ],
    (roles) => async (config: Roles.ServeConfig, context) => {
      const access = await roles.startAll(config, context);
      if (config.private) await print(`${JSON.stringify(access)}\n`);
    },
  );
  addRole(
    'scheduler',
    'take jobs over HTTP, queue their shards, and keep their run folders',
    [redis(), host(), port(SCHEDULER_PORT), data()],
    (roles) => roles.startScheduler,
  );
  addRole(
    'inference',
    "run forward passes for all of a cluster's workers",
    [
      ...[scheduler(), host(), port(0), device()],
      new Option('--lanes <n>', 'threads that run forward passes').argParser(wholeNumber(1, 256)),
      new Option('--advertise <host[:port]>', 'the address at which workers reach this server, if not its own').env(
        'STEPWELL_ADVERTISE',
      ),
    ],
    (roles) => roles.startInference,
  );
  addRole(
    'worker',
    "step a cluster's environments",
    [scheduler(), redis(), host('simulators'), threads(), envs(), allow(), drain()],
    (roles) => roles.startWorker,
  );
}

async function serveUntilStopped(
  role: string,
  isPrivate: boolean,
  start: (roles: typeof Roles, context: Roles.RoleContext) => Promise<void>,
): Promise<void> {
  const signal = stopSignal();
  const [roles, { Owner }, { pino }] = await Promise.all([
    import('../launch/roles.js'),
    import('../launch/owner.js'),
    import('pino'),
  ]);
  const log = pino(
    { name: `stepwell-${role}`, level: isPrivate ? 'warn' : 'info', formatters: { level: (level) => ({ level }) } },
    process.stderr,
  );
  const owner = new Owner();
  try {
    await new Promise<void>((resolve, reject) => {
      signal.addEventListener('abort', () => resolve());
      if (isPrivate) process.stdin.on('close', resolve).resume();
      if (signal.aborted) resolve();
      else start(roles, { owner, log, onBroken: reject }).catch(reject);
    });
  } finally {
    await owner.close();
  }
}
