/**
 * Memory for frames and large messages, used again and again on one thread. V8 answers a stream of new buffers with full
 * collections, which took a sixth of the CPU in a fast run. The price is that a buffer must not be read once given back.
 */

/** Small frames all get buffers of this size. A smaller message, which is seldom given back, gets one of its own. */
const LEAST_BYTES = 2 ** 12;
const MOST_KEPT = { buffers: 16, bytes: 2 ** 26, small: 256 };
/** Room to grow, since a group's rows vary a little from step to step. */
const SLACK = 1.125;

/** The last to be given back comes last, and is the likeliest to be in the cache. */
const spares: ArrayBuffer[] = [];
const smallSpares: ArrayBuffer[] = [];
let keptBytes = 0;

/** At least `length` bytes, which hold whatever they held before. */
export function takeSpare(length: number): ArrayBuffer {
  if (length < LEAST_BYTES) return new ArrayBuffer(length);
  const at = spares.findLastIndex(({ byteLength }) => byteLength >= length && byteLength <= 4 * length);
  if (at < 0) return new ArrayBuffer(Math.ceil(length * SLACK));
  keptBytes -= spares[at]!.byteLength;
  return spares.splice(at, 1)[0]!;
}

/** The same for a frame, which starts its buffer. */
export function takeFrame(length: number): Uint8Array<ArrayBuffer> {
  const buffer = length > LEAST_BYTES ? takeSpare(length) : (smallSpares.pop() ?? new ArrayBuffer(LEAST_BYTES));
  return new Uint8Array(buffer, 0, length);
}

/** For a buffer that nothing else will use or give back. */
export function giveBack(buffer: ArrayBuffer): void {
  if (buffer.byteLength === LEAST_BYTES && smallSpares.length < MOST_KEPT.small) smallSpares.push(buffer);
  if (buffer.byteLength <= LEAST_BYTES) return;
  spares.push(buffer);
  keptBytes += buffer.byteLength;
  while (spares.length > MOST_KEPT.buffers || keptBytes > MOST_KEPT.bytes) keptBytes -= spares.shift()!.byteLength;
}
