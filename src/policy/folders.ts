import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { PolicyStore } from './store.js';

export interface FolderOptions {
  /** The scheduler's own store, where that is on this machine. */
  store?: string;
  /** Asks the scheduler for a bundle. Absent when all policies are in `store`. */
  fetch?: (hash: string) => Promise<AsyncIterable<Uint8Array>>;
  /** Where fetched policies are kept until they are released. Nobody else may use it. */
  fetchedDir: string;
}

/** A policy was not fetched, because it is larger than its caller would take. */
export class TooLargeError extends Error {}

/** Finds the folder of a policy that is to be loaded, and fetches it if it is not on this machine. */
export class PolicyFolders {
  readonly #shared: PolicyStore | undefined;
  readonly #fetched: PolicyStore;
  readonly #removals = new Map<string, Promise<unknown>>();

  constructor(private readonly options: FolderOptions) {
    this.#shared = options.store === undefined ? undefined : new PolicyStore(options.store);
    this.#fetched = new PolicyStore(options.fetchedDir);
  }

  /** @throws TooLargeError when a download passes `maxBytes`. */
  async locate(hash: string, maxBytes = Infinity): Promise<string> {
    const { fetch } = this.options;
    if (this.#shared && (!fetch || (await this.#shared.has(hash)))) return this.#shared.dirOf(hash);
    await this.#removals.get(hash);
    if (!(await this.#fetched.has(hash))) await this.#fetched.put(hash, upTo(maxBytes, await fetch!(hash)));
    return this.#fetched.dirOf(hash);
  }

  /** Deletes the folder, if it was fetched. */
  release(hash: string): Promise<void> {
    const removal = this.#fetched.remove(hash);
    const forget = (): boolean => this.#removals.delete(hash);
    this.#removals.set(hash, removal.then(forget, forget));
    return removal;
  }
}

export async function bytesIn(dir: string): Promise<number> {
  const names = await readdir(dir, { recursive: true });
  const files = await Promise.all(names.map((name) => stat(join(dir, name))));
  return files.reduce((bytes, { size }) => bytes + size, 0);
}

async function* upTo(maxBytes: number, chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  for await (const chunk of chunks) {
    if ((bytes += chunk.length) > maxBytes) throw new TooLargeError();
    yield chunk;
  }
}
