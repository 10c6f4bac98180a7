import { randomBytes } from 'node:crypto';

/** Ids sort by age. */
export function newJobId(): string {
  return `job-${Date.now().toString(36).padStart(9, '0')}${randomBytes(3).toString('hex')}`;
}
