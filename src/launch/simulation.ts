/** Opens a job that simulators call, and closes it. */
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import type { RunSummary } from '../analysis/summary.js';
import type { SchedulerClient } from '../api/client.js';
import { API_VERSION, isOver, NotFoundError } from '../api/contract.js';
import type { JobStatus } from '../api/schemas.js';
import { InputError } from '../core/errors.js';
import { expandHome } from '../core/home-path.js';
import { withInfinitiesSpelt } from '../core/json.js';
import { SIMULATORS, simulationJobSchema, type SimulationJob } from '../core/simulation-job.js';
import { validate } from '../core/validate.js';
import { parseAgents } from '../envs/callers/source.js';
import { findManifest } from '../runs/manifest.js';
import type { Connection, ConnectOptions } from './connect.js';
import { follow, type FollowOptions } from './follow.js';
import { fetchJob } from './jobs.js';
import { startLocalServer } from './local-server.js';
import { Owner } from './owner.js';
import { patiently } from './patience.js';
import { prepareJob } from './prepare.js';
import { upload } from './upload.js';

/** Without `scheduler`, a server is started on this machine, and lasts as long as the simulation. */
export interface SimulationOptions extends Partial<ConnectOptions> {
  /** Where the run folder is put on closing. Under `runs/` by default. */
  out?: string;
}

/** @throws InputError when the job is not valid, or its agents and policies do not fit. */
export async function openSimulation(job: SimulationJob, options: SimulationOptions = {}): Promise<OpenSimulation> {
  const { policy, opponents, ...settings } = validate(simulationJobSchema, job, 'The job');
  parseAgents(settings.agents);
  const { scheduler, token } = options;
  const out = expandHome(options.out);
  if (out !== undefined && (await findManifest(resolve(out)))) {
    throw new InputError(`${out} holds a run already, and a simulation cannot resume one. Choose another --out.`);
  }
  const prepared = await prepareJob({ env: SIMULATORS, episodes: 1, policy, opponents });
  const count = prepared.policies.length + prepared.rejected.length;
  if (count > 1) throw new InputError(`A simulation has one policy, and ${policy} names ${count}. Give one file.`);
  const owner = new Owner();
  const data = scheduler ? undefined : await liveFolderFor(out);
  try {
    const access = scheduler
      ? { scheduler, token }
      : owner.own(await startLocalServer({ threads: settings.threads, data }));
    const connection = await upload(prepared.bundles, access);
    const agents = withInfinitiesSpelt(settings.agents);
    const body = { ...settings, agents, policy: prepared.policies[0], opponents: prepared.settings.opponents };
    const { id } = await connection.client.json<JobStatus>('POST', 'simulations', body);
    return new OpenSimulation(id, connection, owner, { out, data });
  } catch (error) {
    await owner.close();
    if (data) await rm(data, { recursive: true });
    throw error;
  }
}

/** A local server keeps its data beside the run folder to be, so that a kill leaves what was written. */
async function liveFolderFor(out = 'runs/simulation'): Promise<string> {
  await mkdir(dirname(resolve(out)), { recursive: true });
  return mkdtemp(`${resolve(out)}.live-`);
}

export class OpenSimulation {
  /** What simulators are given, with the token. */
  readonly url: string;
  readonly scheduler: string;
  readonly token: string;
  readonly #client: SchedulerClient;
  #closing: Promise<RunSummary> | undefined;

  constructor(
    readonly id: string,
    { client, token }: Connection,
    private readonly owner: Owner,
    private readonly folders: { out?: string; data?: string },
  ) {
    this.#client = client;
    this.token = token;
    this.scheduler = client.url;
    this.url = `${client.url}/v${API_VERSION}/simulations/${id}`;
  }

  /** Waits until the signal is aborted or the job ends otherwise, and then closes. */
  async follow(options: Omit<FollowOptions, 'out'>): Promise<RunSummary> {
    const client = this.#client;
    const status = (id: string, waitMs?: number): Promise<JobStatus> =>
      patiently(() => client.status(id, waitMs), options);
    try {
      await follow({ status, cancel: () => this.#end() }, await status(this.id), options);
    } catch (error) {
      await this.owner.close();
      throw error;
    }
    return this.close();
  }

  /** Ends the job, in which episodes that are still open fail, and fetches its run folder. */
  close(): Promise<RunSummary> {
    return (this.#closing ??= this.#close());
  }

  async #close(): Promise<RunSummary> {
    const { id, scheduler, token, folders } = this;
    const summary = await this.#end()
      .then(() => fetchJob(id, { scheduler, token, out: folders.out }))
      .finally(() => this.owner.close());
    if (folders.data) await rm(folders.data, { recursive: true });
    return summary;
  }

  async #end(): Promise<JobStatus> {
    let status = await this.#client.json<JobStatus>('POST', `simulations/${this.id}/close`).catch((error: unknown) => {
      if (error instanceof NotFoundError) return this.#client.status(this.id);
      throw error;
    });
    while (!isOver(status)) status = await this.#client.status(this.id, 1000);
    return status;
  }
}
