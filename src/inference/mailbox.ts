/**
 * Memory that the main thread shares with one lane. A small batch is copied through it, and its answers back, which
 * costs less than posting them. The threads take turns: the lane owns it from an order until it has posted an answer.
 *
 *   0       4        8         16
 *   | rings | orders | answers | length, gap, bytes | length, gap, bytes …
 *
 * `orders` or `answers` counts the frames that wait to be taken. Each starts on a multiple of 8 bytes.
 */
import { aligned } from '../wire/message.js';
import { takeFrame } from '../wire/spares.js';
import type { Frame } from './frames.js';

/** Handing buffers over costs about as much as copying this much in and out. */
const ROOM_BYTES = 2 ** 18;
const RINGS = 0;
const COUNTS = { orders: 1, answers: 2 } as const;
const START = 16;

type Kind = keyof typeof COUNTS;

export class Mailbox {
  readonly #words: Int32Array;
  readonly #bytes: Uint8Array;
  #heard = 0;

  constructor(readonly memory = new SharedArrayBuffer(START + ROOM_BYTES)) {
    this.#words = new Int32Array(memory);
    this.#bytes = new Uint8Array(memory);
  }

  /** Copies all the frames or none. Their whole buffers count, as a large one should go back to where it is needed. */
  put(kind: Kind, frames: readonly Frame[]): boolean {
    let needed = 0;
    for (const { buffer } of frames) needed += 8 + aligned(buffer.byteLength);
    if (needed > ROOM_BYTES) return false;
    let at = START;
    for (const frame of frames) {
      this.#words[at / 4] = frame.length;
      this.#bytes.set(frame, at + 8);
      at += 8 + aligned(frame.length);
    }
    Atomics.store(this.#words, COUNTS[kind], frames.length);
    return true;
  }

  /** Copies of what was put, if anything was, in spare buffers: ONNX Runtime refuses shared memory. */
  take(kind: Kind): Frame[] {
    const frames: Frame[] = [];
    for (let left = Atomics.exchange(this.#words, COUNTS[kind], 0), at = START; left > 0; left--) {
      const frame = takeFrame(this.#words[at / 4]!);
      frame.set(new Uint8Array(this.memory, at + 8, frame.length));
      frames.push(frame);
      at += 8 + aligned(frame.length);
    }
    return frames;
  }

  /** Once for each call on the lane, whether it was put here or posted. */
  ring(): void {
    Atomics.add(this.#words, RINGS, 1);
    Atomics.notify(this.#words, RINGS);
  }

  /** Blocks the lane until the next ring. Gives false if there is none in time. */
  hear(timeoutMs: number): boolean {
    Atomics.wait(this.#words, RINGS, this.#heard, timeoutMs);
    // A wake-up proves nothing: it may be for a ring that was counted before it came.
    if (Atomics.load(this.#words, RINGS) === this.#heard) return false;
    this.#heard = (this.#heard + 1) | 0;
    return true;
  }
}
