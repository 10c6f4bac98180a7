import { existsSync } from 'node:fs';
import { appendFile, mkdir, open, rename, rm, rmdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { EpisodeRange, OutputKind } from '../core/episodes.js';
import { InputError, StepwellError } from '../core/errors.js';
import { Turns } from '../core/promises.js';
import { writeAtomically } from './atomic.js';
import {
  EPISODES,
  listParts,
  listShards,
  partName,
  RESULT_FOLDERS,
  shortHash,
  STAGING,
  stemOf,
  TRACES,
  TRAJECTORIES,
  type ShardName,
} from './layout.js';
import { lockFolder } from './lock.js';
import { findManifest, MANIFEST_FILE, writeManifest, type Manifest } from './manifest.js';
import { stagedParts, stagedPath, unpackPart } from './parts.js';

/** A run folder, held for writing. Whatever becomes of the process, a shard is either wholly in it or not at all. */
export class RunFolder {
  readonly #manifestWrites = new Turns();
  #lost: Error | undefined;
  #unlock = (): Promise<void> => Promise.resolve();
  readonly #committed: ShardName[] = [];
  /** The files of shards that are not whole. They go once a job is accepted, as a refused one must change nothing. */
  readonly #leftovers: string[] = [];
  #records = false;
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
    for (const path of this.#leftovers.splice(0)) await rm(path, { force: true });
    // One after another, so that an older one cannot land last.
    await this.#manifestWrites.take(() => writeManifest(this.dir, manifest));
    this.#records = manifest.settings.record;
    if (this.#records) await mkdir(join(this.dir, STAGING), { recursive: true });
  }

  /** Replaces a file that does not belong to any one shard. */
  async saveFile(subfolder: string, name: string, text: string): Promise<void> {
    await writeAtomically(await this.#place(subfolder, name), text, { flush: false });
  }

  async stage(attempt: string, kind: OutputKind, bytes: Uint8Array): Promise<void> {
    const path = await this.#place(STAGING, `${attempt}.${kind}`);
    if (kind !== TRAJECTORIES) return appendFile(path, bytes);
    const [id, file] = unpackPart(bytes);
    await writeFile(stagedPath(this.dir, attempt, id), file);
  }

  async discard(attempt: string): Promise<void> {
    await rm(join(this.dir, STAGING, `${attempt}.${TRACES}`), { force: true });
    if (this.#records) for (const { path } of await stagedParts(this.dir, attempt)) await rm(path, { force: true });
  }

  async commit(attempt: string, shard: ShardName, episodes: Uint8Array): Promise<void> {
    const { first, count } = shard;
    const hash = shortHash(shard.hash);
    const overlaps = (other: ShardName): boolean => other.first < first + count && first < other.first + other.count;
    if (this.#committed.some((other) => other.hash === hash && overlaps(other))) {
      throw new StepwellError(`Episodes ${first} to ${first + count - 1} overlap some that are committed.`);
    }
    this.#committed.push({ hash, first, count });
    if (this.#records) await this.#commitParts(attempt, shard);
    const staged = join(this.dir, STAGING, `${attempt}.${TRACES}`);
    if (existsSync(staged)) await rename(staged, await this.#place(TRACES, `${stemOf(shard)}.jsonl`));
    await writeAtomically(await this.#place(EPISODES, `${stemOf(shard)}.arrow`), episodes);
  }

  /** Lets go of the folder, and removes it if opening created it and it is still empty. */
  async close(): Promise<void> {
    // A thread may add a last part while the folder is being emptied.
    if (!this.#lost) await rm(join(this.dir, STAGING), { recursive: true, force: true, maxRetries: 5 });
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

  async #commitParts(attempt: string, shard: ShardName): Promise<void> {
    const staged = await stagedParts(this.dir, attempt);
    const parts = staged.filter(({ rerun }) => rerun === staged.at(-1)!.rerun);
    if (parts.at(-1)?.part !== parts.length - 1) {
      throw new StepwellError(`Some trajectories of the episodes from ${shard.first} on did not arrive.`);
    }
    for (const { path } of staged.slice(0, -parts.length)) await rm(path, { force: true });
    // As the episodes file is, so that a power cut cannot leave a committed shard with hollow files.
    for (const { path } of parts) {
      const file = await open(path, 'r+');
      await file.datasync().finally(() => file.close());
    }
    for (const { path, part } of parts) {
      await rename(path, await this.#place(TRAJECTORIES, partName(shard, part + 1, parts.length)));
    }
  }

  async #recover(): Promise<void> {
    const { dir } = this;
    this.recorded = await findManifest(dir);
    const foreign = [...RESULT_FOLDERS, STAGING].find((name) => existsSync(join(dir, name)));
    if (!this.recorded && foreign) {
      throw new InputError(`${dir} has a folder "${foreign}" but no ${MANIFEST_FILE}. Choose an empty or new --out.`);
    }
    await rm(join(dir, STAGING), { recursive: true, force: true });
    const parts = await listParts(dir);
    for (const shard of await listShards(dir, EPISODES)) {
      // Deleting any of a shard's trajectories has it played again.
      if (this.recorded?.settings.record && !parts.has(stemOf(shard))) this.#leftovers.push(shard.path);
      else this.#committed.push(shard);
    }
    // A commit that was cut short can have moved its other files in already.
    const stems = new Set(this.#committed.map(stemOf));
    for (const subfolder of [TRACES, TRAJECTORIES]) {
      for (const shard of await listShards(dir, subfolder))
        if (!stems.has(stemOf(shard))) this.#leftovers.push(shard.path);
    }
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
