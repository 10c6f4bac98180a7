import { existsSync } from 'node:fs';
import { appendFile, mkdir, rename, rm, rmdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import type { EpisodeRange, OutputKind } from '../core/episodes.js';
import { InputError, StepwellError } from '../core/errors.js';
import { EPISODES, listShards, RESULT_FOLDERS, shortHash, STAGING, stemOf, TRACES, type ShardName } from './layout.js';
import { lockFolder } from './lock.js';
import { findManifest, MANIFEST_FILE, writeManifest, type Manifest } from './manifest.js';

/** A run folder, held for writing. Whatever becomes of the process, a shard is either wholly in it or not at all. */
export class RunFolder {
  #lost: Error | undefined;
  #unlock = (): Promise<void> => Promise.resolve();
  #committed: ShardName[] = [];
  /** As it was when the folder was opened. */
  recorded: Manifest | undefined;

  private constructor(
    readonly dir: string,
    /** The outermost folder that opening had to create. */
    private readonly created: string | undefined,
  ) {}

  static async open(dir: string): Promise<RunFolder> {
    let created: string | undefined;
    for (let path = dir; !existsSync(path); path = dirname(path)) created = path;
    const folder = new RunFolder(dir, created);
    folder.#unlock = await lockFolder(dir, (error) => (folder.#lost = error));
    try {
      await folder.#recover();
    } catch (error) {
      await folder.#unlock();
      throw error;
    }
    return folder;
  }

  /** One policy's episodes that are not committed, as ranges in order. */
  gaps(hash: string, episodes: number): EpisodeRange[] {
    const ranges = this.#committed.filter((shard) => shard.hash === shortHash(hash)).sort((a, b) => a.first - b.first);
    let next = 0;
    return [...ranges, { first: episodes, count: 0 }].flatMap(({ first, count }) => {
      const gap = { first: next, count: first - next };
      next = first + count;
      return gap.count > 0 ? [gap] : [];
    });
  }

  async saveManifest(manifest: Manifest): Promise<void> {
    this.#assertHeld();
    await writeManifest(this.dir, manifest);
  }

  /** Replaces a file that does not belong to any one shard. */
  async saveFile(subfolder: string, name: string, text: string): Promise<void> {
    await writeFileAtomic(await this.#place(subfolder, name), text, { fsync: false });
  }

  async stage(attempt: string, kind: OutputKind, bytes: Uint8Array): Promise<void> {
    await appendFile(await this.#place(STAGING, `${attempt}.${kind}`), bytes);
  }

  async discard(attempt: string): Promise<void> {
    await rm(join(this.dir, STAGING, `${attempt}.${TRACES}`), { force: true });
  }

  async commit(attempt: string, shard: ShardName, episodes: Uint8Array): Promise<void> {
    const { first, count } = shard;
    const hash = shortHash(shard.hash);
    const overlaps = (other: ShardName): boolean => other.first < first + count && first < other.first + other.count;
    if (this.#committed.some((other) => other.hash === hash && overlaps(other))) {
      throw new StepwellError(`Episodes ${first} to ${first + count - 1} overlap some that are committed.`);
    }
    this.#committed.push({ hash, first, count });
    const staged = join(this.dir, STAGING, `${attempt}.${TRACES}`);
    if (existsSync(staged)) await rename(staged, await this.#place(TRACES, `${stemOf(shard)}.jsonl`));
    const bytes = Buffer.from(episodes.buffer, episodes.byteOffset, episodes.byteLength);
    await writeFileAtomic(await this.#place(EPISODES, `${stemOf(shard)}.arrow`), bytes);
  }

  /** Lets go of the folder, and removes it if opening created it and it is still empty. */
  async close(): Promise<void> {
    if (!this.#lost) await rm(join(this.dir, STAGING), { recursive: true, force: true });
    await this.#unlock();
    for (let path = this.dir; this.created && path.startsWith(this.created); path = dirname(path)) {
      await rmdir(path).catch(() => undefined);
    }
  }

  /** Closes, and leaves no trace of a job that never began. */
  async abandon(): Promise<void> {
    if (!this.recorded?.fingerprint) await rm(join(this.dir, MANIFEST_FILE), { force: true });
    await this.close();
  }

  async #recover(): Promise<void> {
    const { dir } = this;
    this.recorded = await findManifest(dir);
    const foreign = [...RESULT_FOLDERS, STAGING].find((name) => existsSync(join(dir, name)));
    if (!this.recorded && foreign) {
      throw new InputError(`${dir} has a folder "${foreign}" but no ${MANIFEST_FILE}. Choose an empty or new --out.`);
    }
    await rm(join(dir, STAGING), { recursive: true, force: true });
    this.#committed = await listShards(dir, EPISODES);
    // A commit that was cut short can have moved its traces in already.
    const stems = new Set(this.#committed.map(stemOf));
    for (const shard of await listShards(dir, TRACES)) if (!stems.has(stemOf(shard))) await rm(shard.path);
  }

  async #place(subfolder: string, name: string): Promise<string> {
    this.#assertHeld();
    await mkdir(join(this.dir, subfolder), { recursive: true });
    return join(this.dir, subfolder, name);
  }

  #assertHeld(): void {
    if (this.#lost) throw this.#lost;
  }
}
