import { spawn } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { InputError, messageOf } from '../core/errors.js';

/**
 * Starts a shell that runs `script`, with `argument` as `$1`, when its input closes. The kernel closes that pipe
 * however this thread or process ends, SIGKILL included. Returns the function that has it run now.
 */
export function startReaper(script: string, argument: string): () => Promise<void> {
  const reaper = spawn('/bin/sh', ['-c', `read _; ${script}`, 'stepwell-reaper', argument], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  const done = new Promise<void>((resolve) => reaper.once('exit', () => resolve()).once('error', () => resolve()));
  return () => {
    reaper.stdin.destroy();
    return done;
  };
}

export interface Scratch {
  dir: string;
  close(): Promise<void>;
}

/** A private temporary folder that does not outlive its owner. */
export function createScratch(): Scratch {
  // It may hold a socket, whose whole path must fit in about 100 bytes.
  const parent = Buffer.byteLength(tmpdir()) < 70 ? tmpdir() : '/tmp';
  try {
    const dir = mkdtempSync(join(parent, 'stepwell-'));
    return { dir, close: startReaper('command -p rm -rf -- "$1"', dir) };
  } catch (error) {
    throw new InputError(
      `A temporary folder cannot be made in ${parent} (${messageOf(error)}). Set TMPDIR to another.`,
    );
  }
}
