import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { access, mkdir, mkdtemp, readFile, rename, rm, writeFile } from 'node:fs/promises';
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

  async has(hash: string): Promise<boolean> {
    return access(join(this.dirOf(hash), MANIFEST_FILE)).then(
      () => true,
      () => false,
    );
  }

  /** @throws InputError when the stream is not the bundle with this hash, or refers to anything outside itself. */
  async put(hash: string, stream: AsyncIterable<Uint8Array>): Promise<void> {
    const target = this.dirOf(hash);
    await mkdir(this.#dir, { recursive: true });
    const staging = await mkdtemp(join(this.#dir, '.staging-'));
    const reader = new HashingReader(stream);
    try {
      const files = await unpack(reader, staging);
      if ((await reader.digest()) !== hash) {
        throw new InputError(
          `The policy's contents do not match its hash ${hash}. Was a file written to while it was read? Try again.`,
        );
      }
      await checkReferences(staging, files);
      await rename(staging, target).catch(async (error: unknown) => {
        if (!(await this.has(hash))) throw error;
      });
    } finally {
      await reader.close();
      await rm(staging, { recursive: true, force: true });
    }
  }

  /** The stream that was put. */
  open(hash: string): Readable {
    return Readable.from(repack(this.dirOf(hash)), { objectMode: false });
  }

  async remove(hash: string): Promise<void> {
    if (!(await this.has(hash))) return;
    // Moved aside first, so that nobody finds half a policy.
    const bin = await mkdtemp(join(this.#dir, '.staging-'));
    await rename(this.dirOf(hash), join(bin, hash))
      .catch(async (error: unknown) => {
        if (await this.has(hash)) throw error;
      })
      .finally(() => rm(bin, { recursive: true }));
  }
}

async function unpack(reader: HashingReader, dir: string): Promise<ManifestFile[]> {
  const length = await reader.buffer(LENGTH_BYTES);
  if (length.readUInt32LE() > MAX_MANIFEST_BYTES) throw notABundle('it does not start with a manifest');
  const manifest = await reader.buffer(length.readUInt32LE());
  const files = decodeManifest(manifest);
  await writeFile(join(dir, MANIFEST_FILE), [length, manifest]);
  for (const { name, bytes } of files) {
    await mkdir(dirname(join(dir, name)), { recursive: true });
    await writeFile(join(dir, name), reader.take(bytes), { flag: 'wx' });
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
