/** SQLite keeps a database's latest changes in a file beside it, and may leave the database itself as it was. */
import { statSync } from 'node:fs';

export interface Journal {
  path: string;
  bytes: number;
  modifiedMs: number;
}

/** Undefined unless there are such changes. Reading a database makes no journal, or an empty one. */
export function journalOf(database: string): Journal | undefined {
  for (const path of [`${database}-wal`, `${database}-journal`]) {
    try {
      const found = statSync(path, { throwIfNoEntry: false });
      if (found?.isFile() && found.size > 0) return { path, bytes: found.size, modifiedMs: found.mtimeMs };
    } catch {
      // The name is too long, or its folder cannot be read, so SQLite has none either.
    }
  }
  return undefined;
}
