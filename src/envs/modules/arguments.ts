import { InputError } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import type { EnvRequest } from '../contract.js';

export type Factory = (args: EnvRequest['args']) => unknown;

/**
 * Makes an instance, and watches which arguments it takes. A module declares none, so a misspelt one would otherwise
 * leave the default in force without a word. One that its source `mentions` may yet be read, in a reset or a step.
 *
 * @throws InputError when it passed over an argument, and looked in vain for one of nearly that name.
 */
export async function makeWatched(
  factory: Factory,
  { env, args }: EnvRequest,
  mentions: (name: string) => boolean,
): Promise<unknown> {
  const unread = new Set(Object.keys(args));
  // A module that freezes its arguments keeps the prototype, and may add to this at every step.
  const lacking = new Set<string>();
  // Accessors and a prototype do the watching, since a proxy could not be cloned or sent to another thread.
  const noteLack = (target: object, name: string | symbol): unknown => {
    if (typeof name === 'string' && !(name in target)) lacking.add(name);
    return Reflect.get(target, name);
  };
  const watched = Object.create(new Proxy({}, { get: noteLack })) as EnvRequest['args'];
  for (const [name, value] of Object.entries(structuredClone(args))) {
    const set = (to: unknown): unknown => Object.defineProperty(watched, name, { value: to, writable: true });
    const get = (): unknown => (unread.delete(name), value);
    Object.defineProperty(watched, name, { get, set, enumerable: true, configurable: true });
  }
  const made = await factory(watched);
  Reflect.setPrototypeOf(watched, Object.prototype);
  for (const name of unread) {
    const hint = didYouMean(name, [...lacking]);
    if (!hint || mentions(name)) continue;
    throw new InputError(`${env} did not read the argument "${name}".${hint} If not, give both.`);
  }
  return made;
}
