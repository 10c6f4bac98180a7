import { existsSync, statSync } from 'node:fs';
import { dirname, relative, resolve, sep } from 'node:path';
import { InputError } from '../core/errors.js';

/** The files that a path, a folder or a glob stands for, in natural order: step-900 before step-1000. */
export async function expandPolicy(given: string): Promise<string[]> {
  if (given === 'random') return [given];
  const isFolder = statSync(given, { throwIfNoEntry: false })?.isDirectory();
  if (!isFolder && (existsSync(given) || !/[*?[{]/.test(given))) return [resolve(given)];
  const { glob } = await import('tinyglobby');
  // Folders that exist are no part of the pattern, as their names may hold brackets.
  let cwd = resolve(given);
  while (!existsSync(cwd)) cwd = dirname(cwd);
  const found = await glob(isFolder ? '**/*' : relative(cwd, given), { cwd, absolute: true });
  // A glob such as ckpt/* also matches the weights and sidecars that belong to the models.
  const models = found.filter((path) => path.toLowerCase().endsWith('.onnx'));
  if (models.length === 0) throw new InputError(`${given} ${isFolder ? 'holds' : 'matches'} no .onnx file.`);
  return models.sort(new Intl.Collator('en', { numeric: true }).compare);
}

/** Each file's name without `.onnx`, behind as many of its folders as it takes to tell it from the others. */
export function namesOf(paths: readonly string[]): Map<string, string> {
  const partsOf = (path: string): string[] => path.replace(/\.onnx$/i, '').split(sep);
  const names = new Map(paths.map((path) => [path, path]));
  let unnamed = paths.filter((path) => path !== 'random');
  for (let count = 1; unnamed.some((path) => partsOf(path).length >= count); count++) {
    const tails = new Map(paths.map((path) => [path, partsOf(path).slice(-count).join('/')]));
    const all = [...tails.values()];
    const isUnique = (path: string): boolean => all.indexOf(tails.get(path)!) === all.lastIndexOf(tails.get(path)!);
    for (const path of unnamed.filter(isUnique)) names.set(path, tails.get(path)!);
    unnamed = unnamed.filter((path) => !isUnique(path));
  }
  return names;
}
