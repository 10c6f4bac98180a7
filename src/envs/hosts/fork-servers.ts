/**
 * A worker's fork servers, one for each Python environment. A thread asks for a host at a socket of this process, which
 * stays the same while the server behind it is replaced, and then talks to that host directly.
 */
import { randomUUID } from 'node:crypto';
import { realpathSync } from 'node:fs';
import { createServer, type Server, type Socket } from 'node:net';
import { join } from 'node:path';
import { commandFor, type EnvPlace, type HostCommand } from './command.js';
import { hear, type FromThread } from './fork-messages.js';
import { ForkServer, type Order } from './fork-server.js';

export interface ForkLimits {
  /** How many environments keep a server while they have no host, and for how long. */
  idleServers: number;
  idleMs: number;
}

export class ForkServers {
  /** The one that was prepared last comes last. */
  readonly #desks = new Map<string, Desk>();
  readonly #servers = new Set<ForkServer>();
  #closed = false;

  /** `onOutput` gets what is printed during an import. A host's own output goes through its thread. */
  constructor(
    private readonly scratchDir: string,
    private readonly onOutput?: (text: string) => void,
    private readonly limits: ForkLimits = { idleServers: 4, idleMs: 300_000 },
  ) {}

  /**
   * Has the environment's code imported, unless it is already, and gives the address for `EnvRequest.forkServer`.
   * Undefined where hosts are not forked. Whatever is wrong with the request is left for `openEnv` to report.
   */
  prepare(request: EnvPlace): string | undefined {
    const forks = process.platform === 'linux' && process.env.STEPWELL_FORK !== '0';
    if (this.#closed || !forks || !/^(gym|py):/.test(request.env)) return undefined;
    try {
      const command = commandFor(request);
      const root = realpathSync(request.root);
      const key = JSON.stringify([command, root]);
      const desk = this.#desks.get(key) ?? this.#open(key, command, root);
      this.#desks.delete(key);
      this.#desks.set(key, desk);
      desk.prepare();
      this.#trim();
      return desk.address;
    } catch {
      return undefined;
    }
  }

  /** Ends the servers. Each host ends with the thread that uses it. Safe to call twice. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const key of this.#desks.keys()) this.#drop(key);
    await Promise.all([...this.#servers].map((server) => server.kill()));
  }

  #open(key: string, command: HostCommand, root: string): Desk {
    return new Desk(join(this.scratchDir, `py${randomUUID().slice(0, 8)}`), command, this.limits.idleMs, {
      start: (reorder) => {
        const server = new ForkServer(command, root, this.onOutput, reorder);
        this.#servers.add(server);
        void server.ended.then(() => this.#servers.delete(server));
        return server;
      },
      onIdle: () => this.#trim(),
      onExpired: () => this.#drop(key),
    });
  }

  #trim(): void {
    const idle = [...this.#desks].filter(([, desk]) => desk.idle);
    for (const [key] of idle.slice(0, Math.max(0, idle.length - this.limits.idleServers))) this.#drop(key);
  }

  #drop(key: string): void {
    this.#desks.get(key)?.close();
    this.#desks.delete(key);
  }
}

interface DeskOwner {
  start(reorder: (order: Order) => void): ForkServer;
  onIdle(): void;
  onExpired(): void;
}

/** Takes the orders for one environment's hosts. A thread stays connected for as long as its host lives. */
class Desk {
  readonly #listener: Server;
  readonly #threads = new Set<Socket>();
  readonly #expiry: NodeJS.Timeout;
  #server: ForkServer | undefined;
  #closed = false;

  constructor(
    readonly address: string,
    private readonly command: HostCommand,
    idleMs: number,
    private readonly owner: DeskOwner,
  ) {
    // With nothing listening, threads start their hosts afresh.
    this.#listener = createServer((thread) => this.#admit(thread)).on('error', () => this.close());
    this.#listener.listen({ path: address, exclusive: true }).unref();
    this.#expiry = setTimeout(() => this.idle && owner.onExpired(), idleMs).unref();
  }

  get idle(): boolean {
    return this.#threads.size === 0;
  }

  prepare(): void {
    this.#expiry.refresh();
    // An import that failed is tried again when a host is wanted, and not for every task.
    if (this.#server?.imported !== false) this.#serving();
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#expiry);
    this.#listener.close();
    void this.#server?.kill();
  }

  /** Undefined when hosts must be started afresh. */
  #serving(): ForkServer | undefined {
    if (this.#closed || this.#server?.unsafe) return undefined;
    if (this.#server?.retired === false) return this.#server;
    return (this.#server = this.owner.start((order) => {
      // Code that changes whenever it is imported would otherwise be imported for ever.
      if (order.repeated) order.thread.destroy();
      else this.#place(Object.assign(order, { repeated: true }));
    }));
  }

  #place(order: Order): void {
    const server = this.#serving();
    if (server) server.take(order);
    else order.thread.destroy();
  }

  #admit(thread: Socket): void {
    let order: Order | undefined;
    this.#threads.add(thread);
    hear<FromThread>(thread, (request) => {
      if (request.type === 'overdue') {
        order!.overdue = true;
        this.#server?.interrupt();
      } else if (request.args.join('\0') === this.command.args.join('\0')) this.#place((order = { thread, request }));
      else thread.destroy();
    });
    thread.once('close', () => {
      this.#threads.delete(thread);
      if (!this.idle || this.#closed) return;
      this.#expiry.refresh();
      this.owner.onIdle();
    });
  }
}
