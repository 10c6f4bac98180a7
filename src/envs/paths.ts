import { realpathSync, statSync } from 'node:fs';
import { isAbsolute, relative, resolve, sep } from 'node:path';
import { InputError, messageOf } from '../core/errors.js';
import { didYouMeanFile } from '../core/suggest.js';
import type { EnvRequest } from './contract.js';

function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== '..' && !isAbsolute(way);
}

/**
 * The real path of a file that an environment's name points to.
 *
 * @throws InputError when there is no such file, or the request is confined and the path or a link leads out of its root.
 */
export function resolveEnvPath({ root, confined }: Pick<EnvRequest, 'root' | 'confined'>, path: string): string {
  const full = resolve(root, path);
  const outside = new InputError(
    `${path} is outside this worker's folder of environments. ` +
      `Put the file in the folder given to the worker's --envs, and name it by its path from there.`,
  );
  // Refused before the disk is asked, so that the answer says nothing about which files exist outside.
  if (confined && !isInside(resolve(root), full)) throw outside;
  let real: string;
  try {
    real = realpathSync(full);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code !== 'ENOENT' && code !== 'ENOTDIR') throw new InputError(`Cannot read ${path}: ${messageOf(error)}`);
    const start = confined ? "the folder given to the worker's --envs" : root;
    // A worker does not list its files to whoever submits.
    const nearest = confined ? '' : didYouMeanFile(full);
    throw new InputError(
      `There is no file ${full}.${nearest}${isAbsolute(path) ? '' : ` The path ${path} starts from ${start}.`}`,
    );
  }
  if (confined && !isInside(realpathSync(root), real)) throw outside;
  if (!statSync(real).isFile()) throw new InputError(`${full} is not a file. Name the environment's own file.`);
  return real;
}
