import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { open, readFile } from 'node:fs/promises';
import { isSetbackError } from '../../core/setbacks.js';

/** Reading so little is quicker than handing it to another thread. */
const SMALL_BYTES = 2 ** 16;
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
    } else {
      const content = bytes <= SMALL_BYTES ? readFileSync(path) : await readFile(path);
      hash.update(TEXT.test(path) ? asOnLinux(content) : content);
    }
  } catch (error) {
    if (isSetbackError(error)) throw error;
    return 'unreadable';
  }
  return hash.digest('hex').slice(0, 16);
}

function asOnLinux(content: Buffer): Buffer {
  const text = content.toString('latin1');
  return Buffer.from(text.replace(/^\xEF\xBB\xBF/, '').replaceAll('\r\n', '\n'), 'latin1');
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
