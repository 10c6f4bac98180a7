import { InputError } from '../core/errors.js';
import { matches } from '../core/pattern.js';

/** `*` does not stand for `..` or `:`, by which a name could lead somewhere that the pattern did not mean. */
const SAFE_TEXT = '(?:(?!\\.\\.)[^:])*';

/**
 * Whether a cluster's worker may load an environment. With no patterns it may load any built-in, any file in its
 * folder of environments, and any id that Gymnasium knows by itself. In a pattern, `*` stands for any text.
 *
 * @throws InputError
 */
export function assertAllowed(env: string, patterns: readonly string[]): void {
  if (patterns.some((pattern) => matches(pattern, env, SAFE_TEXT))) return;
  if (patterns.length > 0) {
    throw new InputError(`This worker does not run ${env}. Its operator allows only ${patterns.join(', ')} (--allow).`);
  }
  if (/^gym:.*:/s.test(env)) {
    throw new InputError(`${env} would import a Python module, which a worker does only if its --allow lists the id.`);
  }
}
