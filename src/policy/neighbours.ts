/** Finds the files that go with a model. Where its path is a link, they may lie beside the link or what it leads to. */
import { existsSync } from 'node:fs';
import { lstat, readdir, readlink, realpath } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, sep } from 'node:path';

/** The path of a file that exists, and then each one that it leads to through symbolic links. */
export async function aliasesOf(path: string): Promise<string[]> {
  if (!(await lstat(path)).isSymbolicLink()) return [path];
  const target = await readlink(path);
  // `join` would cancel a `..` against a folder that is itself a link.
  const next = isAbsolute(target) ? target : dirname(path) + sep + target;
  return [path, ...(await aliasesOf(join(await realpath(dirname(next)), basename(next))))];
}

/** The files that are named as one of `models` is with one of `endings` added, in any letter case. */
export async function namedAfter(models: readonly string[], endings: readonly string[]): Promise<string[]> {
  const found = [];
  for (const model of models) {
    const [folder, name] = [dirname(model), basename(model)];
    // A folder may let its files be opened, but not listed.
    const entries = await readdir(folder).catch(() =>
      endings.map((ending) => name + ending).filter((entry) => existsSync(join(folder, entry))),
    );
    const wanted = endings.map((ending) => (name + ending).toLowerCase());
    const isAnothers = (owner: string): boolean => owner !== name && entries.includes(owner) && entries.includes(name);
    const own = entries.filter(
      (entry) => wanted.includes(entry.toLowerCase()) && !isAnothers(entry.slice(0, name.length)),
    );
    found.push(...own.sort().map((entry) => join(folder, entry)));
  }
  return found;
}
