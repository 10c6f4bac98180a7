import { homedir } from 'node:os';
import { join } from 'node:path';

/** A path in the folder that holds what Stepwell keeps for this user: the generated token, and optimised models. */
export function inHome(name: string): string {
  return join(process.env.STEPWELL_HOME || join(homedir(), '.stepwell'), name);
}
