import type { OnReadOpts } from 'node:net';
import { MAX_MESSAGE_BYTES, PREFIX_BYTES, WireError } from '../../wire/message.js';
import { checkPrefix } from '../../wire/reader.js';

const FIRST_BYTES = 2 ** 16;

/**
 * Gathers a host's answers. Only one is ever due, so each is read into the same memory, where it stays until the next
 * request. That lets the views of a result's tensors be made once, and a socket read straight into them.
 */
export class Inbox {
  #bytes = Buffer.alloc(FIRST_BYTES);
  #filled = 0;

  /** `onMessage` is given memory that starts with the message. What it throws goes to `onBreach`. */
  constructor(
    private readonly onMessage: (bytes: Buffer<ArrayBuffer>) => void,
    private readonly onBreach: (error: Error) => void,
  ) {}

  /** For a socket that is opened here. */
  readonly onread: OnReadOpts = {
    buffer: () => (this.#filled === 0 ? this.#bytes : this.#bytes.subarray(this.#filled)),
    callback: (length) => (this.#advance(length), true),
  };

  /** For any other stream. */
  push(chunk: Buffer): void {
    for (let offset = 0; offset < chunk.length;) {
      const copied = chunk.copy(this.#bytes, this.#filled, offset);
      offset += copied;
      this.#advance(copied);
    }
  }

  #advance(count: number): void {
    const bytes = this.#bytes;
    const filled = (this.#filled += count);
    if (filled < PREFIX_BYTES) return;
    try {
      const length = bytes.readUInt32LE(0);
      checkPrefix(bytes, length, bytes.readUInt32LE(4), MAX_MESSAGE_BYTES);
      if (filled > length) throw new WireError('It sent more than the one answer that it was asked for.');
      if (length > bytes.length) bytes.copy((this.#bytes = Buffer.alloc(Math.ceil(length * 1.25))), 0, 0, filled);
      if (filled < length) return;
      this.#filled = 0;
      this.onMessage(bytes);
    } catch (error) {
      this.#filled = 0;
      this.onBreach(error as Error);
    }
  }
}
