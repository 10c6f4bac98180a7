/// <reference lib="es2024.arraybuffer" />
import { constants } from 'node:fs';
import { open, writeFile } from 'node:fs/promises';

const BLOCK_BYTES = 4096;
const MAX_BYTES = 2 ** 32;

/**
 * Writes large files past the page cache, one at a time. Filling the cache with what nobody is about to read can cost
 * as much CPU time as all the rest of recording.
 */
export class DirectWriter {
  /** Direct writes need aligned memory, and V8 gives a resizable buffer pages of its own. */
  readonly #buffer = new ArrayBuffer(0, { maxByteLength: MAX_BYTES });
  #direct = constants.O_DIRECT !== undefined;

  /** `pieces` are copied at once. */
  async write(path: string, pieces: readonly Uint8Array[]): Promise<void> {
    const length = pieces.reduce((sum, piece) => sum + piece.length, 0);
    const padded = Math.ceil(length / BLOCK_BYTES) * BLOCK_BYTES;
    if (padded > this.#buffer.byteLength) this.#buffer.resize(padded);
    const bytes = new Uint8Array(this.#buffer, 0, padded);
    pieces.reduce((at, piece) => (bytes.set(piece, at), at + piece.length), 0);
    try {
      if (this.#direct) return await writeDirect(path, bytes, length);
    } catch {
      // File systems that do not allow it have various errors for that. Any other trouble shows again below.
      this.#direct = false;
    }
    await writeFile(path, bytes.subarray(0, length));
  }
}

async function writeDirect(path: string, padded: Uint8Array, length: number): Promise<void> {
  const file = await open(path, constants.O_WRONLY | constants.O_CREAT | constants.O_DIRECT);
  try {
    for (let at = 0; at < padded.length;) at += (await file.write(padded, at)).bytesWritten;
    await file.truncate(length);
  } finally {
    await file.close();
  }
}
