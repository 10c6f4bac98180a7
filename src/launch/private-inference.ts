import { join } from 'node:path';
import { HEARTBEAT_MS } from '../api/contract.js';
import type { Log } from '../core/log.js';
import { newToken } from '../core/token.js';
import type { Bundle } from '../policy/bundle.js';
import { createScratch } from '../processes/reaper.js';
import { InferenceChild } from './inference-child.js';
import type { InferenceConfig } from './inference-role.js';

const SILENT: Log = { info: () => undefined, warn: () => undefined, error: () => undefined };

/**
 * An inference process for one command's own policies, on a socket that only this user can reach. It is started only
 * when something asks for it.
 */
export class PrivateInference {
  readonly #scratch = createScratch();
  /** A temporary folder, which the caller may use too. */
  readonly scratchDir = this.#scratch.dir;
  readonly address = join(this.scratchDir, 'inference');
  readonly store = join(this.scratchDir, 'policies');
  #closed = false;
  #child: InferenceChild | undefined;
  #onBroken!: (error: Error) => void;
  /** Rejects if the process cannot serve. */
  readonly broken = new Promise<never>((_, reject) => (this.#onBroken = reject));

  constructor(
    private readonly log = SILENT,
    readonly token = newToken(),
  ) {
    this.broken.catch(() => undefined);
  }

  /** The first call stands. `source` says where policies come from, if not from `put`. */
  start(device: string, source?: Pick<InferenceConfig, 'store' | 'scheduler'>): void {
    const { token, scratchDir, store } = this;
    const config = { listen: { path: this.address }, token, device, store, scratchDir, ...source };
    if (!this.#closed) this.#child ??= new InferenceChild(config, this.log, this.#onBroken);
  }

  /** Copies policies to `store`, where the server and the threads read them. */
  async put(bundles: readonly Bundle[]): Promise<void> {
    if (bundles.length === 0) return;
    const [{ packBundle }, { PolicyStore }] = await Promise.all([
      import('../policy/bundle.js'),
      import('../policy/store.js'),
    ]);
    for (const bundle of bundles) await new PolicyStore(this.store).put(bundle.hash, packBundle(bundle));
  }

  /** Keeps the server known to a scheduler in this process, started or not. Gives the function that stops that. */
  announceTo(scheduler: { announceServer(address: string): void }): () => void {
    const timer = setInterval(() => scheduler.announceServer(this.address), HEARTBEAT_MS);
    scheduler.announceServer(this.address);
    return () => clearInterval(timer);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#child?.close();
    await this.#scratch.close();
  }
}
