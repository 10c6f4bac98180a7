import { errorFromData } from '../core/errors.js';
import type { Inference, Reply, Request, ServedPolicy } from '../core/inference.js';
import type { TensorSpec } from '../core/tensors.js';
import { TICK_MS, ticksFor } from '../core/ticks.js';
import type { PolicyDescription } from '../policy/model.js';
import { ModelError, NoServerError } from './errors.js';
import { Forward } from './forward.js';
import { Link, type LinkOptions, type Offer } from './link.js';

export { ModelError, NoServerError };

/** A request that takes down every server it reaches must not go round for ever. */
const MAX_LOSSES = 8;
const LOAD_MS = 900_000;
/** How often a server that refused a policy, while others serve it, is asked again. */
const ASK_AGAIN_TICKS = ticksFor(10_000);

type Served = ServedPolicy<PolicyDescription>;
type Server = Link<PolicyDescription>;

export interface InferenceClientOptions {
  token: string;
  /** Socket paths or `host:port`. May be empty until `setServers`. */
  servers: readonly string[];
  /** How long a call waits while no server is reachable. 30 s by default. */
  waitMs?: number;
  /** A server that sends nothing for this long, not even its heartbeat, is taken for lost. 5 s by default. */
  silenceMs?: number;
}

/** A call for which no server is ready yet. */
interface Waiter {
  hash: string;
  device: string;
  like?: string | undefined;
  ticks: number;
  loadingTicks: number;
  resolve(server: Server, policy: Served): void;
  reject(error: Error): void;
}

const isServed = (offer: Offer<PolicyDescription>): offer is Served => typeof offer === 'object' && 'hash' in offer;

/** One thread's way to all the inference servers. It spreads requests over them, and covers for one that is lost. */
export class InferenceClient implements Inference<PolicyDescription> {
  readonly #waitMs: number;
  readonly #linkOptions: LinkOptions;
  readonly #waiters = new Set<Waiter>();
  #servers: Server[] = [];
  #timer: NodeJS.Timeout | undefined;
  #ticks = 0;
  #lastId = 0;
  #turn = 0;
  #closed = false;

  constructor({ token, servers, waitMs = 30_000, silenceMs = 5_000 }: InferenceClientOptions) {
    this.#waitMs = waitMs;
    this.#linkOptions = { token, silenceMs, nextId: () => ++this.#lastId, onChange: () => this.#settle() };
    this.setServers(servers);
  }

