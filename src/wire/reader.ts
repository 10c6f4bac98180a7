import { MAX_MESSAGE_BYTES, parseMessage, PREFIX_BYTES, WireError, type Header, type Message } from './message.js';
import { takeFrame, takeSpare } from './spares.js';

/** Cuts a byte stream into messages. Each byte is copied once at most, into the aligned buffer that its message keeps. */
export class MessageReader<H extends Header> {
  /** Longer messages are refused before any memory is set aside for them. */
  maxBytes = MAX_MESSAGE_BYTES;
  readonly #prefix = new Uint8Array(PREFIX_BYTES);
  readonly #lengths = new DataView(this.#prefix.buffer);
  #target: Uint8Array<ArrayBuffer> = this.#prefix;
  #filled = 0;
  #isFrame = false;

  /** Without `deliverFrame`, a frame is corrupt like any other message that has no JSON. */
  constructor(
    private readonly deliver: (message: Message<H>) => void,
    private readonly deliverFrame?: (frame: Uint8Array<ArrayBuffer>) => void,
  ) {}

  /** Whether a message has begun and not ended. */
  get midMessage(): boolean {
    return this.#filled > 0;
  }

  /** The part of a message that is still to come, if it has at least `leastBytes`. Read into it, then call `advance`. */
  missing(leastBytes: number): Uint8Array | undefined {
    return this.#target.length - this.#filled >= leastBytes ? this.#target.subarray(this.#filled) : undefined;
  }

  /** Takes the first `length` bytes of a chunk. @throws WireError when the stream is corrupt. */
  push(chunk: Uint8Array, length = chunk.length): void {
    for (let offset = 0; offset < length;) {
      const count = Math.min(length - offset, this.#target.length - this.#filled);
      if (this.#target === this.#prefix) {
        for (let at = 0; at < count; at++) this.#prefix[this.#filled + at] = chunk[offset + at]!;
      } else {
        this.#target.set(new Uint8Array(chunk.buffer, chunk.byteOffset + offset, count), this.#filled);
      }
      offset += count;
      this.advance(count);
    }
  }

  /** @throws WireError when the stream is corrupt. */
  advance(count: number): void {
    this.#filled += count;
    if (this.#filled < this.#target.length) return;
    if (this.#target === this.#prefix) this.#begin();
    else this.#finish();
  }

  #begin(): void {
    const length = this.#lengths.getUint32(0, true);
    const headerLength = this.#lengths.getUint32(4, true);
    checkPrefix(this.#prefix, length, headerLength, this.maxBytes);
    this.#isFrame = headerLength === 0 && this.deliverFrame !== undefined;
    this.#target = this.#isFrame ? takeFrame(length) : new Uint8Array(takeSpare(length), 0, length);
    this.#target.set(this.#prefix);
  }

  #finish(): void {
    const bytes = this.#target;
    this.#target = this.#prefix;
    this.#filled = 0;
    if (this.#isFrame) this.deliverFrame!(bytes);
    else this.deliver(parseMessage(bytes.buffer));
  }
}

/** @throws WireError unless the two lengths that `bytes` starts with could be a message's. */
export function checkPrefix(bytes: Uint8Array, length: number, headerLength: number, maxBytes: number): void {
  if (length > PREFIX_BYTES && length <= maxBytes && headerLength <= length - PREFIX_BYTES) return;
  const start = JSON.stringify(Buffer.from(bytes.subarray(0, PREFIX_BYTES)).toString('latin1'));
  throw new WireError(`Expected a Stepwell message of at most ${maxBytes} bytes, but got ${start}….`);
}
