/** Runs one workload's contenders in turn, several rounds over, so that each meets the same machine. */
import { median } from '../measure.js';
import { judge } from './targets.js';
import { tune } from './tuning.js';

/** A contender that fails is reported with its reason, and the others go on. */
export async function runWorkload(workload, { rounds, seconds, retune, wanted }) {
  const { name, title, unit = 'steps/s', contenders, targets } = workload;
  const model = workload.model();
  const rows = contenders.map(({ id, name, role, unable }) => ({ id, name, role, unable, runs: [] }));
  const entries = contenders
    .map((contender, at) => ({ contender, row: rows[at] }))
    .filter(({ contender }) => !contender.unable && wanted(contender));

  async function forEach(phase, action) {
    for (const entry of entries.filter(({ row }) => !row.error)) {
      try {
        await action(entry);
      } catch (error) {
        entry.row.error = `${phase}: ${error.message}`;
        await entry.session?.close();
      }
    }
  }

  await forEach('could not be installed', ({ contender }) => contender.install?.());
  await forEach('failed in tuning', async ({ contender, row }) => {
    Object.assign(row, await tune(workload, contender, model, retune));
  });
  // Others stay warm from round to round. Stepwell starts afresh in each, and so needs the longer run.
  const lengths = { seconds, windowSeconds: seconds / 6 };
  const count = rounds === 0 ? 0 : (workload.rounds ?? rounds);
  for (let round = 0; round < count; round++) {
    console.error(`${name}: round ${round + 1} of ${count}`);
    await forEach('failed', async (entry) => {
      entry.session ??= await entry.contender.open(model, entry.row.settings);
      entry.row.runs.push(await entry.session.measure({ ...lengths, round }));
    });
  }
  for (const { session } of entries) await session?.close();

  for (const row of rows.filter(({ runs, error }) => runs.length > 0 && !error)) {
    const values = row.runs.map(({ value }) => value);
    Object.assign(row, { median: median(values), least: Math.min(...values), most: Math.max(...values) });
  }
  return { name, title, unit, rows, targets: targets.map((target) => judge(target, rows, unit)) };
}
