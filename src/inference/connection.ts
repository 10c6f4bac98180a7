import type { Socket } from 'node:net';
import type { Log } from '../core/log.js';
import { ticksFor } from '../core/ticks.js';
import { tokenMatches } from '../core/token.js';
import { Channel } from '../wire/channel.js';
import { createMessage, isTensorSpec, WireError, type Message } from '../wire/message.js';
import { reopen } from '../wire/sockets.js';
import { giveBack } from '../wire/spares.js';
import { fieldsOf, ID, REQUEST, type Frame } from './frames.js';
import { clockMs } from './lane-calls.js';
import type { Outlet, Outlets } from './outlet.js';
import {
  HEARTBEAT_MS,
  MAX_FORM_BYTES,
  MAX_FORMS,
  MAX_REQUEST_BYTES,
  MAX_REQUEST_ROWS,
  PROTOCOL_VERSION,
  type ClientHeader,
  type ServerHeader,
} from './protocol.js';
import { Route } from './route.js';
import { OpenShelf } from './shelf.js';

const HELLO_BYTES = 4096;
const HELLO_TICKS = ticksFor(3_000);
const HEARTBEAT_TICKS = ticksFor(HEARTBEAT_MS) - 1;
/** What a waiting request costs beyond its bytes, so that tiny ones are bounded too. */
const OVERHEAD_BYTES = 4096;
/** Past either of these in unanswered requests, the server stops reading and the client's writes back up. */
const CONNECTION_BYTES = 2 ** 25;
const SERVER_BYTES = 2 ** 29;

/** What the connections of one server share. */
export interface Service {
  token: string;
  log: Log;
  outlets: Outlets;
  /** Of the requests that are unanswered, on all connections. */
  heldBytes: number;
  load(header: Extract<ClientHeader, { type: 'load' }>, asker: Asker): void;
  unload(hash: string, device: string): void;
  forward(request: Arrival): void;
}

/** A request for a forward pass, whose inputs have the length that its route and rows call for. */
export interface Arrival {
  id: number;
  route: Route;
  rows: number;
  frame: Frame;
  asker: Asker;
}

/** Whoever waits for the answer to one request. */
export interface Asker {
  /** True once the answer has nowhere to go. */
  gone(): boolean;
  /** True while the asker is not read from, which may last until `answer` is called. */
  heldUp(): boolean;
  /** To be called exactly once: with nothing if the asker has gone or a lane has answered. It takes over the memory. */
  answer(message?: Pick<Message, 'bytes'>): void;
}

/** The server's end of one client: its handshake, its heartbeat, and backpressure. */
export class Connection {
  readonly #channel: Channel<ClientHeader>;
  readonly #routes = new Map<number, Route>();
  #state: 'unknown' | 'welcomed' | 'refused' = 'unknown';
  #shelf: OpenShelf | undefined;
  #ticks = 0;
  #heldBytes = 0;
  #unread = false;
  #paused = false;

  /** The socket must have been accepted paused. */
  constructor(
    socket: Socket,
    private readonly service: Service,
    onClose: () => void,
  ) {
    const open = reopen(socket, (options) => service.outlets.open(options, (bytes) => this.#write({ bytes })));
    this.#channel = new Channel(open, {
      onMessage: (message) => this.#receive(message),
      onFrame: (frame) => this.#receiveRequest(frame),
      onDrain: () => {
        this.#unread = false;
        this.#regulate();
      },
      onClose: (reason) => {
        if (reason instanceof WireError) service.log.warn({ reason: reason.message }, 'Dropped an inference client');
        this.#closeShelfWhenDone();
        onClose();
      },
    });
    this.#channel.limit(HELLO_BYTES);
  }

