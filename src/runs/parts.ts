/**
 * A shard's trajectories come in numbered parts. If its thread dies, the shard is begun again under the same attempt,
 * and only the parts of the last rerun count.
 *
 *   on the way to the scheduler:   [ rerun: uint32 ][ part: uint32 ][ an Arrow file ]
 *   in staging:                    <attempt>.<rerun>.<part>.part, so that no search for *.arrow finds it
 */
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { InputError, messageOf, StepwellError } from '../core/errors.js';
import { STAGING } from './layout.js';

const HEADER_BYTES = 8;

export interface PartId {
  rerun: number;
  part: number;
}

export function packPart({ rerun, part }: PartId, pieces: readonly Uint8Array[]): Uint8Array {
  const header = Buffer.alloc(HEADER_BYTES);
  header.writeUInt32LE(rerun, 0);
  header.writeUInt32LE(part, 4);
  return Buffer.concat([header, ...pieces]);
}

export function unpackPart(bytes: Uint8Array): [PartId, Uint8Array] {
  if (bytes.length <= HEADER_BYTES) throw new InputError(`A part of ${bytes.length} bytes holds no trajectories.`);
  const header = new DataView(bytes.buffer, bytes.byteOffset);
  return [{ rerun: header.getUint32(0, true), part: header.getUint32(4, true) }, bytes.subarray(HEADER_BYTES)];
}

/** `dir` is a run folder whose job is running. A thread on the scheduler's machine can write there itself. */
export function stagedPath(dir: string, attempt: string, { rerun, part }: PartId): string {
  return join(dir, STAGING, `${attempt}.${rerun}.${part}.part`);
}

export function unwritable(dir: string, cause: unknown): StepwellError {
  return new StepwellError(
    `${dir} cannot be written to (${messageOf(cause)}). Finished shards are safe: put that right, and the same command resumes.`,
  );
}

/** By rerun, and then by part. */
export async function stagedParts(dir: string, attempt: string): Promise<(PartId & { path: string })[]> {
  const parts = (await readdir(join(dir, STAGING))).flatMap((name) => {
    const [, owner, rerun, part] = /^(.+)\.(\d+)\.(\d+)\.part$/.exec(name) ?? [];
    return owner === attempt ? [{ rerun: Number(rerun), part: Number(part), path: join(dir, STAGING, name) }] : [];
  });
  return parts.sort((a, b) => a.rerun - b.rerun || a.part - b.part);
}
