import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { InputError, messageOf } from '../core/errors.js';
import { expandHome } from '../core/home-path.js';
import { newToken } from '../core/token.js';
import { inHome } from './home.js';

/** Where a generated token is kept, so that this user's other commands on this machine find it. */
const tokenFile = (): string => expandHome(process.env.STEPWELL_TOKEN_FILE) || inHome('token');

/** The token that a scheduler demands: STEPWELL_TOKEN, else the saved one, which is generated the first time. */
export function serverToken(): { token: string; source: string } {
  const given = tokenFromEnvironment();
  if (given) return { token: given, source: 'STEPWELL_TOKEN' };
  const file = tokenFile();
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    if (!existsSync(file)) writeFileSync(file, `${newToken()}\n`, { mode: 0o600, flag: 'wx' });
    return { token: checked(readFileSync(file, 'utf8'), file), source: file };
  } catch (error) {
    throw new InputError(`A token cannot be kept in ${file} (${messageOf(error)}). Set STEPWELL_TOKEN instead.`);
  }
}

/** The token to show a scheduler, or none. A token that was saved unasked is never sent to another machine. */
export function clientToken(scheduler: string): string {
  const local = /^(localhost|127\.[\d.]+|\[::1\])$/.test(URL.parse(scheduler)?.hostname ?? '');
  const file = tokenFile();
  const meant = local || process.env.STEPWELL_TOKEN_FILE;
  return tokenFromEnvironment() ?? (meant && existsSync(file) ? checked(readFileSync(file, 'utf8'), file) : '');
}

function tokenFromEnvironment(): string | undefined {
  return process.env.STEPWELL_TOKEN ? checked(process.env.STEPWELL_TOKEN, 'STEPWELL_TOKEN') : undefined;
}

function checked(text: string, source: string): string {
  const token = text.trim();
  if (/^[\x21-\x7e]+$/.test(token)) return token;
  throw new InputError(`The token in ${source} must be printable ASCII with no spaces, as it travels in a header.`);
}
