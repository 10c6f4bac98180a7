import { isIPv6 } from 'node:net';
import { InputError } from './errors.js';

/** An IPv6 address gets its brackets. */
export function hostAndPort(host: string, port: number): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

/** Whether to listen on `host` is to listen on every address. */
export function isWildcard(host: string): boolean {
  return host === '0.0.0.0' || host === '::';
}

/**
 * `url` without a slash at its end. `source` is the flag or variable that gave it.
 *
 * @throws InputError unless it is an HTTP URL.
 */
export function baseUrl(url: string, source: string, example: string): string {
  if (/^https?:\/\//.test(url) && URL.canParse(url)) return url.replace(/\/+$/, '');
  throw new InputError(`${source} is "${url}", but should be a URL such as ${example}.`);
}
