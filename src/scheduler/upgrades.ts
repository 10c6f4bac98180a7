/** Turns the HTTP connections of learners and leases into channels for binary messages. */
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { API_VERSION, TOKEN_REFUSAL, VERSION_HEADER } from '../api/contract.js';
import { UPGRADE_PROTOCOL } from '../api/stream-protocol.js';
import { KEEPALIVE_MS } from '../api/upgrade.js';
import { tokenMatches } from '../core/token.js';
import { Learner } from './learner.js';
import type { App, RouteContext } from './route-context.js';

export function acceptUpgrades(app: App, context: RouteContext): void {
  app.server.on('upgrade', ({ url = '', headers }: IncomingMessage, socket: Socket, head: Buffer) => {
    socket.on('error', () => undefined);
    const answer = (status: string, fields: string, body = ''): boolean =>
      socket.write(`HTTP/1.1 ${status}\r\n${VERSION_HEADER}: ${API_VERSION}\r\n${fields}\r\n\r\n${body}`);
    const refuse = (status: string, message: string): void => {
      const body = JSON.stringify({ error: { kind: 'input', message } });
      answer(status, `connection: close\r\ncontent-length: ${Buffer.byteLength(body)}`, body);
      socket.destroySoon();
    };
    const [matched, taskId] = new RegExp(`^/v${API_VERSION}/(?:streams|tasks/([\\w-]+)/lease)$`).exec(url) ?? [];
    if (!tokenMatches(headers.authorization, `Bearer ${context.token}`))
      return refuse('401 Unauthorized', TOKEN_REFUSAL);
    if (!matched || headers.upgrade !== UPGRADE_PROTOCOL) {
      return refuse(
        '404 Not Found',
        `Only streams are upgraded to. This scheduler speaks version ${API_VERSION} of the API.`,
      );
    }
    answer('101 Switching Protocols', `connection: upgrade\r\nupgrade: ${UPGRADE_PROTOCOL}`);
    socket.setTimeout(0).setNoDelay(true).setKeepAlive(true, KEEPALIVE_MS);
    if (head.length > 0) socket.unshift(head);
    if (taskId) context.scheduler.attachLease(taskId, socket);
    else new Learner(socket, context);
    const close = (): void => void socket.destroySoon();
    app.server.once('stopping', close);
    socket.once('close', () => app.server.off('stopping', close));
  });
  app.server.setMaxListeners(0);
  app.addHook('preClose', (done) => {
    app.server.emit('stopping');
    done();
  });
}
