import { connect, type NetConnectOpts, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { WireError, type Header, type Message } from './message.js';
import { MessageReader } from './reader.js';

/** Both ends name it in their first message. It changes whenever an old peer could misread a new one. */
export const WIRE_VERSION = 1;

const READ_BYTES = 2 ** 18;

/** A socket for a channel alone: all its chunks are views of one buffer, which spares making one for each 64 kB. */
export function connectForChannel(options: NetConnectOpts): Socket {
  const buffer = Buffer.allocUnsafeSlow(READ_BYTES);
  const callback = (length: number): boolean => (socket.emit('data', buffer.subarray(0, length)), true);
  const socket: Socket = connect({ ...options, onread: { buffer, callback } });
  return socket;
}

export interface ChannelEvents<H extends Header> {
  /** An error thrown here closes the channel, and is the reason given. */
  onMessage(message: Message<H>): void;
  /** Called once, and no message follows it. There is no reason when either end closed between two messages. */
  onClose(reason: Error | undefined): void;
  /** What was sent has been written, after a `send` that returned false. */
  onDrain?(): void;
}

/** Messages over a byte stream, which it owns. `H` is the headers that it receives. */
export class Channel<H extends Header = Header> {
  readonly #reader: MessageReader<H>;
  #closed = false;

  constructor(
    private readonly stream: Duplex,
    private readonly events: ChannelEvents<H>,
  ) {
    this.#reader = new MessageReader((message) => {
      if (!this.#closed) events.onMessage(message);
    });
    const ended = (): void =>
      this.close(this.#reader.midMessage ? new WireError('The connection ended in mid-message.') : undefined);
    stream
      .on('data', (chunk: Buffer) => this.#read(chunk))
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

  #read(chunk: Buffer): void {
    try {
      this.#reader.push(chunk);
    } catch (error) {
      this.close(error as Error);
    }
  }
}
