import { MAX_MESSAGE_BYTES, parseMessage, PREFIX_BYTES, WireError, type Header, type Message } from './message.js';
import { takeSpare } from './spares.js';

/** Cuts a byte stream into messages. Each byte is copied once, into the aligned buffer that its message keeps. */
export class MessageReader<H extends Header> {
  /** Longer messages are refused before any memory is set aside for them. */
  maxBytes = MAX_MESSAGE_BYTES;
  readonly #prefix = Buffer.alloc(PREFIX_BYTES);
  #target: Buffer<ArrayBuffer> = this.#prefix;
  #filled = 0;

  constructor(private readonly deliver: (message: Message<H>) => void) {}

  /** Whether a message has begun and not ended. */
  get midMessage(): boolean {
    return this.#filled > 0;
  }

  /** @throws WireError when the stream is corrupt. */
  push(chunk: Buffer): void {
    for (let offset = 0; offset < chunk.length;) {
      const copied = chunk.copy(this.#target, this.#filled, offset);
      offset += copied;
      this.#filled += copied;
      if (this.#filled < this.#target.length) return;
      if (this.#target === this.#prefix) this.#begin();
      else this.#finish();
    }
  }

  #begin(): void {
    const length = this.#prefix.readUInt32LE(0);
    if (length <= PREFIX_BYTES || length > this.maxBytes || this.#prefix.readUInt32LE(4) > length - PREFIX_BYTES) {
      const start = JSON.stringify(this.#prefix.toString('latin1'));
      throw new WireError(`Expected a Stepwell message of at most ${this.maxBytes} bytes, but got ${start}….`);
    }
    this.#target = Buffer.from(takeSpare(length), 0, length);
    this.#prefix.copy(this.#target);
  }

  #finish(): void {
    const { buffer } = this.#target;
    this.#target = this.#prefix;
    this.#filled = 0;
    this.deliver(parseMessage(buffer));
  }
}
