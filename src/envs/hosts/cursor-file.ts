import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, rmSync, unlinkSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const CELLS_BYTES = 8;
const MAX_STACK_BYTES = 16_384;

export interface HostPosition {
  /** -1 when the host is in no slot, or does not say. */
  slot: number;
  /** Whether it is making an instance. */
  starting: boolean;
}

/**
 * Where a host is, in a file that can be read while the host is blocked or after it has died. A host that maps
 * it pays one store for each step.
 *
 *   0        4          8
 *   | slot   | starting | a stack trace, if the host writes one as it dies
 *   | int32  | int32    | UTF-8
 */
export class CursorFile {
  readonly fd: number;
  readonly #cells = Int32Array.of(-1, 0);

  /** With no `path` the file is nameless, and only a host that inherits `fd` can have it. */
  constructor(readonly path?: string) {
    const name = path ?? join(tmpdir(), `stepwell-cursor-${randomUUID()}`);
    this.fd = openSync(name, 'wx+', 0o600);
    if (!path) unlinkSync(name);
    // The host shares the file's offset, so this also leaves it where a stack trace belongs.
    writeSync(this.fd, this.#cells);
  }

  read(): HostPosition {
    readSync(this.fd, this.#cells, 0, CELLS_BYTES, 0);
    return { slot: this.#cells[0]!, starting: this.#cells[1] === 1 };
  }

  stack(): string {
    const bytes = Buffer.alloc(MAX_STACK_BYTES);
    const text = bytes.toString('utf8', 0, readSync(this.fd, bytes, 0, bytes.length, CELLS_BYTES));
    // Python's dump ends with every native module that is loaded, and holds the frames of the host itself.
    const noise = /^Extension modules: |\/stepwell\/host\/\w+\.py"|^\s*$/;
    return text
      .split('\n')
      .filter((line) => !noise.test(line))
      .join('\n');
  }

  close(): void {
    closeSync(this.fd);
    if (this.path) rmSync(this.path, { force: true });
  }
}
