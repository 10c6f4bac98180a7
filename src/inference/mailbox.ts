/**
 * Memory that the main thread shares with one lane. A small batch is copied through it, which costs less than posting it.
 * The lane leaves word here that the batch has ended, and wakes the main thread only if that has asked to be told.
 *
 *   0       4        8       12    16      24
 *   | rings | frames | state | gap | endMs | length, gap, bytes | length, gap, bytes …
 *
 * `frames` counts those that wait to be taken. Each starts on a multiple of 8 bytes.
 */
import { aligned } from '../wire/message.js';
import { takeFrame } from '../wire/spares.js';
import type { Frame } from './frames.js';

/** Handing buffers over costs about as much as copying this much in and out. */
const ROOM_BYTES = 2 ** 18;
const [RINGS, FRAMES, STATE] = [0, 1, 2];
const [UNWATCHED, WATCHED, ENDED] = [0, 1, 2];
const END_MS = 16;
const START = 24;

export class Mailbox {
  readonly #words: Int32Array;
  readonly #bytes: Uint8Array;
  readonly #endMs: Float64Array;
  #heard = 0;

  constructor(readonly memory = new SharedArrayBuffer(START + ROOM_BYTES)) {
    this.#words = new Int32Array(memory);
    this.#bytes = new Uint8Array(memory);
    this.#endMs = new Float64Array(memory, END_MS, 1);
  }

  /** Copies all the frames or none. Their whole buffers count, as a large one should go back to where it is needed. */
  put(frames: readonly Frame[]): boolean {
    let needed = 0;
    for (const { buffer } of frames) needed += 8 + aligned(buffer.byteLength);
    if (needed > ROOM_BYTES) return false;
    let at = START;
    for (const frame of frames) {
      this.#words[at / 4] = frame.length;
      this.#bytes.set(frame, at + 8);
      at += 8 + aligned(frame.length);
    }
    Atomics.store(this.#words, STATE, UNWATCHED);
    Atomics.store(this.#words, FRAMES, frames.length);
    return true;
  }

  /** Copies of what was put, if anything was, in spare buffers: ONNX Runtime refuses shared memory. */
  take(): Frame[] {
    const frames: Frame[] = [];
    for (let left = Atomics.exchange(this.#words, FRAMES, 0), at = START; left > 0; left--) {
      const frame = takeFrame(this.#words[at / 4]!);
      frame.set(new Uint8Array(this.memory, at + 8, frame.length));
      frames.push(frame);
      at += 8 + aligned(frame.length);
    }
    return frames;
  }

  /** On the lane, for a batch that it took. Gives whether the main thread must be told. */
  end(endMs: number): boolean {
    this.#endMs[0] = endMs;
    return Atomics.exchange(this.#words, STATE, ENDED) === WATCHED;
  }

  /** Asks to be told of the batch's end. Gives false if it is too late for that. */
  watch(): boolean {
    return Atomics.compareExchange(this.#words, STATE, UNWATCHED, WATCHED) !== ENDED;
  }

  /** When the batch ended, if it has. It says so once. */
  collect(): number | undefined {
    return Atomics.compareExchange(this.#words, STATE, ENDED, UNWATCHED) === ENDED ? this.#endMs[0] : undefined;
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
