/**
 * The list of the files that a job's environments open on one worker. Hosts and threads append to it, and the worker
 * reads it. Each line is JSON, and is there before the file is opened:
 *
 *   ["/maps/3.txt", "1767225600000000000 512 8812"]          read, while it had this stamp
 *   ["/maps/all.db", "1767225600000000000 512 8813", true]   the same, in a mode that also allows writing
 *   ["/maps/extra.txt", ""]                                  missing, or no regular file
 *   ["/maps/log.txt", null]                                  written, renamed to, or removed
 */
import { appendFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

export type FileLogLine = [path: string, stamp: string | null, writable?: true];
export type FileUse = 'read' | 'writable' | 'written';

/** Of the reads, and of the writes, that one host or thread lists. */
const MAX_LINES = 20_000;

export function fileLogOf(scratchDir: string, jobKey: string): string {
  return join(scratchDir, `files-${jobKey}`);
}

/** When a file last changed, in nanoseconds, with its size and inode. Empty for anything but a regular file. */
export function fileStamp(path: string): string {
  try {
    const found = statSync(path, { bigint: true });
    return found.isFile() ? `${found.ctimeNs} ${found.size} ${found.ino}` : '';
  } catch {
    return '';
  }
}

export function parseStamp(stamp: string): { changedMs: number; bytes: number } {
  const [changedNs = 0, bytes = 0] = stamp.split(' ').map(Number);
  return { changedMs: changedNs / 1e6, bytes };
}

/** A thread's end of the list. python/stepwell/host/file_log.py is a host's. */
export class FileLog {
  /** What was last listed for each file. */
  readonly #stamps = new Map<string, string | null>();
  readonly #writable = new Set<string>();
  readonly #lines = { read: 0, written: 0 };

  constructor(private readonly path: string | undefined) {}

  note(path: string, use: FileUse): void {
    const kind = use === 'written' ? use : 'read';
    const last = this.#stamps.get(path);
    if (this.path === undefined || last === null || (kind === 'read' && this.#writable.has(path))) return;
    // Whatever the count, the worker must hear that a file which it is watching may be the environment's own.
    if (this.#lines[kind] >= MAX_LINES && (use === 'read' || last === undefined)) return;
    const stamp = kind === 'read' ? fileStamp(path) : null;
    if (stamp === last && use === 'read') return;
    const line: FileLogLine = use === 'writable' ? [path, stamp, true] : [path, stamp];
    appendFileSync(this.path, `${JSON.stringify(line)}\n`, { mode: 0o600 });
    this.#stamps.set(path, stamp);
    this.#lines[kind]++;
    if (use === 'writable') this.#writable.add(path);
  }
}
