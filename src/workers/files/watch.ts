/**
 * What one worker knows of the files that one job's environments read. It follows their list, hashes each file once
 * for each stamp that it has, and keeps what the scheduler has yet to be told.
 */
import { createReadStream, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { CHANGED, MAX_ENV_FILES } from '../../core/env-files.js';
import { fileStamp, parseStamp, type FileLogLine } from '../../envs/file-log.js';
import { hashFile, MAX_WHOLE_BYTES } from './hash.js';

/** Once its files take this much to hash, a job watches no further ones. */
const MAX_HASHED_BYTES = 4 * 2 ** 30;
/** Between so many, the worker's heartbeat gets its turn. */
const FILES_AT_ONCE = 100;
const MAX_WRITTEN = 100_000;
/** So many files are all looked at every time. With more, those that have not been opened again get a share of the time. */
const FEW_FILES = 300;
const LOOKING_SHARE = 0.02;

const CODE = /\.(py|[cm]?[jt]sx?)$/;
const NEVER_DATA = /^\/(dev|proc|sys)\/|\/(node_modules|\.git|[^/]+\.egg-info)\//;
/** Outside the job's root, these belong to the machine, and may differ between workers that play alike. */
const SYSTEM = /^\/(etc|run|bin|lib\w*|var\/(run|cache|log)|usr\/(local\/)?(bin|lib\w*|share))\//;

interface Watched {
  /** The stamps with which it has been opened since it was last looked at. */
  opened: Set<string>;
  stamp?: string;
  hash?: string;
}

export class FileWatch {
  /** Hashes, and files that the environment has written, by name. The caller removes those that it has passed on. */
  readonly read = new Map<string, string>();
  readonly written = new Set<string>();
  readonly #files = new Map<string, Watched>();
  readonly #own = new Set<string>();
  /** Those that changed after the job began and before they were first read, with the stamp that they had then. */
  readonly #late = new Map<string, string>();
  readonly #root: string;
  readonly #hiddenInHome = join(homedir(), '.x').slice(0, -1);
  readonly #startMs = Date.now();
  #offset = 0;
  #bytes = 0;
  #nextRoundMs = 0;

  constructor(
    private readonly log: string,
    root: string,
  ) {
    this.#root = join(realPathOf(root), '/');
  }

  /** Whether something other than the environment's Python or JavaScript has been writing files that it reads. */
  get disturbed(): boolean {
    return this.#late.size > 0;
  }

  /** Takes the new lines of the list. */
  async follow(): Promise<void> {
    const bytes = await buffer(createReadStream(this.log, { start: this.#offset }));
    const end = bytes.lastIndexOf('\n') + 1;
    this.#offset += end;
    for (const line of bytes.toString('utf8', 0, end).split('\n').slice(0, -1)) {
      const [path, stamp] = JSON.parse(line) as FileLogLine;
      const name = this.#nameOf(path);
      if (name === undefined || this.#own.has(name)) continue;
      if (stamp === null) this.#disown(name);
      else this.#noteRead(name, stamp);
    }
  }

  /** Watches files that the job has been played with, here or elsewhere. */
  expect(names: string[]): void {
    for (const name of names) {
      const late = this.#late.get(name);
      const known = this.#files.has(name) || this.#own.has(name);
      // Another machine may keep what is outside the root in another place.
      if (known || (late === undefined && isAbsolute(name) && !fileStamp(name))) continue;
      this.#files.set(name, { opened: new Set(late === undefined ? [] : [late]) });
    }
  }

  /**
   * Looks at the files that have been opened and, now and then, at all data, which may be open still. Code that is
   * not loaded again has no effect, so only a `thorough` look includes it.
   */
  async look(thorough: boolean): Promise<void> {
    // A late file is usually the work of a program that the environment runs. Late code is an edit.
    for (const name of this.#late.keys()) {
      if (CODE.test(name) && !isAbsolute(name) && !this.#files.has(name)) this.read.set(name, CHANGED);
    }
    this.#late.clear();
    const startMs = performance.now();
    const round = this.#files.size <= FEW_FILES || startMs >= this.#nextRoundMs;
    const due = [...this.#files].filter(
      ([name, { opened, stamp }]) =>
        opened.size > 0 ||
        stamp === undefined ||
        ((thorough || (round && !CODE.test(name))) && fileStamp(resolve(this.#root, name)) !== stamp),
    );
    if (round) this.#nextRoundMs = startMs + (performance.now() - startMs) / LOOKING_SHARE;
    for (const [index, [name, file]] of due.entries()) {
      if (index % FILES_AT_ONCE === FILES_AT_ONCE - 1) await nextTurn();
      await this.#examine(name, file);
    }
    // A file may have changed just now because the environment wrote it.
    if (due.length > 0) await this.follow();
  }

  async #examine(name: string, file: Watched): Promise<void> {
    const path = resolve(this.#root, name);
    const stamp = fileStamp(path);
    // What it held at any other stamp can no longer be known.
    const missed = [...file.opened].some((opened) => opened !== stamp && opened !== file.stamp);
    file.opened.clear();
    if (stamp === file.stamp && !missed) return;
    const { bytes } = parseStamp(stamp);
    const unknowable = missed || !stamp || (bytes > MAX_WHOLE_BYTES && file.stamp !== undefined);
    const hash = unknowable ? CHANGED : await hashFile(path, bytes);
    const same = (file.hash ?? hash) === hash && fileStamp(path) === stamp;
    Object.assign(file, { stamp, hash: same ? hash : CHANGED });
    this.read.set(name, file.hash!);
  }

  #noteRead(name: string, stamp: string): void {
    const file = this.#files.get(name);
    if (file) return void (stamp !== file.stamp && file.opened.add(stamp));
    if (!stamp || this.#files.size >= MAX_ENV_FILES || this.#bytes >= MAX_HASHED_BYTES) return;
    if (NEVER_DATA.test(realPathOf(resolve(this.#root, name)))) return;
    const { changedMs, bytes } = parseStamp(stamp);
    // A time in the future comes from a file server's clock, and says nothing.
    if (changedMs > this.#startMs + 1 && changedMs <= Date.now() + 1) return void this.#late.set(name, stamp);
    this.#bytes += Math.min(bytes, MAX_WHOLE_BYTES);
    this.#files.set(name, { opened: new Set([stamp]) });
  }

  #disown(name: string): void {
    const watched = this.#files.has(name);
    // Code that was loaded first and written afterwards is being edited, whoever does it.
    if (watched ? CODE.test(name) : this.#own.size >= MAX_WRITTEN) return;
    for (const known of [this.#files, this.#late, this.read]) known.delete(name);
    this.#own.add(name);
    this.written.add(name);
  }

  /** Undefined for a file that is never watched. */
  #nameOf(path: string): string | undefined {
    const inside = path.startsWith(this.#root);
    if (NEVER_DATA.test(path) || (!inside && (SYSTEM.test(path) || path.startsWith(this.#hiddenInHome)))) return;
    return inside ? path.slice(this.#root.length) : path;
  }
}

function realPathOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return resolve(path);
  }
}