  tick(): void {
    this.#ticks++;
    if (this.#state !== 'welcomed') {
      if (this.#ticks >= HELLO_TICKS) this.close();
    } else if (this.#ticks % HEARTBEAT_TICKS === 0 && !this.#unread) {
      this.#say({ type: 'alive' });
    }
  }

  close(): void {
    this.#channel.close();
  }

  #receive(message: Message<ClientHeader>): void {
    const { header } = message;
    if (this.#state === 'refused') return;
    if (this.#state === 'unknown') return this.#greet(header);
    if (header.type === 'shelf' && !this.#shelf) {
      this.#shelf = OpenShelf.open(header.name);
      return this.#say({ type: 'shelf', id: header.id, opened: this.#shelf !== undefined });
    }
    if (header.type === 'hello' || header.type === 'shelf' || !isWellFormed(message)) {
      throw new WireError(`Expected a load, an unload or a form, but got a malformed "${header.type.slice(0, 40)}".`);
    }
    if (header.type === 'form') this.#routes.set(header.place, new Route(header));
    else if (header.type === 'unload') this.service.unload(header.hash, header.device);
    else this.service.load(header, this.#hold(message.bytes.length));
  }

  /** Only a client that was welcomed can have a route. */
  #receiveRequest(frame: Frame): void {
    if (this.#state === 'refused') return;
    const fields = fieldsOf(frame);
    const route = frame.length >= REQUEST.end && this.#routes.get(fields.getUint32(REQUEST.form, true));
    if (!route) throw new WireError('A request must name a form that was sent before it.');
    const rows = fields.getUint32(REQUEST.rows, true);
    const length = route.layout.endOf(rows);
    const shelved = fields.getUint32(REQUEST.shelf, true) !== 0;
    if (rows < 1 || rows > MAX_REQUEST_ROWS || frame.length !== (shelved ? REQUEST.end : length)) {
      throw new WireError(`A request of ${rows} rows in ${frame.length} bytes does not fit its form.`);
    }
    if (shelved) {
      const end = fields.getUint32(REQUEST.start, true) + length - REQUEST.end;
      if (!this.#shelf?.reaches(end)) throw new WireError("A request's inputs are not on its client's shelf.");
      fields.setUint32(REQUEST.shelf, this.#shelf.fd, true);
    }
    const { fd, ticket } = this.#channel.stream as Outlet;
    fields.setInt32(REQUEST.fd, fd, true);
    fields.setInt32(REQUEST.ticket, ticket, true);
    fields.setFloat64(REQUEST.arrivedMs, clockMs(), true);
    this.service.forward({ id: fields.getFloat64(ID, true), route, rows, frame, asker: this.#hold(length) });
  }

  #greet(header: ClientHeader): void {
    if (header.type !== 'hello') throw new WireError('The first message must be a hello.');
    if (header.version !== PROTOCOL_VERSION) {
      const versions = `It speaks wire version ${PROTOCOL_VERSION} and the client ${JSON.stringify(header.version)}.`;
      return this.#refuse(`${versions} Install the same Stepwell release on both.`);
    }
    if (!tokenMatches(header.token, this.service.token)) {
      return this.#refuse('The token is wrong. Set STEPWELL_TOKEN to the same value for every role.');
    }
    this.#state = 'welcomed';
    this.#channel.limit(REQUEST.end + MAX_REQUEST_BYTES);
    this.#say({ type: 'welcome' });
  }

  #refuse(message: string): void {
    this.#state = 'refused';
    this.service.log.warn({ reason: message }, 'Refused an inference client');
    this.#say({ type: 'refused', message });
    this.#channel.end();
  }

  #hold(length: number): Asker {
    const bytes = length + OVERHEAD_BYTES;
    this.#count(bytes);
    return {
      gone: () => this.#channel.closed,
      heldUp: () => this.#paused,
      answer: (message) => {
        if (message) this.#write(message);
        this.#count(-bytes);
      },
    };
  }

  #count(bytes: number): void {
    this.#heldBytes += bytes;
    this.service.heldBytes += bytes;
    this.#regulate();
    this.#closeShelfWhenDone();
  }

  /** A lane may read it until the last request has been answered. */
  #closeShelfWhenDone(): void {
    if (!this.#channel.closed || this.#heldBytes > 0) return;
    this.#shelf?.close();
    this.#shelf = undefined;
  }

  #say(header: ServerHeader): void {
    this.#write(createMessage(header));
  }

  #write(message: Pick<Message, 'bytes'>): void {
    if (!this.#channel.send(message, () => giveBack(message.bytes.buffer))) this.#unread = true;
    this.#regulate();
  }

  /** A client with nothing unanswered may always send, so that one that floods the server cannot lock out another. */
  #regulate(): void {
    const allowed = this.service.heldBytes > SERVER_BYTES ? 0 : CONNECTION_BYTES;
    const pause = this.#unread || this.#heldBytes > allowed;
    if (pause === this.#paused) return;
    this.#paused = pause;
    if (pause) this.#channel.pause();
    else this.#channel.resume();
  }
}

function isWellFormed({ header, bytes }: Message<ClientHeader>): boolean {
  if (!('hash' in header) || typeof header.hash !== 'string' || typeof header.device !== 'string') return false;
  if (header.type !== 'form') return typeof header.id === 'number' && ['load', 'unload'].includes(header.type);
  const { place, inputs, outputs } = header;
  return (
    bytes.length <= MAX_FORM_BYTES &&
    Number.isInteger(place) &&
    place >= 0 &&
    place < MAX_FORMS &&
    Array.isArray(inputs) &&
    inputs.every(isTensorSpec) &&
    Array.isArray(outputs) &&
    outputs.every((name) => typeof name === 'string')
  );
}
