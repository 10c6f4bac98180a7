import { createWriteStream, statSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import type { SchedulerClient } from '../api/client.js';
import type { FileList } from '../api/schemas.js';
import { StepwellError } from '../core/errors.js';
import { writeAtomically } from '../runs/atomic.js';
import type { Move, RunFolder } from '../runs/folder.js';
import { EPISODES, isResultFile, shardOf, stemOf } from '../runs/layout.js';
import { MANIFEST_FILE, type Manifest } from '../runs/manifest.js';

const PARALLEL_DOWNLOADS = 8;

/** Copies a job's run folder from the scheduler, leaving out the files that `folder` has already. */
export async function mirrorRun(client: SchedulerClient, jobId: string, folder: RunFolder): Promise<void> {
  // Read first and written last, so that it never claims more than the folder holds.
  const manifest = await buffer(await client.openFile(jobId, MANIFEST_FILE));
  const groups = groupsOf(await client.files(jobId));
  await folder.tidy();
  // A job that has started over since the last copy has other episodes under the same names.
  const { discards } = JSON.parse(manifest.toString()) as Manifest;
  if (discards !== folder.recorded?.discards) await folder.withdraw(() => true);
  const download = async (): Promise<void> => {
    for (let files; (files = groups.pop());) {
      const moves: Move[] = [];
      for (const { path, bytes } of files) {
        if (statSync(join(folder.dir, path), { throwIfNoEntry: false })?.size === bytes) continue;
        const from = await folder.newDraft();
        await pipeline(await client.openFile(jobId, path), createWriteStream(from));
        moves.push({ from, to: path });
      }
      await folder.moveIn(moves);
    }
  };
  const downloads = Array.from({ length: PARALLEL_DOWNLOADS }, download);
  await Promise.all(downloads).catch(async (error: unknown) => {
    // None may write to the folder after its caller has let go of it.
    groups.length = 0;
    await Promise.allSettled(downloads);
    throw error;
  });
  await writeAtomically(join(folder.dir, MANIFEST_FILE), manifest);
}

/** The files that enter the folder together: a committed shard's, with its episodes last, or any other file alone. */
function groupsOf(files: FileList): FileList[] {
  const unexpected = files.find(({ path }) => !isResultFile(path));
  if (unexpected) throw new StepwellError(`The scheduler listed an unexpected file, ${unexpected.path}.`);
  const isCommit = ({ path }: FileList[number]): boolean => path.startsWith(`${EPISODES}/`);
  const groups = new Map<string, FileList>();
  for (const file of [...files.filter((one) => !isCommit(one)), ...files.filter(isCommit)]) {
    const shard = shardOf(file.path);
    const key = shard ? stemOf(shard) : file.path;
    if (!groups.get(key)?.push(file)) groups.set(key, [file]);
  }
  return [...groups.values()].filter((group) => !shardOf(group[0]!.path) || isCommit(group.at(-1)!));
}
