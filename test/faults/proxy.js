import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** Forwards TCP connections, and can cut one in the middle of a message. */
export class Proxy {
  #sockets = new Set();
  #cut;

  /** Both are `{ host, port }`. */
  static async start(from, to) {
    const proxy = new Proxy();
    proxy.server = createServer({ noDelay: true }, (client) => proxy.#join(client, connect({ ...to, noDelay: true })));
    await once(proxy.server.listen(from), 'listening');
    return proxy;
  }

  /**
   * Lets `skip` writes pass towards the `client` or the `server`, delivers `share` of the next, and closes its
   * connection. Resolves when it has.
   */
  cut({ towards, skip, share }) {
    return new Promise((resolve) => (this.#cut = { towards, skip, share, resolve }));
  }

  async stop() {
    for (const socket of this.#sockets) socket.destroy();
    await new Promise((resolve) => this.server.close(resolve));
  }

  #join(client, server) {
    for (const [source, sink, towards] of [
      [client, server, 'server'],
      [server, client, 'client'],
    ]) {
      this.#sockets.add(source);
      source.on('error', () => sink.destroy());
      source.on('close', () => (this.#sockets.delete(source), sink.destroySoon()));
      source.on('data', (bytes) => {
        const cut = this.#cut;
        if (cut?.towards !== towards || bytes.length < 2 || cut.skip-- > 0) return void sink.write(bytes);
        this.#cut = undefined;
        sink.write(bytes.subarray(0, 1 + Math.floor(cut.share * (bytes.length - 1))));
        source.destroy();
        cut.resolve();
      });
    }
  }
}
