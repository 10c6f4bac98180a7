/** A thread's two ways to a forward pass. Each is loaded when a job first needs it. */
import { join } from 'node:path';
import type { Assignment } from '../api/schemas.js';
import type { Cursor } from '../core/cursor.js';
import { InputError } from '../core/errors.js';
import { allowsCpu, SMALL_PASS_MS, type Placement } from '../core/inference.js';
import { modelsOf } from '../core/lineups.js';
import type { InferenceClient } from '../inference/client.js';
import { likelyDevices } from '../inference/devices.js';
import { NoServerError } from '../inference/errors.js';
import { LocalInference } from '../inference/local.js';
import { guardRuntime } from '../inference/session.js';
import { bytesIn, PolicyFolders, TooLargeError } from '../policy/folders.js';
import type { ThreadConfig } from './messages.js';
import { MAX_LOCAL_BYTES, type PassCost } from './placement.js';
import type { VersionedInference } from './versions.js';

export interface Choice {
  placement: Placement;
  /** Of the model with the longest pass, if that was timed here. */
  pass?: PassCost;
  /** Whether the environment's cost may yet make the server the cheaper. */
  open?: boolean;
}

export class ThreadInference {
  readonly #folders: PolicyFolders;
  readonly #local: LocalInference;
  #client: Promise<InferenceClient> | undefined;
  #servers: readonly string[] = [];

  constructor(
    private readonly config: ThreadConfig,
    cursor: Cursor,
    private readonly onServerWanted: () => void,
  ) {
    const { store, scratchDir, index, scheduler, token } = config;
    const fetch = async (hash: string): Promise<AsyncIterable<Uint8Array>> =>
      new (await import('../api/client.js')).SchedulerClient(scheduler!, token).openPolicy(hash);
    const fetchedDir = join(scratchDir, `policies-${index}`);
    this.#folders = new PolicyFolders({ store, fetchedDir, fetch: scheduler === undefined ? undefined : fetch });
    this.#local = new LocalInference(this.#folders);
    guardRuntime({ enter: () => cursor.enterRuntime(), leave: () => cursor.leaveRuntime() });
  }

  setServers(servers: readonly string[]): void {
    this.#servers = servers;
    void this.#client?.then((client) => client.setServers(this.#servers));
  }

  async at(placement: Placement): Promise<VersionedInference> {
    if (placement === 'local') return this.#local;
    this.onServerWanted();
    return (this.#client ??= import('../inference/client.js').then(
      ({ InferenceClient }) => new InferenceClient({ token: this.config.token, servers: this.#servers }),
    ));
  }

  /**
   * Settles the job's placement as far as its policies do. Small ones are loaded here, and timed.
   *
   * @throws NoServerError when the job needs a server, and the cluster has none yet.
   */
  async choose(job: Assignment['job']): Promise<Choice> {
    const { settings, device } = job;
    if (modelsOf(job).length === 0) return { placement: 'local' };
    if (settings.inference === 'local') return { placement: 'local', pass: await this.#timeLocally(job, Infinity) };
    if (!mayBeLocal(job)) return { placement: 'shared' };
    const dearest = await this.#timeLocally(job);
    if (dearest && dearest.oneRowMs <= SMALL_PASS_MS) return { placement: 'local', pass: dearest };
    if (this.#servers.length === 0) throw new NoServerError('No inference server is running, and the job needs one.');
    // A server elsewhere brings cores or a GPU of its own.
    if (!dearest || !this.config.ownServer || this.#servers.length > 1) return { placement: 'shared' };
    const mayHaveGpu = device === 'auto' && likelyDevices().length > 1;
    const served = mayHaveGpu && (await (await this.at('shared')).load(dearest.hash, device));
    return served && served.device !== 'cpu'
      ? { placement: 'shared' }
      : { placement: 'local', pass: dearest, open: true };
  }

  /** Loads what `choose` would, for a thread that has nothing else to do while another probes the job. */
  async warmUp(job: Assignment['job']): Promise<void> {
    if (mayBeLocal(job)) await this.#timeLocally({ ...job, policies: job.policies.slice(0, 1) });
  }

  close(): void {
    this.#local.close();
    void this.#client?.then((client) => client.close());
  }

  /** The model with the longest pass, or nothing when the models are too large for each thread to hold. */
  async #timeLocally(
    job: Pick<Assignment['job'], 'settings' | 'policies'>,
    roomBytes = MAX_LOCAL_BYTES,
  ): Promise<(PassCost & { hash: string }) | undefined> {
    const hashesOf = (some: typeof job): Set<string> => new Set(modelsOf(some).map(({ hash }) => hash));
    // Policies take turns, but any opponent may be drawn at any time.
    const opponents = hashesOf({ ...job, policies: [] });
    let dearest = { hash: '', oneRowMs: 0, rowMs: 0 };
    for (const hash of new Set([...opponents, ...hashesOf(job)])) {
      try {
        const bytes = await bytesIn(await this.#folders.locate(hash, roomBytes));
        if (bytes > roomBytes) return undefined;
        if (opponents.has(hash)) roomBytes -= bytes;
        const { oneRowMs, rowMs } = await this.#local.costOf(hash);
        if (oneRowMs > dearest.oneRowMs) dearest = { hash, oneRowMs, rowMs };
      } catch (error) {
        if (error instanceof TooLargeError) return undefined;
        // A policy that cannot be loaded is reported with its name when the job is fitted.
        if (!(error instanceof InputError)) throw error;
      }
    }
    return dearest;
  }
}

function mayBeLocal({ settings, device }: Assignment['job']): boolean {
  return settings.inference !== 'shared' && allowsCpu(device);
}
