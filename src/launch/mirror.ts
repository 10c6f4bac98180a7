import { createWriteStream, existsSync } from 'node:fs';
import { mkdir, rename, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import type { SchedulerClient } from '../api/client.js';
import { StepwellError } from '../core/errors.js';
import { writeAtomically } from '../runs/atomic.js';
import { isResultFile } from '../runs/layout.js';
import { MANIFEST_FILE } from '../runs/manifest.js';

const PARALLEL_DOWNLOADS = 8;

/** Copies a job's run folder from the scheduler, leaving out the files that `dir` has already. */
export async function mirrorRun(client: SchedulerClient, jobId: string, dir: string): Promise<void> {
  // Read first and written last, so that it never claims more than the folder holds.
  const manifest = await buffer(await client.openFile(jobId, MANIFEST_FILE));
  const files = await client.files(jobId);
  const download = async (): Promise<void> => {
    for (let file; (file = files.pop());) {
      if (!isResultFile(file.path)) throw new StepwellError(`The scheduler listed an unexpected file, ${file.path}.`);
      const path = join(dir, file.path);
      if (existsSync(path) && (await stat(path)).size === file.bytes) continue;
      await mkdir(dirname(path), { recursive: true });
      await pipeline(await client.openFile(jobId, file.path), createWriteStream(`${path}.part`));
      await rename(`${path}.part`, path);
    }
  };
  await Promise.all(Array.from({ length: PARALLEL_DOWNLOADS }, download));
  await writeAtomically(join(dir, MANIFEST_FILE), manifest);
}
