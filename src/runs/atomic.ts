import { randomBytes } from 'node:crypto';
import { rename, rm, writeFile } from 'node:fs/promises';

/** Replaces a file whole or not at all, even on a disk that fills up. Unless `flush` is false it survives a power cut. */
export async function writeAtomically(path: string, data: string | Uint8Array, { flush = true } = {}): Promise<void> {
  const draft = `${path}.${randomBytes(4).toString('hex')}`;
  try {
    await writeFile(draft, data, { flush });
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
}
