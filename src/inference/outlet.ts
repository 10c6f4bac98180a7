/**
 * The sending side of a client's socket, which the main thread shares with the lanes. A lane that writes its own replies
 * saves waking the main thread. One shared word for each descriptor says whose turn it is:
 *
 *   MAIN ◀──▶ the outlet's ticket: free ◀──▶ LANE ──▶ CUT ──the rest reaches the main thread──▶ MAIN
 *
 * A socket is never closed in a lane's turn, and the next socket with its descriptor has another ticket. So a reply can
 * reach no other client, and no two messages can interleave.
 */
import { writevSync } from 'node:fs';
import { Socket, type SocketConstructorOpts } from 'node:net';
import { giveBack } from '../wire/spares.js';
import { fieldsOf, REQUEST, type Frame } from './frames.js';

const MAIN = 0;
const LANE = -1;
/** A lane's write took only a part, and nothing else may be sent before the rest. */
const CUT = -2;
/** A socket with a higher descriptor, or with none as on Windows, is written by the main thread alone. */
const DESCRIPTORS = 2 ** 16;

/** Where the answer to a request goes. Tickets come round again only after 2³¹ connections. */
export interface Destination {
  fd: number;
  ticket: number;
}

export function destinationOf(request: Frame): Destination {
  const fields = fieldsOf(request);
  return { fd: fields.getInt32(REQUEST.fd, true), ticket: fields.getInt32(REQUEST.ticket, true) };
}

/** What a lane could not write, for the main thread to send. With `cut`, its start has been sent. */
export interface Unsent {
  ticket: number;
  frames: Frame[];
  cut: boolean;
}

type Done = (error?: Error | null) => void;

/** A socket that waits for its turn to write and to close. */
export class Outlet extends Socket implements Destination {
  readonly fd: number;
  #afterRest: (() => void) | undefined;

  constructor(
    options: SocketConstructorOpts,
    private readonly turns: Int32Array,
    readonly ticket: number,
  ) {
    super(options);
    this.fd = (options as { handle: { fd: number } }).handle.fd;
    this.#free();
  }

  /** Ends a write that was cut, ahead of all that waits in the stream. */
  sendRest(bytes: Frame): void {
    if (this.destroyed) return;
    super._write(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), 'buffer' as BufferEncoding, (error) => {
      if (error) return void this.destroy(error);
      giveBack(bytes.buffer);
      const next = this.#afterRest;
      this.#afterRest = undefined;
      this.#free();
      next?.();
    });
  }

  override _write(chunk: Buffer, encoding: BufferEncoding, done: Done): void {
    this.#inTurn(done, (written) => super._write(chunk, encoding, written));
  }

  override _writev(chunks: { chunk: Buffer; encoding: BufferEncoding }[], done: Done): void {
    this.#inTurn(done, (written) => super._writev!(chunks, written));
  }

  override _destroy(error: Error | null, done: Done): void {
    if (this.#take() === LANE) setTimeout(() => this._destroy(error, done));
    else super._destroy(error, done);
  }

  #inTurn(done: Done, write: (written: Done) => void): void {
    if (this.destroyed) return done();
    const turn = this.#take();
    if (turn === LANE) setTimeout(() => this.#inTurn(done, write));
    else if (turn === CUT) this.#afterRest = () => this.#inTurn(done, write);
    else write((error) => (this.#free(), done(error)));
  }

  /** Gives whose turn it was, and takes it if it was nobody's. */
  #take(): number {
    return this.fd in this.turns ? Atomics.compareExchange(this.turns, this.fd, this.ticket, MAIN) : MAIN;
  }

  #free(): void {
    if (!this.destroyed && this.fd in this.turns) Atomics.store(this.turns, this.fd, this.ticket);
  }
}

/** The outlets of one server. */
export class Outlets {
  readonly turns = new Int32Array(new SharedArrayBuffer(4 * DESCRIPTORS));
  readonly #open = new Map<number, { outlet: Outlet; send: (frame: Frame) => void }>();
  #lastTicket = 0;

  /** `send` is given the whole frames that a lane could not write. */
  open(options: SocketConstructorOpts, send: (frame: Frame) => void): Outlet {
    const ticket = (this.#lastTicket = (this.#lastTicket % (2 ** 31 - 1)) + 1);
    const outlet = new Outlet(options, this.turns, ticket).once('close', () => this.#open.delete(ticket));
    this.#open.set(ticket, { outlet, send });
    return outlet;
  }

  deliver({ ticket, frames, cut }: Unsent): void {
    const open = this.#open.get(ticket);
    if (cut) open?.outlet.sendRest(frames.shift()!);
    for (const frame of frames) open?.send(frame);
  }
}

/** On a lane: writes the frames at once, if it is nobody's turn and as far as the socket has room. Never blocks. */
export function writeTo({ fd, ticket }: Destination, frames: Frame[], turns: Int32Array): Unsent | undefined {
  if (!(fd in turns) || Atomics.compareExchange(turns, fd, ticket, LANE) !== ticket)
    return { ticket, frames, cut: false };
  let written = 0;
  try {
    written = writevSync(fd, frames);
  } catch {
    // The socket is full or broken. The main thread waits for room, or meets the same error.
  }
  let whole = 0;
  while (whole < frames.length && written >= frames[whole]!.length) written -= frames[whole++]!.length;
  Atomics.store(turns, fd, written > 0 ? CUT : ticket);
  if (whole === frames.length) return undefined;
  return { ticket, frames: [frames[whole]!.subarray(written), ...frames.slice(whole + 1)], cut: written > 0 };
}
