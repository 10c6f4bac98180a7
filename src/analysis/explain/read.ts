/** Reads a run's timings, as of its last checkpoint if it is still going. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { timingsSchema } from '../../api/telemetry.js';
import { InputError, messageOf } from '../../core/errors.js';
import { STAGE } from '../../core/stages.js';
import { TIMINGS_FORMAT, type Point, type Timings } from '../../core/timings.js';
import { validate } from '../../core/validate.js';
import { listFiles, TIMINGS } from '../../runs/layout.js';
import { addTotals, emptyTotals, mergePoints, wallMsOf } from '../../telemetry/points.js';

export interface RunTimings extends Timings {
  endMs: number;
  /** All the threads' time. Undefined until a step has been timed. */
  total: Point | undefined;
}

/**
 * The starts of a job follow each other, without the pauses between them. If this process has `justWritten` the last,
 * that one is not checked, which would take as long as all the rest of an explanation.
 */
export async function readTimings(dir: string, local: boolean, justWritten: boolean): Promise<RunTimings> {
  const lists = { series: [], workers: [], slowest: [], loads: [] };
  const run: RunTimings = { format: TIMINGS_FORMAT, ...emptyTotals(), ...lists, endMs: 0, total: undefined };
  const paths = (await listFiles(dir, TIMINGS)).filter((path) => /\/start-\d+\.json$/.test(path));
  for (const path of paths.sort((a, b) => a.length - b.length)) {
    const start = await readStart(join(dir, path), justWritten && path === paths.at(-1));
    if (start.workers.length === 0) continue;
    const offsetMs = run.endMs;
    const later = (point: Point): Point => ({
      ...point,
      startMs: point.startMs + offsetMs,
      endMs: point.endMs + offsetMs,
    });
    const total = mergePoints(start.workers.map((worker) => worker.total));
    // A cluster's threads may have had other jobs before and after, but those of `run` had nothing to do.
    const unusedMs = local ? start.workers[0]!.threads * total.endMs - wallMsOf(total) : 0;
    if (unusedMs > 0) total.wallMs[STAGE.idle] = (total.wallMs[STAGE.idle] ?? 0) + unusedMs;

    addTotals(run, start);
    run.series.push(...start.series.map(({ worker, points }) => ({ worker, points: points.map(later) })));
    run.workers.push(...start.workers);
    run.slowest.push(...start.slowest.map((step) => ({ ...step, atMs: step.atMs + offsetMs })));
    run.loads = start.loads;
    run.total = mergePoints([...(run.total ? [run.total] : []), later(total)]);
    run.endMs = run.total.endMs;
  }
  return run;
}

async function readStart(path: string, trusted: boolean): Promise<Timings> {
  try {
    const start: unknown = JSON.parse(await readFile(path, 'utf8'));
    return trusted ? (start as Timings) : validate(timingsSchema, start, 'it');
  } catch (error) {
    const why = messageOf(error).slice(0, 200);
    throw new InputError(`${path} is damaged, or from another version of Stepwell (${why}). Delete it to go without.`);
  }
}
