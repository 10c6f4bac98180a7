import { createHash } from 'node:crypto';
import { open, readFile } from 'node:fs/promises';
import { isSetbackError } from '../../core/setbacks.js';

const PART_BYTES = 2 ** 20;
const PARTS = 32;
/** A larger file is known by its size and by parts from all over it that add up to this. */
export const MAX_WHOLE_BYTES = PARTS * PART_BYTES;
/** These are the same as Windows and as Linux check them out, as they are for the fingerprint. */
const TEXT = /\.(py|[cm]?[jt]sx?|json|txt)$/;

export async function hashFile(path: string, bytes: number): Promise<string> {
  const hash = createHash('sha256');
  try {
    if (bytes > MAX_WHOLE_BYTES) {
      hash.update(`${bytes}\n`);
      for await (const part of partsOf(path, bytes)) hash.update(part);
    } else if (TEXT.test(path)) {
      const text = await readFile(path, 'latin1');
      hash.update(text.replace(/^\xEF\xBB\xBF/, '').replaceAll('\r\n', '\n'), 'latin1');
    } else {
      hash.update(await readFile(path));
    }
  } catch (error) {
    if (isSetbackError(error)) throw error;
    return 'unreadable';
  }
  return hash.digest('hex').slice(0, 16);
}

/** Evenly spaced, from the first byte to the last. They share their memory. */
async function* partsOf(path: string, bytes: number): AsyncGenerator<Buffer> {
  const file = await open(path);
  const buffer = Buffer.alloc(PART_BYTES);
  try {
    for (let part = 0; part < PARTS; part++) {
      const position = Math.floor(((bytes - PART_BYTES) * part) / (PARTS - 1));
      yield buffer.subarray(0, (await file.read({ buffer, position })).bytesRead);
    }
  } finally {
    await file.close();
  }
}
