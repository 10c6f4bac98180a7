/** `stepwell status`, `jobs`, `watch`, `cancel`, `fetch` and `health`. */
import { Option, type Command } from 'commander';
import type { JobStatus } from '../api/schemas.js';
import type { Connection } from '../launch/connect.js';
import type { QuietRole } from '../launch/health.js';
import { schedulerOption } from './options.js';
import { print, stopSignal } from './output.js';
import { wholeNumber } from './values.js';
import { watch } from './watch.js';

interface Flags {
  scheduler: string;
  json?: boolean;
}

const connect = async (flags: Flags): Promise<Connection> => (await import('../launch/connect.js')).connect(flags);

export function addClusterJobCommands(program: Command): void {
  const add = (name: string, description: string): Command =>
    program.command(name).description(description).addOption(schedulerOption()).option('--json', 'print JSON');

  add('status', "show a cluster's workers, inference servers and running jobs").action(async (flags: Flags) => {
    const { cluster } = await connect(flags);
    if (flags.json) return print(`${JSON.stringify(cluster)}\n`);
    const { table } = await import('./table.js');
    const workers = cluster.workers.map(({ id, threads }) => [id, `${threads}`]);
    await print(`Stepwell ${cluster.version} at ${flags.scheduler}\n\n`);
    await print(workers.length > 0 ? table(['worker', 'threads'], workers) : 'No workers.\n');
    const servers = cluster.servers.map((address) => [address]);
    await print(`\n${servers.length > 0 ? table(['inference server'], servers) : 'No inference servers.\n'}\n`);
    await printJobs(cluster.jobs, flags);
  });

  add('jobs', "list a cluster's running jobs, and the newest of the rest")
    .option('--limit <n>', 'how many ended jobs to list', wholeNumber(0, 1000), 20)
    .action(async (flags: Flags & { limit: number }) =>
      printJobs(await (await connect(flags)).client.jobs(flags.limit), flags),
    );

  add('watch <id>', "follow a cluster's job to its end; Ctrl-C leaves it running").action(
    async (id: string, flags: Flags) => {
      const signal = stopSignal();
      const { watchJob } = await import('../launch/jobs.js');
      await watch(flags.json, (options) => watchJob(id, { ...options, ...flags, signal }));
    },
  );

  add('cancel <id>', "stop a cluster's job, keeping its finished shards").action(async (id: string, flags: Flags) =>
    printJobs([await (await connect(flags)).client.cancel(id)], flags),
  );

  add('fetch <id>', "copy a job's run folder, finished or not, from a cluster")
    .option('--out <dir>', 'where to put it (default: runs/ID)')
    .action(async (id: string, flags: Flags & { out?: string }) => {
      const { fetchJob } = await import('../launch/jobs.js');
      await watch(flags.json, () => fetchJob(id, flags));
    });

  program
    .command('health')
    .description("exit with 0 if a scheduler, or this machine's worker or inference server, is well")
    .addOption(schedulerOption())
    .addOption(new Option('--role <role>', 'check this role instead of the scheduler').choices(['worker', 'inference']))
    .action(async ({ scheduler, role }: Flags & { role?: QuietRole }) => {
      const { checkRole, checkScheduler } = await import('../launch/health.js');
      await (role ? checkRole(role) : checkScheduler(scheduler));
    });
}

async function printJobs(jobs: JobStatus[], { json }: Flags): Promise<void> {
  if (json) return print(jobs.map((job) => `${JSON.stringify(job)}\n`).join(''));
  const { table } = await import('./table.js');
  const rows = jobs.map(({ id, env, state, waitingFor, created, priority, episodes }) => [
    id,
    env,
    waitingFor ? `waiting for ${waitingFor}` : state,
    created.replace(/\.\d+Z$/, 'Z'),
    `${priority}`,
    // A stream or a simulation has no set number.
    episodes.total > 0 ? `${episodes.done}/${episodes.total}` : `${episodes.done || '-'}`,
  ]);
  await print(
    rows.length > 0 ? table(['job', 'env', 'state', 'created', 'priority', 'episodes'], rows, 4) : 'No jobs.\n',
  );
}
