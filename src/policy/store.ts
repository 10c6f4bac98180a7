import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, existsSync, mkdirSync, mkdtempSync, renameSync, writeFileSync } from 'node:fs';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { Readable } from 'node:stream';
import { InputError, messageOf } from '../core/errors.js';
import {
  decodeManifest,
  GRAPH_FILE,
  LENGTH_BYTES,
  MANIFEST_FILE,
  MAX_MANIFEST_BYTES,
  notABundle,
  weightsName,
  type ManifestFile,
} from './manifest.js';

/**
 * A stream stores a policy at every publish. For a small one the trips to Node's thread pool cost several times the
 * writes themselves, so folders, and files up to this size, are made on the calling thread.
 */
const SMALL_FILE_BYTES = 2 ** 18;

/** Policies on disk, a folder for each hash. A folder appears whole or not at all, so processes can share a store. */
export class PolicyStore {
  readonly #dir: string;

  constructor(dir: string) {
    this.#dir = resolve(dir);
  }

  /** The folder that `readModel` takes. */
  dirOf(hash: string): string {
    if (!/^[0-9a-f]{64}$/.test(hash)) {
      throw new InputError(`Expected a policy's hash, 64 hex digits, but got ${JSON.stringify(hash.slice(0, 80))}.`);
    }
    return join(this.#dir, hash);
  }

  // eslint-disable-next-line @typescript-eslint/require-await
  async has(hash: string): Promise<boolean> {
    return existsSync(join(this.dirOf(hash), MANIFEST_FILE));
  }

  /** @throws InputError when the stream is not the bundle with this hash, or refers to anything outside itself. */
  async put(hash: string, stream: AsyncIterable<Uint8Array>): Promise<void> {
    const target = this.dirOf(hash);
    mkdirSync(this.#dir, { recursive: true });
    const staging = mkdtempSync(join(this.#dir, '.staging-'));
    const reader = new HashingReader(stream);
    try {
      const files = await unpack(reader, staging);
      if ((await reader.digest()) !== hash) {
        throw new InputError(
          `The policy's contents do not match its hash ${hash}. Was a file written to while it was read? Try again.`,
        );
      }
      await checkReferences(staging, files);
      try {
        renameSync(staging, target);
      } catch (error) {
        if (!(await this.has(hash))) throw error;
      }
    } finally {
      await reader.close();
      if (existsSync(staging)) await rm(staging, { recursive: true, force: true });
    }
  }

  /** The stream that was put. */
  open(hash: string): Readable {
    return Readable.from(repack(this.dirOf(hash)), { objectMode: false });
  }

  async remove(hash: string): Promise<void> {
    if (!(await this.has(hash))) return;
    // Moved aside first, so that nobody finds half a policy.
    const bin = join(this.#dir, `.staging-${randomUUID()}`);
    try {
      renameSync(this.dirOf(hash), bin);
    } catch (error) {
      if (await this.has(hash)) throw error;
    }
    await rm(bin, { recursive: true, force: true });
  }
}

async function unpack(reader: HashingReader, dir: string): Promise<ManifestFile[]> {
  const length = await reader.buffer(LENGTH_BYTES);
  if (length.readUInt32LE() > MAX_MANIFEST_BYTES) throw notABundle('it does not start with a manifest');
  const manifest = await reader.buffer(length.readUInt32LE());
  const files = decodeManifest(manifest);
  writeFileSync(join(dir, MANIFEST_FILE), Buffer.concat([length, manifest]));
  for (const { name, bytes } of files) {
    const path = join(dir, name);
    mkdirSync(dirname(path), { recursive: true });
    if (bytes <= SMALL_FILE_BYTES) writeFileSync(path, await reader.buffer(bytes), { flag: 'wx' });
    else await writeFile(path, reader.take(bytes), { flag: 'wx' });
  }
  return files;
}

async function* repack(dir: string): AsyncGenerator<Buffer> {
  const start = await readFile(join(dir, MANIFEST_FILE));
  yield start;
  for (const { name } of decodeManifest(start.subarray(LENGTH_BYTES))) yield* createReadStream(join(dir, name));
}

async function checkReferences(dir: string, files: readonly ManifestFile[]): Promise<void> {
  const { decodeModel, externalFilesOf } = await import('./onnx.js');
  const bytes = await readFile(join(dir, GRAPH_FILE));
  let references: Map<string, number>;
  try {
    references = externalFilesOf(decodeModel(bytes));
  } catch (error) {
    throw notABundle(`its graph is not an ONNX model (${messageOf(error)})`);
  }
  const sizes = new Map(files.map((file) => [file.name, file.bytes]));
  for (const [location, leastBytes] of references) {
    if (!((sizes.get(weightsName(location)) ?? -1) >= leastBytes)) {
      throw notABundle(`it lacks the weights that its graph keeps in ${location}`);
    }
  }
}

/** Hands out a stream in pieces of given lengths, and hashes it on the way. */
class HashingReader {
  readonly #hash = createHash('sha256');
  readonly #chunks: AsyncIterator<Uint8Array, unknown>;
  #rest: Uint8Array = new Uint8Array();

  constructor(stream: AsyncIterable<Uint8Array>) {
    this.#chunks = stream[Symbol.asyncIterator]();
  }

  async *take(bytes: number): AsyncGenerator<Uint8Array> {
    for (let left = bytes; left > 0;) {
      if (!(await this.#fill())) throw notABundle('it was cut off');
      const piece = this.#rest.subarray(0, left);
      this.#rest = this.#rest.subarray(piece.length);
      left -= piece.length;
      yield piece;
    }
  }

  async buffer(bytes: number): Promise<Buffer> {
    const pieces = [];
    for await (const piece of this.take(bytes)) pieces.push(piece);
    return Buffer.concat(pieces);
  }

  async digest(): Promise<string> {
    if (await this.#fill()) throw notABundle('it is longer than its manifest says');
    return this.#hash.digest('hex');
  }

  async close(): Promise<void> {
    await this.#chunks.return?.();
  }

  /** False at the end of the stream. */
  async #fill(): Promise<boolean> {
    while (this.#rest.length === 0) {
      const next = await this.#chunks.next();
      if (next.done) return false;
      this.#rest = next.value;
      this.#hash.update(next.value);
    }
    return true;
  }
}