  /** What a server that is no longer listed still owed is sent to the others. */
  setServers(addresses: readonly string[]): void {
    const before = this.#servers;
    this.#servers = [...new Set(this.#closed ? [] : addresses)].map(
      (address) => before.find((server) => server.address === address) ?? new Link(address, this.#linkOptions),
    );
    for (const server of before) if (!this.#servers.includes(server)) server.close();
    this.#settle();
  }

  /**
   * `like` names a policy with the same graph and other weights. Where that one is loaded, its checks are not repeated.
   *
   * @throws NoServerError when no server can be reached in time.
   */
  load(hash: string, device: string, like?: string): Promise<Served> {
    for (const server of this.#servers) server.forget(hash, device);
    return new Promise((resolve, reject) =>
      this.#wait({ hash, device, like, ticks: 0, loadingTicks: 0, resolve: (_, policy) => resolve(policy), reject }),
    );
  }

  /** Has every server release the policy once nothing waits for it. A later request, from any client, loads it anew. */
  unload(hash: string, device: string): void {
    for (const server of this.#servers) server.unload(hash, device);
  }

  /** Its `send` rejects with a ModelError when the model fails on its rows, and with a NoServerError when none answers. */
  request(policy: Served, rows: number, inputs: readonly TensorSpec[], outputs: readonly string[]): Request {
    const forward = new Forward(++this.#lastId, policy, rows, inputs, outputs);
    return {
      inputs: forward.inputs,
      send: () => new Promise((resolve, reject) => this.#send(forward, 0, resolve, reject)),
    };
  }

  /** Fails all that is still awaited. Safe to call twice. */
  close(): void {
    this.#closed = true;
    this.setServers([]);
    clearInterval(this.#timer);
  }

  #send(forward: Forward, losses: number, resolve: (reply: Reply) => void, reject: (error: Error) => void): void {
    const { hash, device } = forward.form;
    const ask = (server: Server): void => {
      server.forward(forward, resolve, (header) => {
        if (header?.type === 'failed') {
          reject(new ModelError(header.message, header.rows, header.setback));
        } else if (header?.type === 'error') {
          reject(errorFromData(header.error));
        } else if (header) {
          server.forget(hash, device);
          this.#send(forward, losses, resolve, reject);
        } else if (losses + 1 < MAX_LOSSES) {
          this.#send(forward, losses + 1, resolve, reject);
        } else {
          const cause = `${server.address}: ${server.trouble}`;
          reject(new NoServerError(`An inference server was lost ${MAX_LOSSES} times on one request (${cause}).`));
        }
      });
    };
    const server = this.#leastBusy(hash, device);
    if (!server) return this.#wait({ hash, device, ticks: 0, loadingTicks: 0, resolve: ask, reject });
    this.#keepTicking();
    ask(server);
  }

  /** Among equals it takes turns, so that clients with one request at a time spread out too. */
  #leastBusy(hash: string, device: string): Server | undefined {
    const servers = this.#servers;
    let best: Server | undefined;
    this.#turn = (this.#turn + 1) % 2 ** 30;
    for (let i = 0; i < servers.length; i++) {
      const server = servers[(this.#turn + i) % servers.length]!;
      if (isServed(server.offer(hash, device)) && (!best || server.rows < best.rows)) best = server;
    }
    return best;
  }

  #wait(waiter: Waiter): void {
    this.#waiters.add(waiter);
    this.#keepTicking();
    this.#try(waiter);
  }

  #settle(): void {
    for (const waiter of this.#waiters) this.#try(waiter);
  }

  #try(waiter: Waiter): void {
    if (this.#closed) return this.#fail(waiter, new NoServerError('The inference client was closed.'));
    const offers = this.#servers.map((server) => server.offer(waiter.hash, waiter.device, waiter.like));
    if (offers.length > 0 && offers.every((offer) => offer instanceof Error)) return this.#fail(waiter, offers[0]!);
    // A server picks a GPU only where that beats its CPU, so for `auto` a GPU's answer is worth waiting for.
    let index = offers.findIndex((offer) => isServed(offer) && offer.device !== 'cpu');
    const undecided = waiter.device === 'auto' && offers.some((offer) => offer === 'loading' || offer === 'connecting');
    if (index < 0 && !undecided) index = offers.findIndex(isServed);
    if (index < 0) return;
    this.#waiters.delete(waiter);
    waiter.resolve(this.#servers[index]!, offers[index] as Served);
  }

  #fail(waiter: Waiter, error: Error): void {
    this.#waiters.delete(waiter);
    waiter.reject(error);
    queueMicrotask(() => this.#servers.forEach((server) => server.forgetRefusals()));
  }

  #keepTicking(): void {
    if (!this.#closed) this.#timer ??= setInterval(() => this.#tick(), TICK_MS);
  }

  #tick(): void {
    for (const server of this.#servers) server.tick();
    for (const waiter of this.#waiters) {
      const offers = this.#servers.map((server) => server.offer(waiter.hash, waiter.device, waiter.like));
      // A slow load is no outage, so it has a longer limit of its own.
      const loading = offers.includes('loading');
      const limitMs = loading ? LOAD_MS : this.#waitMs;
      if ((loading ? ++waiter.loadingTicks : ++waiter.ticks) < ticksFor(limitMs)) continue;
      const causes = this.#servers.map(({ address, trouble }, index) => {
        const offer = offers[index];
        if (offer === 'loading') return `${address}: still fetching or loading it`;
        return `${address}: ${offer instanceof Error ? offer.message : trouble || 'no answer'}`;
      });
      const cause = causes.join('; ') || 'none is registered';
      const message = `No inference server could serve this policy for ${limitMs / 1000} s (${cause}).`;
      this.#fail(waiter, new NoServerError(`${message} Check that one is running and can be reached.`));
    }
    if (this.#waiters.size > 0) return;
    if (++this.#ticks % ASK_AGAIN_TICKS === 0) for (const server of this.#servers) server.forgetRefusals();
    if (this.#servers.some((server) => server.busy)) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
