/** Runs one workload's contenders in turn, several rounds over, so that each meets the same machine. */
import { median } from '../measure.js';
import { CORES } from './contenders.js';

/** A framework within this many times Stepwell's time gets every round. */
const NEAR = 1.2;
/** Rounding differs between runtimes and can flip an action, after which an episode takes another course. */
const TOLERANCE = 0.01;
const warmed = new Set();

/** A contender that fails is reported with its reason, and the others go on. */
export async function runWorkload(name, workload, { rounds = workload.rounds ?? 3, scale, patience, only, tune }) {
  const episodes = workload.fixedSize ? workload.job.episodes : Math.ceil(workload.job.episodes * scale);
  const job = { ...workload.job, model: await workload.job.model?.(), episodes };
  const rows = workload.contenders.flatMap(({ candidates = [{}], ...contender }) =>
    candidates.slice(0, tune ? undefined : 1).map((settings) => ({ ...contender, settings, runs: [] })),
  );
  const wanted = rows.filter(({ id }) => only?.includes(id) ?? true);
  const first = () => rows[0].runs[0];

  function isDue({ error, runs, rounds: most = rounds, framework }) {
    if (error || runs.length >= most) return false;
    return !framework || runs.length === 0 || tune || runs[0].seconds < NEAR * first()?.seconds;
  }

  async function attempt(row, action) {
    try {
      await action();
    } catch (error) {
      row.error = error.message;
    }
  }

  for (const row of wanted) {
    // A framework's files are the same for every workload, and the loop warms those of the environment.
    const key = row.framework ? row.id : `${name} ${row.id}`;
    if (!row.warms || warmed.has(key)) continue;
    warmed.add(key);
    await attempt(row, () => row.measure({ ...job, episodes: 2 * CORES, round: 0 }, row.settings));
  }
  for (let round = 0; round < rounds; round++) {
    // Every other round is backwards, so that no contender always follows the same one.
    for (const row of (round % 2 ? wanted.toReversed() : wanted).filter(isDue)) {
      const limitSeconds = row.framework && first() && !tune ? patience * first().seconds : undefined;
      await attempt(row, async () => {
        const options = { limitSeconds, pss: workload.pss };
        const run = await row.measure({ ...job, round }, row.settings, options);
        row.runs.push(run);
        if (run.seconds) console.error(`${name}, round ${round + 1}: ${row.id} ${run.seconds.toFixed(2)} s`);
      });
    }
  }

  const reference = rows.find(({ work, runs }) => work === 'episodes' && runs[0]?.steps)?.runs[0];
  const results = rows.map((row) => summarize(row, reference, workload));
  const targets = tune ? [] : workload.targets.map((target) => target(results));
  return { name, title: workload.title, episodes, rows: results, targets };
}

/** A run that was stopped counts as if it had just finished, which is the most that its speed can be. */
function summarize({ id, name, work, settings, runs, error }, reference, { exact, byTime }) {
  const row = { id, name, work, settings, runs, error };
  if (work === 'episodes') row.error ??= runs.map((run) => difference(run, reference, exact)).find(Boolean);
  if (row.error || runs.length === 0) return row;
  for (const field of ['seconds', 'steps', 'meanReturn', 'peakMb', 'peakPssMb']) {
    if (runs.every((run) => Number.isFinite(run[field]))) row[field] = median(runs.map((run) => run[field]));
  }
  const speeds = runs.map(({ rate, steps, seconds }) => rate ?? (byTime ? 1 : (steps ?? reference.steps)) / seconds);
  return { ...row, speeds, rate: byTime ? undefined : median(speeds), stopped: runs.some((run) => run.stopped) };
}

/** Says how a run differs from another of the same episodes, if it does by more than rounding can explain. */
function difference({ stopped, steps, meanReturn }, reference, exact) {
  if (stopped) return undefined;
  // A chaotic simulator makes the two means independent, and this is four standard errors of their difference.
  // Only Stepwell gives an interval.
  const [low, high] = reference.ci95 ?? [-Infinity, Infinity];
  const slack = Math.max(1.5 * (high - low), TOLERANCE * Math.abs(reference.meanReturn));
  const sameSteps = Math.abs(steps - reference.steps) <= (exact ? 0 : TOLERANCE * reference.steps);
  if (sameSteps && Math.abs(meanReturn - reference.meanReturn) <= slack) return undefined;
  const expected = `${reference.steps} steps with a mean return of ${reference.meanReturn}`;
  return `It did not play the same episodes: expected ${expected}, got ${steps} with ${meanReturn}.`;
}
