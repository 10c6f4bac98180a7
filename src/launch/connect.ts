import { SchedulerClient, UnreachableError } from '../api/client.js';
import type { Cluster } from '../api/schemas.js';
import { InputError } from '../core/errors.js';
import { clientToken } from './token.js';

export interface ConnectOptions {
  /** The scheduler's URL. */
  scheduler: string;
  /** By default STEPWELL_TOKEN or, for a scheduler on this machine, the one that it generated. */
  token?: string;
}

export interface Connection {
  client: SchedulerClient;
  token: string;
  cluster: Cluster;
}

/** The scheduler did not answer a first contact, so its address is likely wrong. */
export class NoSchedulerError extends InputError {}

/** @throws InputError when the scheduler cannot be reached, or refuses the token. */
export async function connect({ scheduler, token = clientToken(scheduler) }: ConnectOptions): Promise<Connection> {
  const client = new SchedulerClient(scheduler, token);
  try {
    return { client, token, cluster: await client.cluster() };
  } catch (error) {
    throw error instanceof UnreachableError ? new NoSchedulerError(error.message) : error;
  }
}
