/**
 * A shell leaves `~` alone after `=` or `:` and in quotes, and nothing expands it in a file or a program. So whatever
 * takes a path from its own user does. A server never does so for a client, whose home is another.
 */
import { homedir } from 'node:os';

/** Anything but text is left for the check that will refuse it. */
export function expandHome<P extends string | undefined>(path: P): P {
  return (typeof path === 'string' ? path.replace(/^~(?=\/|$)/, homedir) : path) as P;
}

/** For an environment's name, as in `~/maze.ts`, `py:~/maze.py:make` or `exec:~/sim`. */
export function expandHomeInEnv(env: string): string {
  return env.replace(/^(py:|exec:)?(~\/.*)$/s, (_, scheme: string = '', path: string) => scheme + expandHome(path));
}
