/**
 * What one worker knows of the files that one job's environments read. It follows their list, hashes each file once
 * for each stamp that it has, and keeps what the scheduler has yet to be told.
 */
import { createReadStream, existsSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { ABSENT, CHANGED, MAX_ENV_FILES, type EnvFiles } from '../../core/env-files.js';
import { fileStamp, parseStamp, type FileLogLine } from '../../envs/file-log.js';
import { hashFile, MAX_WHOLE_BYTES } from './hash.js';
import { journalOf } from './journal.js';

/** Once its files take this much to hash, a job watches no further ones. */
const MAX_HASHED_BYTES = 4 * 2 ** 30;
/** Between so many, the worker's heartbeat gets its turn. */
const FILES_AT_ONCE = 100;
const MAX_WRITTEN = 100_000;
/** This leaves room for the files that are there. */
const MAX_ABSENT = MAX_ENV_FILES / 2;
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
  /** What the job has been played with, here or elsewhere. */
  recorded?: string;
  /** Whether it has been opened in a mode that allows writing. */
  writable?: boolean;
}

export class FileWatch {
  /** Hashes, and files that the environment has written, by name. The caller removes those that it has passed on. */
  readonly read = new Map<string, string>();
  readonly written = new Set<string>();
  readonly #files = new Map<string, Watched>();
  readonly #own = new Set<string>();
  /** Those that changed after the job began and before they were first read, with the stamp that they had then. */
  readonly #late = new Map<string, string>();
  /** Those that were missing when they were first opened. */
  readonly #absent = new Set<string>();
  /** The patterns of those that the environment then made. */
  readonly #caches = new Set<string>();
  readonly #root: string;
  readonly #hiddenInHome = join(homedir(), '.x').slice(0, -1);
  readonly #startMs = Date.now();
  #offset = 0;
  #bytes = 0;
  #nextRoundMs = 0;
  #nextRehashMs = 0;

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
      const [path, stamp, writable = false] = JSON.parse(line) as FileLogLine;
      const name = this.#nameOf(path);
      if (name === undefined || this.#own.has(name)) continue;
      if (stamp === null) this.#disown(name);
      else this.#noteRead(name, stamp, writable);
    }
  }

  /** Watches files that the job has been played with, here or elsewhere. */
  expect(hashes: EnvFiles): void {
    for (const [name, recorded] of Object.entries(hashes)) {
      const late = this.#late.get(name);
      const file = this.#files.get(name);
      if (file) file.recorded = recorded;
      if (recorded === ABSENT) this.#absent.add(name);
      const known = file !== undefined || this.#own.has(name);
      // Another machine may keep what is outside the root in another place.
      if (known || (late === undefined && isAbsolute(name) && !fileStamp(name))) continue;
      this.#files.set(name, { opened: new Set(late === undefined ? [] : [late]), recorded });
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
      ([name, { opened, stamp, writable }]) =>
        opened.size > 0 ||
        (writable && round) ||
        stamp === undefined ||
        ((thorough || (round && !CODE.test(name))) && fileStamp(resolve(this.#root, name)) !== stamp),
    );
    if (round) this.#nextRoundMs = startMs + (performance.now() - startMs) / LOOKING_SHARE;
    for (const [index, [name, file]] of due.entries()) {
      if (index % FILES_AT_ONCE === FILES_AT_ONCE - 1) await nextTurn();
      await this.#examine(name, file);
    }
    await this.#rehashWritable();
    // A file may have changed just now because the environment wrote it.
    if (due.length > 0) await this.follow();
    // An episode that is under way may be about to make these, and the job may stop before that is reported.
    for (const name of this.#caches.size > 0 ? this.#absent : []) {
      if (this.#caches.has(patternOf(name)) && this.#files.get(name)?.hash === ABSENT) this.#disown(name);
    }
  }

  /** Writing through a memory map does not always change a file's stamp. */
  async #rehashWritable(): Promise<void> {
    const startMs = performance.now();
    if (startMs < this.#nextRehashMs) return;
    for (const [name, { writable, stamp, hash }] of this.#files) {
      if (!writable || !stamp || hash === CHANGED) continue;
      if ((await hashWithJournal(resolve(this.#root, name), parseStamp(stamp).bytes)) !== hash) this.#disown(name);
    }
    this.#nextRehashMs = startMs + (performance.now() - startMs) / LOOKING_SHARE;
  }

  async #examine(name: string, file: Watched): Promise<void> {
    const path = resolve(this.#root, name);
    const stamp = fileStamp(path);
    // What it held at any other stamp can no longer be known.
    const missed = [...file.opened].some((opened) => opened !== stamp && opened !== file.stamp);
    // Making a file again does not make up for its loss between two starts.
    const lost = file.stamp === undefined && file.opened.has('') && (file.recorded ?? ABSENT) !== ABSENT;
    const changed = missed || stamp !== (file.stamp ?? stamp);
    file.opened.clear();
    if (!lost && this.#isOwnWork(name, file, changed) && this.#disown(name)) return;
    if (stamp === file.stamp && !missed) return;
    const { bytes } = parseStamp(stamp);
    const unknowable = missed || lost || (bytes > MAX_WHOLE_BYTES && file.stamp !== undefined);
    const hash = unknowable ? CHANGED : stamp ? await hashWithJournal(path, bytes) : this.#hashOfMissing(name);
    const steady = fileStamp(path) === stamp;
    if (!lost && !steady && this.#isOwnWork(name, file, true) && this.#disown(name)) return;
    const same = (file.hash ?? hash) === hash && steady;
    Object.assign(file, { stamp, hash: same ? hash : CHANGED });
    this.read.set(name, file.hash!);
  }

  #hashOfMissing(name: string): string {
    return this.#absent.has(name) ? ABSENT : CHANGED;
  }

  /** Who changes a file cannot be seen. It is taken to be the environment, if that may write it or found it missing. */
  #isOwnWork(name: string, file: Watched, changed: boolean): boolean {
    if (changed) return file.writable === true || this.#absent.has(name);
    const journal = file.writable ? journalOf(realPathOf(resolve(this.#root, name))) : undefined;
    return journal !== undefined && (file.recorded === undefined || journal.modifiedMs > this.#startMs);
  }

  #noteRead(name: string, stamp: string, writable: boolean): void {
    const file = this.#files.get(name);
    if (file) {
      file.writable ||= writable;
      if (stamp !== file.stamp) file.opened.add(stamp);
      // It was written between the reading of the list and the look.
      if (writable && file.hash === CHANGED && file.stamp && file.recorded === undefined) this.#disown(name);
      return;
    }
    if (this.#files.size >= MAX_ENV_FILES || this.#bytes >= MAX_HASHED_BYTES) return;
    if (NEVER_DATA.test(realPathOf(resolve(this.#root, name)))) return;
    if (!stamp) {
      const special = existsSync(resolve(this.#root, name)) && !fileStamp(resolve(this.#root, name));
      if (special || isAbsolute(name) || this.#absent.size >= MAX_ABSENT) return;
      this.#absent.add(name);
    }
    const { changedMs, bytes } = parseStamp(stamp);
    // A time in the future comes from a file server's clock, and says nothing.
    if (changedMs > this.#startMs + 1 && changedMs <= Date.now() + 1) {
      return void (writable ? this.#disown(name) : this.#late.set(name, stamp));
    }
    this.#bytes += Math.min(bytes, MAX_WHOLE_BYTES);
    this.#files.set(name, { opened: new Set([stamp]), writable });
  }

  /** Gives whether the file now counts as the environment's own. */
  #disown(name: string): boolean {
    const watched = this.#files.has(name);
    const absent = this.#absent.delete(name);
    if (absent) this.#caches.add(patternOf(name));
    // Code that was loaded first and written afterwards is being edited, whoever does it.
    if (watched ? CODE.test(name) && !absent : this.#own.size >= MAX_WRITTEN) return false;
    for (const known of [this.#files, this.#late, this.read]) known.delete(name);
    this.#own.add(name);
    this.written.add(name);
    return true;
  }

  /** Undefined for a file that is never watched. */
  #nameOf(path: string): string | undefined {
    const inside = path.startsWith(this.#root);
    if (NEVER_DATA.test(path) || (!inside && (SYSTEM.test(path) || path.startsWith(this.#hiddenInHome)))) return;
    return inside ? path.slice(this.#root.length) : path;
  }
}

async function hashWithJournal(path: string, bytes: number): Promise<string> {
  const journal = journalOf(realPathOf(path));
  return (await hashFile(path, bytes)) + (journal ? await hashFile(journal.path, journal.bytes) : '');
}

/** The same for names that differ only in their numbers, decimal or hexadecimal. */
function patternOf(name: string): string {
  return name.replace(/[\da-f]+/g, (run) => (/\d/.test(run) ? '0' : run));
}

function realPathOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return resolve(path);
  }
}
