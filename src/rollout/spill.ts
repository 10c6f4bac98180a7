import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readvSync, unlinkSync, writevSync } from 'node:fs';
import { join } from 'node:path';
import { StepwellError } from '../core/errors.js';
import { unwritable } from '../runs/parts.js';

/** A file for rows that do not fit in memory. It has no name, so nothing is left of it however its thread ends. */
export class SpillFile {
  #descriptor: number | undefined;
  #bytes = 0;

  constructor(private readonly dir: string) {}

  /** Returns the position to read the arrays from. */
  append(arrays: readonly NodeJS.ArrayBufferView[]): number {
    const position = this.#bytes;
    try {
      if (this.#descriptor === undefined) {
        const path = join(this.dir, `stepwell-spill-${randomUUID()}`);
        this.#descriptor = openSync(path, 'wx+', 0o600);
        unlinkSync(path);
      }
      this.#bytes += writevSync(this.#descriptor, arrays, position);
      if (this.#bytes - position < byteLength(arrays)) throw new Error('the disk is full');
    } catch (error) {
      throw unwritable(this.dir, error);
    }
    return position;
  }

  read(position: number, arrays: readonly NodeJS.ArrayBufferView[]): void {
    const bytes = readvSync(this.#descriptor!, arrays, position);
    if (bytes < byteLength(arrays)) throw new StepwellError(`A file in ${this.dir} has lost what was written to it.`);
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }
}

function byteLength(arrays: readonly ArrayBufferView[]): number {
  return arrays.reduce((sum, array) => sum + array.byteLength, 0);
}
