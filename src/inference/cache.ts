/**
 * Optimised copies of large models, with what was found out about them, so that a later load skips both.
 *
 *   CACHE/KEY/model.onnx, weights, facts.json       CACHE/draft-…/ while one is being written
 */
import { createHash } from 'node:crypto';
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';

/** Raise it when what is stored, or how it is worked out, changes. */
const FORMAT = 3;
const MAX_ENTRIES = 16;
const MAX_BYTES = 4 * 2 ** 30;
/** A draft this old was left by a server that was killed. */
const STALE_DRAFT_MS = 3_600_000;
const DRAFT_PREFIX = 'draft-';

/** One model's place in the cache. `F` is what is stored beside it, as JSON. Every method may throw a file error. */
export class CacheEntry<F> {
  readonly #dir: string;

  /** `identity` is all that the optimised model depends on, other than the processor. */
  constructor(
    private readonly cacheDir: string,
    identity: readonly (string | Uint8Array)[],
  ) {
    const key = createHash('sha256').update(`${FORMAT} ${process.arch} ${cpus()[0]?.model}`);
    for (const part of identity) key.update(`\0${part.length}\0`).update(part);
    this.#dir = join(cacheDir, key.digest('hex').slice(0, 32));
  }

  get modelPath(): string {
    return join(this.#dir, 'model.onnx');
  }

  read(): F | undefined {
    if (!statSync(this.#dir, { throwIfNoEntry: false })) return undefined;
    const now = new Date();
    utimesSync(this.#dir, now, now);
    return JSON.parse(readFileSync(join(this.#dir, 'facts.json'), 'utf8')) as F;
  }

  /** `save` writes the model at the path that it is given, and returns the facts. Readers see all of it or none. */
  async write(save: (modelPath: string) => Promise<F>): Promise<void> {
    mkdirSync(this.cacheDir, { recursive: true, mode: 0o700 });
    const draft = mkdtempSync(join(this.cacheDir, DRAFT_PREFIX));
    try {
      const facts = await save(join(draft, 'model.onnx'));
      writeFileSync(join(draft, 'facts.json'), JSON.stringify(facts));
      rmSync(this.#dir, { recursive: true, force: true });
      renameSync(draft, this.#dir);
    } finally {
      rmSync(draft, { recursive: true, force: true });
    }
    this.#prune();
  }

  /** Keeps this entry and those used last. A session keeps its mapped files when their names are gone. */
  #prune(): void {
    const entries = readdirSync(this.cacheDir)
      .filter((name) => /^[0-9a-f]{32}$/.test(name) || name.startsWith(DRAFT_PREFIX))
      .map((name) => ({ name, dir: join(this.cacheDir, name), usedMs: statSync(join(this.cacheDir, name)).mtimeMs }))
      .sort((a, b) => b.usedMs - a.usedMs);
    let [count, bytes] = [0, 0];
    for (const { name, dir, usedMs } of entries) {
      let keep = Date.now() - usedMs < STALE_DRAFT_MS;
      if (!name.startsWith(DRAFT_PREFIX)) {
        for (const file of readdirSync(dir)) bytes += statSync(join(dir, file)).size;
        keep = ++count <= MAX_ENTRIES && bytes <= MAX_BYTES;
      }
      if (!keep && dir !== this.#dir) rmSync(dir, { recursive: true, force: true });
    }
  }
}
