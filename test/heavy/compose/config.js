import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { ROOT } from '../../support/cli.js';

/** The path of the test tool that a script obtains. */
export function tool(script) {
  return execFileSync(join(ROOT, 'scripts', script), { encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] }).trim();
}

/** What the real Docker Compose makes of the files, given no variables but `variables`. */
export function composeConfig(files, variables = {}) {
  const args = [...files.flatMap((file) => ['-f', file]), '--env-file', '/dev/null', 'config', '--format', 'json'];
  return JSON.parse(execFileSync(tool('compose.sh'), args, { cwd: ROOT, env: variables, stdio: 'pipe' }));
}
