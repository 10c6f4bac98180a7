/** Turns `gym:`, `py:` and `exec:` names into the command that starts a host. */
import { accessSync, constants } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { InputError } from '../../core/errors.js';
import { expandHome } from '../../core/home-path.js';
import type { EnvRequest } from '../contract.js';
import { resolveEnvPath } from '../paths.js';

const PYTHON_HOST = fileURLToPath(new URL('../../../python/stepwell/host/__main__.py', import.meta.url));
const THREAD_VARIABLES = [
  'OMP_NUM_THREADS',
  'OPENBLAS_NUM_THREADS',
  'MKL_NUM_THREADS',
  'VECLIB_MAXIMUM_THREADS',
  'NUMEXPR_NUM_THREADS',
  'OPENCV_FOR_THREADS_NUM',
];

export type EnvPlace = Pick<EnvRequest, 'env' | 'root' | 'confined'>;

export interface HostCommand {
  kind: 'python' | 'program';
  file: string;
  args: string[];
  env: NodeJS.ProcessEnv;
  /** What to do when `file` cannot be run. */
  advice: string;
}

/** @throws InputError */
export function commandFor(request: EnvPlace): HostCommand {
  const [, scheme, target = ''] = /^(gym|py|exec):(.*)$/s.exec(request.env) ?? [];
  if (target === '') {
    throw new InputError(`"${request.env}" names nothing. Write gym:LunarLander-v3, py:./maze.py:make or exec:./sim.`);
  }
  if (scheme === 'exec') return program(resolveEnvPath(request, target));
  return python(scheme === 'gym' ? ['gym', target] : factoryOf(request, target));
}

function factoryOf(request: EnvPlace, target: string): string[] {
  const [, source, name] = /^(.+):([\p{ID_Start}_]\p{ID_Continue}*)$/u.exec(target) ?? [];
  if (source === undefined || name === undefined) {
    const example = `py:${target.replace(/:[^/]*$/, '')}:make`;
    throw new InputError(`${request.env} does not name the function that makes the environment. Write ${example}.`);
  }
  if (source.endsWith('.py') || source.includes('/'))
    return [request.confined ? 'own-file' : 'file', resolveEnvPath(request, source), name];
  if (request.confined) {
    // Otherwise a job could call any installed function, with arguments of its choosing.
    throw new InputError(
      `A worker runs only factories in its folder of environments, and ${source} is not a file there. ` +
        `Define a function that calls ${name} in a file in the folder given to --envs, and name that.`,
    );
  }
  return ['module', source, name];
}

function program(file: string): HostCommand {
  try {
    accessSync(file, constants.X_OK);
  } catch {
    throw new InputError(`${file} is not executable. Name the built program, or run chmod +x on it.`);
  }
  const advice = 'Check that it was built for this machine, or that its #! line names an installed interpreter.';
  return { kind: 'program', file, args: [], env: environment(), advice };
}

export function pythonFile(): string {
  const { STEPWELL_PYTHON, VIRTUAL_ENV, CONDA_PREFIX } = process.env;
  const prefix = VIRTUAL_ENV || CONDA_PREFIX;
  const file = STEPWELL_PYTHON || (prefix ? join(prefix, 'bin', 'python') : 'python3');
  // The host starts in another folder than the one that a relative path was meant for.
  return file.includes('/') ? resolve(expandHome(file)) : file;
}

function python(target: string[]): HostCommand {
  return {
    kind: 'python',
    file: pythonFile(),
    // Unbuffered, or a crash would lose the last lines printed.
    args: ['-u', PYTHON_HOST, ...target],
    // With random hashing, each host would walk a set of strings in an order of its own.
    env: { ...environment(), PYTHONHASHSEED: process.env.PYTHONHASHSEED ?? '0' },
    advice: 'Activate the virtualenv that has your environment, or set STEPWELL_PYTHON to its Python.',
  };
}

/** Hosts already fill the cores, so a math library that took a thread for each core would slow them all. */
function environment(): NodeJS.ProcessEnv {
  const threads = process.env.OMP_NUM_THREADS || '1';
  const limits = Object.fromEntries(THREAD_VARIABLES.map((name) => [name, process.env[name] || threads]));
  return { ...limits, STEPWELL_TOKEN: undefined };
}
