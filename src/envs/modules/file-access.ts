/** The `node:fs` and the `import()` that a module's own files get. They list what is opened, and are otherwise Node's. */
import fs from 'node:fs';
import { isAbsolute, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { fileStamp, type FileLog, type FileUse } from '../file-log.js';

const READERS = ['readFile', 'createReadStream', 'open'];
/** With the place of the argument that names what is written. */
const WRITERS = new Map([
  ...['writeFile', 'appendFile', 'createWriteStream', 'truncate', 'rm', 'unlink'].map((name) => [name, 0] as const),
  ...['rename', 'copyFile', 'cp', 'link', 'symlink'].map((name) => [name, 1] as const),
]);

/** By path, the stamp of each file that this thread has imported, as it was the first time. */
const imported = new Map<string, string>();

export interface FileAccess {
  fs: typeof fs;
  /** Gives what to import for a specifier that was not known when the module was compiled. */
  locate(specifier: unknown): unknown;
}

export function fileAccess(log: FileLog): FileAccess {
  const promises = logged(fs.promises, log, {});
  return { fs: logged(fs, log, { promises }), locate: (specifier) => locate(specifier, log) };
}

function locate(specifier: unknown, log: FileLog): unknown {
  const text = String(specifier);
  const url = isAbsolute(text) ? pathToFileURL(text) : text.startsWith('file:') ? new URL(text) : undefined;
  if (!url) return specifier;
  const path = fileURLToPath(url);
  log.note(path, 'read');
  const stamp = fileStamp(path);
  if (!imported.has(path)) imported.set(path, stamp);
  if (imported.get(path) === stamp) return specifier;
  // Node would go on giving what the file held before.
  url.searchParams.set('stamp', stamp);
  return url.href;
}

function logged<T extends object>(module: T, log: FileLog, replaced: Record<string, unknown>): T {
  const members = new Map<string | symbol, unknown>(Object.entries(replaced));
  for (const name of [...READERS, ...WRITERS.keys()]) {
    for (const key of [name, `${name}Sync`].filter((each) => each in module)) {
      const original = Reflect.get(module, key) as (...args: unknown[]) => unknown;
      members.set(key, (...args: unknown[]) => {
        const path = pathOf(args[WRITERS.get(name) ?? 0]);
        const use = WRITERS.has(name) ? 'written' : name === 'open' ? useOf(args[1]) : 'read';
        if (path !== undefined) log.note(path, use);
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

function useOf(flags: unknown): FileUse {
  if (typeof flags === 'string') return /[wa]/.test(flags) ? 'written' : flags.includes('+') ? 'writable' : 'read';
  if (typeof flags !== 'number') return 'read';
  const { O_WRONLY, O_TRUNC, O_CREAT, O_APPEND, O_RDWR } = fs.constants;
  return flags & (O_WRONLY | O_TRUNC | O_CREAT | O_APPEND) ? 'written' : flags & O_RDWR ? 'writable' : 'read';
}
