/**
 * Memory for large messages, used again and again on one thread. V8 answers a stream of new buffers with full
 * collections, which took a sixth of the CPU in a fast run. The price is that a buffer must not be read once given back.
 */

/** A smaller buffer is quicker to make than to find. */
const LEAST_BYTES = 2 ** 12;
const MOST_KEPT = { buffers: 16, bytes: 2 ** 26 };
/** Room to grow, since a group's rows vary a little from step to step. */
const SLACK = 1.125;

/** The last to be given back comes last, and is the likeliest to be in the cache. */
const spares: ArrayBuffer[] = [];
let keptBytes = 0;

/** At least `length` bytes, which hold whatever they held before. */
export function takeSpare(length: number): ArrayBuffer {
  if (length < LEAST_BYTES) return new ArrayBuffer(length);
  const at = spares.findLastIndex(({ byteLength }) => byteLength >= length && byteLength <= 4 * length);
  if (at < 0) return new ArrayBuffer(Math.ceil(length * SLACK));
  keptBytes -= spares[at]!.byteLength;
  return spares.splice(at, 1)[0]!;
}

/** For a buffer that nothing else will use or give back. */
export function giveBack(buffer: ArrayBuffer): void {
  if (buffer.byteLength < LEAST_BYTES) return;
  spares.push(buffer);
  keptBytes += buffer.byteLength;
  while (spares.length > MOST_KEPT.buffers || keptBytes > MOST_KEPT.bytes) keptBytes -= spares.shift()!.byteLength;
}
