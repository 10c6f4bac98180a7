import { join } from 'node:path';
import type { Log } from '../core/log.js';
import { newToken } from '../core/token.js';
import { packBundle, type Bundle } from '../policy/bundle.js';
import { PolicyStore } from '../policy/store.js';
import { createScratch } from '../processes/reaper.js';
import { InferenceChild } from './inference-child.js';
import type { Owner } from './owner.js';

const SILENT: Log = { info: () => undefined, warn: () => undefined, error: () => undefined };

export interface PrivateInference {
  token: string;
  /** Empty when there is no policy to serve. */
  servers: string[];
  /** A temporary folder, which the caller may use too. */
  scratchDir: string;
  /** Resolves when the policies can be loaded. */
  stored: Promise<unknown>;
}

/** An inference process for one command's own policies, on a socket that only this user can reach. */
export function startPrivateInference(
  owner: Owner,
  { bundles, device, log = SILENT }: { bundles: readonly Bundle[]; device: string; log?: Log },
  onBroken: (error: Error) => void,
): PrivateInference {
  const { dir: scratchDir } = owner.own(createScratch());
  const token = newToken();
  const [path, store] = [join(scratchDir, 'inference'), join(scratchDir, 'policies')];
  if (bundles.length > 0)
    owner.own(new InferenceChild({ listen: { path }, token, device, store, scratchDir }, log, onBroken));
  const stored = (async () => {
    for (const bundle of bundles) await new PolicyStore(store).put(bundle.hash, packBundle(bundle));
  })();
  return { token, servers: bundles.length > 0 ? [path] : [], scratchDir, stored };
}
