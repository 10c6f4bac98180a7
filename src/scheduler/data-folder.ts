/**
 * What a cluster's scheduler keeps on disk.
 *
 *   cluster-id    policies/<hash>/    runs/<job id>/
 */
import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { NotFoundError } from '../api/contract.js';
import type { FileList, JobStatus } from '../api/schemas.js';
import { InputError, messageOf } from '../core/errors.js';
import { modelsOf, totalEpisodesOf } from '../core/lineups.js';
import type { Log } from '../core/log.js';
import { PolicyStore } from '../policy/store.js';
import { writeAtomically } from '../runs/atomic.js';
import { EPISODES, listFiles, listShards, RESULT_FOLDERS } from '../runs/layout.js';
import { lockFolder } from '../runs/lock.js';
import { findManifest, MANIFEST_FILE, outcomeOf, readManifest } from '../runs/manifest.js';
import type { Scheduler } from './scheduler.js';

export class DataFolder {
  readonly policiesDir: string;
  readonly policies: PolicyStore;

  private constructor(
    private readonly dir: string,
    readonly clusterId: string,
    readonly close: () => Promise<void>,
  ) {
    this.policiesDir = join(dir, 'policies');
    this.policies = new PolicyStore(this.policiesDir);
  }

  static async open(dir: string, onLost: (error: Error) => void): Promise<DataFolder> {
    const unlock = await lockFolder(dir, onLost);
    const idFile = join(dir, 'cluster-id');
    if (!existsSync(idFile)) await writeAtomically(idFile, randomBytes(8).toString('hex'));
    await mkdir(join(dir, 'runs'), { recursive: true });
    return new DataFolder(dir, (await readFile(idFile, 'utf8')).trim(), unlock);
  }

  /** @throws InputError */
  async assertUploaded(job: Parameters<typeof modelsOf>[0]): Promise<void> {
    for (const { name, hash } of modelsOf(job)) {
      if (!(await this.policies.has(hash))) throw new InputError(`Policy ${name} has not been uploaded.`);
    }
  }

  runDir(jobId: string): string {
    return join(this.dir, 'runs', jobId);
  }

  existingRunDir(jobId: string): string {
    if (existsSync(join(this.runDir(jobId), MANIFEST_FILE))) return this.runDir(jobId);
    throw new NotFoundError(`The scheduler has no job ${jobId}.`);
  }

  /** The newest first. */
  async jobIds(): Promise<string[]> {
    return (await readdir(join(this.dir, 'runs'))).sort().reverse();
  }

  /** Submits again the jobs that were running when the last scheduler stopped. */
  async resumeJobs(scheduler: Scheduler, log: Log): Promise<void> {
    const resumed: Promise<unknown>[] = [];
    for (const id of await this.jobIds()) {
      const warn = (error: unknown): undefined => void log.warn({ job: id }, `Not resumed: ${messageOf(error)}`);
      const manifest = await findManifest(this.runDir(id)).catch(warn);
      // A stream ended with its learner's connection, and a simulation with its simulators' addresses.
      if (manifest?.status !== 'running' || manifest.settings.stream || manifest.settings.simulation) continue;
      const { settings, policies, rejected } = manifest;
      resumed.push(scheduler.submit({ id, settings, policies, rejected }, this.runDir(id)).catch(warn));
    }
    await Promise.all(resumed);
  }

  /** The status of a job that ended before the scheduler's memory of it begins. */
  async recordedStatus(id: string): Promise<JobStatus> {
    const manifest = await readManifest(this.existingRunDir(id));
    const { status, settings, notes, error, created } = manifest;
    const done = (await listShards(this.runDir(id), EPISODES)).reduce((sum, { count }) => sum + count, 0);
    return {
      id,
      env: settings.env,
      created,
      priority: settings.priority,
      state: status === 'running' ? 'cancelled' : outcomeOf(status, manifest),
      episodes: { done, total: totalEpisodesOf(manifest) },
      steps: 0,
      notes,
      error: error === undefined ? undefined : { kind: 'known', message: error },
    };
  }

  async files(id: string): Promise<FileList> {
    const dir = this.existingRunDir(id);
    const paths = (await Promise.all(RESULT_FOLDERS.map((subfolder) => listFiles(dir, subfolder)))).flat();
    return Promise.all(paths.map(async (path) => ({ path, bytes: (await stat(join(dir, path))).size })));
  }
}
