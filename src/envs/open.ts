import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { InputError } from '../core/errors.js';
import { didYouMean } from '../core/suggest.js';
import { BUILT_IN_NAMES, openBuiltIn } from './builtins/open.js';
import type { EnvRequest, OpenEnv } from './contract.js';

/** Each kind of environment is imported only when it is asked for, since every thread pays for its own imports. */
export const openEnv: OpenEnv = async (request, cursor) => {
  if (BUILT_IN_NAMES.includes(request.env)) return openBuiltIn(request);
  if (/^(gym|py|exec):/.test(request.env)) return (await import('./hosts/open.js')).openHost(request);
  if (/\.[cm]?[jt]s$/.test(request.env)) return (await import('./modules/open.js')).openModule(request, cursor);
  throw new InputError(`Unknown environment "${request.env}".${adviceFor(request)}`);
};

function adviceFor({ env, root, confined }: EnvRequest): string {
  if (/\.py(:\w+)?$/.test(env)) return ` Name a Python factory as py:${env.endsWith('.py') ? `${env}:make` : env}.`;
  const isLocal = (path: string): boolean => !confined && env !== '' && existsSync(resolve(root, path));
  const module = ['.ts', '.js', '.mjs'].map((extension) => env + extension).find(isLocal);
  const bare = env.replace(/-v\d+$/, '').toLowerCase();
  const namesake = BUILT_IN_NAMES.find((name) => name.toLowerCase().startsWith(`${bare}-v`));
  const likely = module ?? namesake;
  const nearest = likely ? ` Did you mean ${likely}?` : didYouMean(env, BUILT_IN_NAMES);
  const gym = /^[\w/:.-]+-v\d+$/.test(env) ? ` For Gymnasium's environment of that name, use gym:${env}.` : '';
  return (
    `${nearest}${gym}\nThe built-ins are ${BUILT_IN_NAMES.join(', ')}. Anything else is a module (./maze.ts, .js or .mjs), ` +
    `a Gymnasium id (gym:LunarLander-v3), a Python factory (py:./maze.py:make) or a program (exec:./sim).`
  );
}
