/** The `node:fs` that a module's own files import. It lists what they open, and is otherwise Node's. */
import fs from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { FileLog } from '../file-log.js';

const READERS = ['readFile', 'createReadStream', 'open'];
/** With the place of the argument that names what is written. */
const WRITERS = new Map([
  ...['writeFile', 'appendFile', 'createWriteStream', 'truncate', 'rm', 'unlink'].map((name) => [name, 0] as const),
  ...['rename', 'copyFile', 'cp', 'link', 'symlink'].map((name) => [name, 1] as const),
]);

export function loggedFs(log: FileLog): typeof fs {
  const promises = logged(fs.promises, log, {});
  return logged(fs, log, { promises });
}

function logged<T extends object>(module: T, log: FileLog, replaced: Record<string, unknown>): T {
  const members = new Map<string | symbol, unknown>(Object.entries(replaced));
  for (const name of [...READERS, ...WRITERS.keys()]) {
    for (const key of [name, `${name}Sync`].filter((each) => each in module)) {
      const original = Reflect.get(module, key) as (...args: unknown[]) => unknown;
      members.set(key, (...args: unknown[]) => {
        const path = pathOf(args[WRITERS.get(name) ?? 0]);
        const writes = WRITERS.has(name) || (name === 'open' && allowsWriting(args[1]));
        if (path !== undefined) log.note(path, writes ? 'written' : 'read');
        return original(...args);
      });
    }
  }
  return new Proxy(module, { get: (target, key): unknown => members.get(key) ?? Reflect.get(target, key) });
}

/** Undefined for a descriptor or a handle. */
function pathOf(given: unknown): string | undefined {
  if (given instanceof URL) return given.protocol === 'file:' ? fileURLToPath(given) : undefined;
  return typeof given === 'string' || Buffer.isBuffer(given) ? resolve(given.toString()) : undefined;
}

function allowsWriting(flags: unknown): boolean {
  if (typeof flags === 'number') return (flags & (fs.constants.O_WRONLY | fs.constants.O_RDWR)) !== 0;
  return typeof flags === 'string' && /[wa+]/.test(flags);
}
