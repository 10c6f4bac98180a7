import { start } from '../support/cli.js';
import { logged } from '../support/cluster.js';

/** As `openssl rand -base64` makes them, with the characters that mean something in a URL. */
export const TOKEN = 'c2Vj+cmV0/dG9rZW4=';

/** `stepwell serve` on a free port, with the files in `cwd` as its environments. */
export async function serve(cwd) {
  const env = { STEPWELL_TOKEN: TOKEN };
  const role = start('serve --port 0 --threads 1', { cwd, env });
  const stop = () => (role.child.kill('SIGKILL'), role.done);
  const { url } = await logged(role, 'Scheduler listening');
  return { url, env, stop };
}
