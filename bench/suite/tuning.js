/** Finds a contender's fastest settings. Each trial is kept as it ends, so tuning is done once and can be interrupted. */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { dirname, join } from 'node:path';
import { ROOT } from '../measure.js';
import { CORES } from './contenders.js';
import { speedRatio } from './targets.js';

const FILE = join(ROOT, '.cache/bench/tuning.json');
const TRIAL_SECONDS = 1;

const read = () => (existsSync(FILE) ? JSON.parse(readFileSync(FILE, 'utf8')) : {});

function keep(key, value) {
  mkdirSync(dirname(FILE), { recursive: true });
  writeFileSync(FILE, JSON.stringify({ ...read(), [key]: value }, null, 2));
}

/** Resolves to the best `settings`, and all the `trials`. `afresh` ignores those that were kept. */
export async function tune({ name, unit }, { id, candidates = [undefined], open }, model, afresh) {
  if (candidates.length === 1) return { settings: candidates[0] };
  const trials = [];
  for (const settings of candidates) {
    const key = `${CORES} × ${cpus()[0].model}: ${name} ${id} ${JSON.stringify(settings)}`;
    let value = afresh ? undefined : read()[key];
    if (value === undefined) {
      const session = await open(model, settings);
      try {
        ({ value } = await session.measure({ windowSeconds: TRIAL_SECONDS }));
      } finally {
        await session.close();
      }
      keep(key, value);
      console.error(`tuning ${name} ${id} ${JSON.stringify(settings)}: ${value.toPrecision(3)}`);
    }
    trials.push({ settings, value });
  }
  const best = trials.reduce((a, b) => (speedRatio(b.value, a.value, unit) > 1 ? b : a));
  return { settings: best.settings, trials };
}
