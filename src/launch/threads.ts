import { availableParallelism } from 'node:os';
import { z } from 'zod';
import { validate } from '../core/validate.js';
import { MAX_THREADS } from '../workers/messages.js';

/** One for each core, unless given. */
export function threadCount(threads: number = availableParallelism()): number {
  return validate(z.object({ threads: z.int().min(1).max(MAX_THREADS) }), { threads }, 'The command').threads;
}
