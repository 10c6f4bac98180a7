/** The files that an environment reads, as workers and the scheduler speak of them. */
import { z } from 'zod';

/** So many of a job's files are watched, in the order in which they are first read. */
export const MAX_ENV_FILES = 10_000;

/** In place of a hash, for a file that is gone or that has not stayed the same. It equals no hash, nor itself. */
export const CHANGED = 'changed';

/** In place of a hash, for a file that the environment tried to open and did not find. */
export const ABSENT = 'absent';

/** Hashes by name. A name is a path from the job's root, or an absolute path for a file elsewhere. */
export const envFilesSchema = z.record(z.string(), z.string());
export type EnvFiles = z.output<typeof envFilesSchema>;

export const filesReportSchema = z.object({
  read: envFilesSchema,
  /** The environment's own logs, caches and temporary files, which are free to change. */
  written: z.array(z.string()),
  /** Whether episodes that were played with these files are about to be committed. */
  played: z.boolean(),
});
export type FilesReport = z.output<typeof filesReportSchema>;

export function listFiles(names: readonly string[]): string {
  return names.slice(0, 3).join(', ') + (names.length > 3 ? ` and ${names.length - 3} more` : '');
}
