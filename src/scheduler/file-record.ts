import { CHANGED, MAX_ENV_FILES, type EnvFiles, type FilesReport } from '../core/env-files.js';

const MAX_WRITTEN = 100_000;

/** The one version of each of its environment's files that a job is played with: the first that any worker played. */
export class FileRecord {
  readonly #hashes: Map<string, string>;
  readonly #written = new Set<string>();
  #plain: EnvFiles | undefined;

  constructor(recorded?: EnvFiles) {
    this.#hashes = new Map(Object.entries(recorded ?? {}));
    this.#plain = recorded;
  }

  /** The same object until the record changes. Undefined while it is empty. */
  get hashes(): EnvFiles | undefined {
    return this.#hashes.size === 0 ? undefined : (this.#plain ??= Object.fromEntries(this.#hashes));
  }

  /** Gives the files that differ. Nothing is recorded from a worker that has any, as all that it read is in doubt. */
  take({ read, written, played }: FilesReport): string[] {
    const before = this.#hashes.size;
    for (const name of written) {
      if (this.#hashes.delete(name) || this.#written.size < MAX_WRITTEN) this.#written.add(name);
    }
    const left = this.#hashes.size;
    const watched = Object.entries(read).filter(([name]) => !this.#written.has(name));
    const differing = watched.flatMap(([name, hash]) =>
      hash === CHANGED || (this.#hashes.get(name) ?? hash) !== hash ? name : [],
    );
    if (played && differing.length === 0) {
      for (const [name, hash] of watched) if (this.#hashes.size < MAX_ENV_FILES) this.#hashes.set(name, hash);
    }
    if (left !== before || left !== this.#hashes.size) this.#plain = undefined;
    return differing;
  }
}
