import { join } from 'node:path';
import { expandHome } from '../core/home-path.js';

/** A path in the folder that holds what Stepwell keeps for this user: the generated token, and optimised models. */
export function inHome(name: string): string {
  return join(expandHome(process.env.STEPWELL_HOME || '~/.stepwell'), name);
}
