import { randomBytes } from 'node:crypto';
import { rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';

/** Where to write a file until it is whole: beside it, hidden and with another ending, so that readers pass over it. */
export function draftPath(path: string): string {
  return join(dirname(path), `.${basename(path)}.${randomBytes(4).toString('hex')}`);
}

/** The name of the file that this one is a draft of. Version 0.1 did not hide its drafts, and ended some in `.part`. */
export function draftedName(name: string): string | undefined {
  return /^\.?(.+)\.(?:[0-9a-f]{8}|part)$/.exec(name)?.[1];
}

/** Replaces a file whole or not at all, even on a disk that fills up. Unless `flush` is false it survives a power cut. */
export async function writeAtomically(path: string, data: string | Uint8Array, { flush = true } = {}): Promise<void> {
  const draft = draftPath(path);
  try {
    await writeFile(draft, data, { flush });
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
}
