import type { Duplex } from 'node:stream';
import { WireError, type Header, type Message } from './message.js';
import { MessageReader } from './reader.js';
import type { OpenSocket } from './sockets.js';

/** Both ends of a learner's connection name it first. It changes whenever an old peer could misread a new one. */
export const WIRE_VERSION = 1;

/** With this much of a message still to come, a socket reads straight into it. */
const CHUNK_BYTES = 2 ** 16;
/** For all other reads of a thread's sockets. Each chunk is copied out before the next is read. */
let sharedChunk: Uint8Array | undefined;

export interface ChannelEvents<H extends Header> {
  /** An error thrown here closes the channel, and is the reason given. */
  onMessage(message: Message<H>): void;
  /** The same for a frame, where the protocol has any. Its buffer is a spare, for the receiver to give back. */
  onFrame?(frame: Uint8Array<ArrayBuffer>): void;
  /** Called once, and no message follows it. There is no reason when either end closed between two messages. */
  onClose(reason: Error | undefined): void;
  /** What was sent has been written, after a `send` that returned false. */
  onDrain?(): void;
}

/** Messages over a byte stream, which it owns. `H` is the headers that it receives. */
export class Channel<H extends Header = Header> {
  readonly #reader: MessageReader<H>;
  readonly stream: Duplex;
  #closed = false;

  constructor(
    source: Duplex | OpenSocket,
    private readonly events: ChannelEvents<H>,
  ) {
    this.#reader = new MessageReader(
      (message) => this.#closed || events.onMessage(message),
      events.onFrame && ((frame) => this.#closed || events.onFrame!(frame)),
    );
    this.stream =
      typeof source === 'function'
        ? this.#open(source)
        : source.on('data', (chunk: Buffer) => this.#read(chunk, chunk.length));
    const ended = (): void =>
      this.close(this.#reader.midMessage ? new WireError('The connection ended in mid-message.') : undefined);
    this.stream
      .on('drain', () => events.onDrain?.())
      .on('error', (error) => this.close(error))
      .on('end', ended)
      .on('close', ended);
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** Sets the longest message that is accepted from now on. */
  limit(maxBytes: number): void {
    this.#reader.maxBytes = maxBytes;
  }

  /**
   * The bytes are not copied, so leave them alone until `onWritten`, or the peer's answer. Returns false when the peer
   * is not keeping up: the message is still sent, and `onDrain` follows. A closed channel drops it.
   */
  send({ bytes }: Pick<Message, 'bytes'>, onWritten?: () => void): boolean {
    return !this.#closed && this.stream.write(bytes, onWritten);
  }

  /** Stops reading, so that the peer's writes back up. Messages in the chunk already read are still delivered. */
  pause(): void {
    this.stream.pause();
  }

  resume(): void {
    this.stream.resume();
  }

  /** Closes once all that was sent has been written. */
  end(): void {
    if (!this.#closed) this.stream.end(() => this.close());
  }

  /** Closes now, dropping what has not been written. Safe to call twice. */
  close(reason?: Error): void {
    if (this.#closed) return;
    this.#closed = true;
    this.stream.destroy();
    this.events.onClose(reason);
  }

  #open(open: OpenSocket): Duplex {
    const chunk = (sharedChunk ??= new Uint8Array(CHUNK_BYTES));
    return open({
      buffer: () => this.#reader.missing(CHUNK_BYTES) ?? chunk,
      callback: (length, filled) => (this.#read(filled === chunk ? chunk : undefined, length), true),
    });
  }

  /** Without a chunk, the bytes are already in their message. */
  #read(chunk: Uint8Array | undefined, length: number): void {
    try {
      if (chunk) this.#reader.push(chunk, length);
      else this.#reader.advance(length);
    } catch (error) {
      this.close(error as Error);
    }
  }
}
