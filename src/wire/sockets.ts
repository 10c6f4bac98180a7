/**
 * Sockets that read into memory of a channel's choosing. An ordinary one makes a buffer for each read, of at most 64 kB,
 * and passes it through a stream.
 */
import { Socket, type OnReadOpts, type SocketConstructorOpts } from 'node:net';

/** Makes a socket with Node's `onread` option. */
export type OpenSocket = (onread: OnReadOpts) => Socket;

/**
 * For a socket from a server with `pauseOnConnect`, which it replaces. A server has no `onread` option, so the
 * connection's handle moves to a socket that has.
 */
export function reopen(accepted: Socket, create = (options: SocketConstructorOpts) => new Socket(options)): OpenSocket {
  return (onread) => {
    const holder = accepted as Socket & { _handle: unknown };
    const handle = holder._handle;
    holder._handle = null;
    accepted.destroy();
    return create({ handle, onread } as SocketConstructorOpts);
  };
}
