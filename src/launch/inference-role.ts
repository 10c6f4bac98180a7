import { join } from 'node:path';
import { SchedulerClient } from '../api/client.js';
import { HEARTBEAT_MS } from '../api/contract.js';
import { isWildcard } from '../core/address.js';
import { InputError, messageOf } from '../core/errors.js';
import type { Log } from '../core/log.js';
import { startInferenceServer } from '../inference/server.js';
import { PolicyFolders } from '../policy/folders.js';
import { aliveMarker } from './health.js';
import { inHome } from './home.js';
import type { Owner } from './owner.js';

export interface InferenceConfig {
  listen: { path: string } | { host: string; port: number };
  token: string;
  device: string;
  lanes?: number;
  /** The scheduler's own policy store, where that is on this machine. */
  store?: string;
  /** Where other policies are kept once fetched, for as long as they are loaded. */
  scratchDir: string;
  /** Absent for a local run, whose policies are all in `store`. */
  scheduler?: string;
  /** The `host` or `host:port` at which workers reach this server, if not the address that the scheduler sees. */
  advertise?: string;
}

/** Starts an inference server and, on a cluster, keeps it known to the scheduler. Resolves to its address. */
export async function startInferenceRole(config: InferenceConfig, owner: Owner, log: Log): Promise<string> {
  const { listen, token, device, lanes, scheduler } = config;
  const client = scheduler === undefined ? undefined : new SchedulerClient(scheduler, token);
  const folders = new PolicyFolders({
    store: config.store,
    fetch: client && ((hash) => client.openPolicy(hash)),
    fetchedDir: join(config.scratchDir, 'fetched'),
  });
  const locate = (hash: string): Promise<string> => folders.locate(hash);
  const release = (hash: string): void =>
    void folders.release(hash).catch((error: unknown) => log.warn({ hash }, messageOf(error)));
  const cacheDir = inHome('models');
  const { address } = owner.own(
    await startInferenceServer({ listen, token, device, lanes, cacheDir, locate, release, log }),
  );
  if (!client || !('host' in listen)) return address;

  const advertised = config.advertise === undefined ? undefined : URL.parse(`tcp://${config.advertise}`);
  if (advertised === null)
    throw new InputError(`--advertise is "${config.advertise}", but should be a host or host:port.`);
  const beat = {
    host: advertised?.hostname ?? (isWildcard(listen.host) ? undefined : listen.host),
    port: Number(advertised?.port || address.split(':').at(-1)),
  };
  const markAlive = aliveMarker('inference');
  let troubled = false;
  const announce = (): Promise<unknown> =>
    client.announceServer(beat).then(
      () => {
        troubled = false;
        markAlive();
      },
      (error: unknown) => {
        if (!troubled) log.warn({}, messageOf(error));
        troubled = true;
      },
    );
  const timer = setInterval(() => void announce(), HEARTBEAT_MS);
  owner.defer(() => {
    clearInterval(timer);
    return client.announceServer({ ...beat, leaving: true }).catch(() => undefined);
  });
  await announce();
  return address;
}
