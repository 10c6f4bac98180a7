import { join } from 'node:path';
import type { Log } from '../core/log.js';
import { newToken } from '../core/token.js';
import type { Bundle } from '../policy/bundle.js';
import { createScratch } from '../processes/reaper.js';
import { InferenceChild } from './inference-child.js';

const SILENT: Log = { info: () => undefined, warn: () => undefined, error: () => undefined };

/** An inference process for one command's own policies, on a socket that only this user can reach. */
export class PrivateInference {
  readonly token = newToken();
  readonly #scratch = createScratch();
  /** A temporary folder, which the caller may use too. */
  readonly scratchDir = this.#scratch.dir;
  readonly #path = join(this.scratchDir, 'inference');
  readonly #store = join(this.scratchDir, 'policies');
  #child: InferenceChild | undefined;
  #onBroken!: (error: Error) => void;
  /** Rejects if the process cannot serve. */
  readonly broken = new Promise<never>((_, reject) => (this.#onBroken = reject));

  constructor(private readonly log = SILENT) {
    this.broken.catch(() => undefined);
  }

  /** Has the process start ahead of `serve`. */
  start(device: string): void {
    const { token, scratchDir } = this;
    const config = { listen: { path: this.#path }, token, device, store: this.#store, scratchDir };
    this.#child ??= new InferenceChild(config, this.log, this.#onBroken);
  }

  /** Resolves to the servers that can load these policies, of which there is none if there is no policy. */
  async serve(bundles: readonly Bundle[], device: string): Promise<string[]> {
    if (bundles.length === 0) return [];
    this.start(device);
    const [{ packBundle }, { PolicyStore }] = await Promise.all([
      import('../policy/bundle.js'),
      import('../policy/store.js'),
    ]);
    for (const bundle of bundles) await new PolicyStore(this.#store).put(bundle.hash, packBundle(bundle));
    return [this.#path];
  }

  async close(): Promise<void> {
    await this.#child?.close();
    await this.#scratch.close();
  }
}
