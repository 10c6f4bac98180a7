import { randomUUID } from 'node:crypto';
import { existsSync, renameSync } from 'node:fs';
import { appendFile, mkdir, open, readFile, rm, rmdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { checkRecordSchema, type CheckRecord } from '../core/checks.js';
import type { EpisodeRange, OutputKind } from '../core/episodes.js';
import { InputError, messageOf, StepwellError } from '../core/errors.js';
import { Turns } from '../core/promises.js';
import { validate } from '../core/validate.js';
import { writeAtomically } from './atomic.js';
import {
  CHECKS,
  CHECKS_FILE,
  EPISODES,
  listDrafts,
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

/** `from` is a whole file in staging, and `to` its path from the run folder. */
export interface Move {
  from: string;
  to: string;
}

/** A run folder, held for writing. Whatever becomes of the process, a shard is either wholly in it or not at all. */
export class RunFolder {
  readonly #manifestWrites = new Turns();
  #lost: Error | undefined;
  #unlock = (): Promise<void> => Promise.resolve();
  #committed: ShardName[] = [];
  /** Drafts, and the files of shards that are not whole. They go once a job is accepted, as a refused one must change nothing. */
  readonly #leftovers: string[] = [];
  #records = false;
  /** As it was when the folder was opened. */
  recorded: Manifest | undefined;
  checks: CheckRecord | undefined;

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

  /** Removes what a crash has left. */
  async tidy(): Promise<void> {
    this.#assertHeld();
    for (const path of this.#leftovers.splice(0)) await rm(path, { force: true });
  }

  async saveManifest(manifest: Manifest): Promise<void> {
    await this.tidy();
    // One after another, so that an older one cannot land last.
    await this.#manifestWrites.take(() => writeManifest(this.dir, manifest));
    this.#records = manifest.settings.record;
    if (this.#records) await mkdir(join(this.dir, STAGING), { recursive: true });
  }

  get hasEpisodes(): boolean {
    return this.#committed.length > 0;
  }

  saveChecks(record: CheckRecord): Promise<void> {
    return this.#manifestWrites.take(async () =>
      writeAtomically(await this.#place(CHECKS, CHECKS_FILE), JSON.stringify(record)),
    );
  }

  /** Takes committed shards back. Their episodes go first, which is what undoes a commit. */
  async withdraw(isTainted: (shard: ShardName) => boolean): Promise<void> {
    this.#assertHeld();
    for (const subfolder of [EPISODES, TRAJECTORIES, TRACES]) {
      for (const shard of await listShards(this.dir, subfolder)) if (isTainted(shard)) await rm(shard.path);
    }
    this.#committed = this.#committed.filter((shard) => !isTainted(shard));
  }

  /** Replaces a file that does not belong to any one shard. */
  async saveFile(subfolder: string, name: string, text: string): Promise<void> {
    await writeAtomically(await this.#place(subfolder, name), text, { flush: false });
  }

  /** A path to write to until `moveIn`, where no reader of the results looks. */
  newDraft(): Promise<string> {
    return this.#place(STAGING, randomUUID());
  }

  /** Moves files into place in their order, with no write or wait between them. If one fails, none stays. */
  async moveIn(moves: readonly Move[]): Promise<void> {
    this.#assertHeld();
    for (const subfolder of new Set(moves.map(({ to }) => dirname(to)))) await this.#place(subfolder, '');
    const moved: string[] = [];
    try {
      for (const { from, to } of moves) {
        renameSync(from, join(this.dir, to));
        moved.push(to);
      }
    } catch (error) {
      for (const path of moved) await rm(join(this.dir, path), { force: true });
      throw error;
    }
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
    const moves = this.#records ? await this.#finishParts(attempt, shard) : [];
    const traces = join(this.dir, STAGING, `${attempt}.${TRACES}`);
    if (existsSync(traces)) moves.push({ from: traces, to: join(TRACES, `${stemOf(shard)}.jsonl`) });
    const draft = await this.newDraft();
    await writeFile(draft, episodes, { flush: true }).catch(async (error: unknown) => {
      // On a full disk, the manifest needs the room.
      await rm(draft, { force: true });
      throw error;
    });
    await this.moveIn([...moves, { from: draft, to: join(EPISODES, `${stemOf(shard)}.arrow`) }]);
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
    const own = [...RESULT_FOLDERS, MANIFEST_FILE];
    if (!this.recorded?.fingerprint)
      for (const name of own) await rm(join(this.dir, name), { recursive: true, force: true });
    await this.close();
  }

  async #finishParts(attempt: string, shard: ShardName): Promise<Move[]> {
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
    return parts.map(({ path, part }) => ({
      from: path,
      to: join(TRAJECTORIES, partName(shard, part + 1, parts.length)),
    }));
  }

  async #recover(): Promise<void> {
    const { dir } = this;
    this.recorded = await findManifest(dir);
    const foreign = [...RESULT_FOLDERS, STAGING].find((name) => existsSync(join(dir, name)));
    if (!this.recorded && foreign) {
      throw new InputError(`${dir} has a folder "${foreign}" but no ${MANIFEST_FILE}. Choose an empty or new --out.`);
    }
    await rm(join(dir, STAGING), { recursive: true, force: true });
    for (const subfolder of RESULT_FOLDERS)
      for (const path of await listDrafts(dir, subfolder)) this.#leftovers.push(join(dir, path));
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
    const checks = join(dir, CHECKS, CHECKS_FILE);
    if (this.hasEpisodes && existsSync(checks)) this.checks = await readChecks(checks);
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

async function readChecks(path: string): Promise<CheckRecord> {
  try {
    return validate(checkRecordSchema, JSON.parse(await readFile(path, 'utf8')), path);
  } catch (error) {
    throw new InputError(`${path} cannot be read: ${messageOf(error)}`);
  }
}
