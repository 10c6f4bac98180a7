import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { json } from 'node:stream/consumers';
import { errorFromData, InputError, messageOf, StepwellError, type ErrorData } from '../core/errors.js';
import { API_VERSION } from './contract.js';
import { UPGRADE_PROTOCOL } from './stream-protocol.js';

/** A peer that has vanished without closing its connection is found out this long after its last byte, plus retries. */
export const KEEPALIVE_MS = 5000;

/** A connection to the scheduler for binary messages. It shares the HTTP port, its token and any TLS before it. */
export async function openUpgraded(scheduler: string, token: string, path: string): Promise<Socket> {
  const { request } = scheduler.startsWith('https:') ? await import('node:https') : await import('node:http');
  const headers = { authorization: `Bearer ${token}`, connection: 'upgrade', upgrade: UPGRADE_PROTOCOL };
  return new Promise((resolve, reject) => {
    request(`${scheduler.replace(/\/+$/, '')}/v${API_VERSION}/${path}`, { headers, agent: false })
      .on('upgrade', (_response, socket: Socket, head: Buffer) => {
        if (head.length > 0) socket.unshift(head);
        resolve(socket.setNoDelay(true).setKeepAlive(true, KEEPALIVE_MS));
      })
      .on('response', (response: IncomingMessage) => {
        const other = new InputError(`${scheduler} answered HTTP ${response.statusCode} to a request for a stream.`);
        json(response)
          .then((body) => errorFromData((body as { error: ErrorData }).error))
          .then(reject, () => reject(other));
      })
      .on('error', (error) =>
        reject(new StepwellError(`No answer from the scheduler at ${scheduler} (${messageOf(error)}).`)),
      )
      .end();
  });
}

/** A thread's connection for a lease. A scheduler that cannot be reached will give the lease to someone else. */
export function openLease(scheduler: string, token: string, taskId: string): Promise<Socket | undefined> {
  return openUpgraded(scheduler, token, `tasks/${taskId}/lease`).catch(() => undefined);
}
