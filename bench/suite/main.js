/** `npm run bench`: Stepwell and its peers in turn, on the same models and environments. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Argument, InvalidArgumentError, Option, program } from 'commander';
import { ROOT } from '../measure.js';
import { describeMachine } from './machine.js';
import { machineText, targetText, workloadText } from './report.js';
import { runWorkload } from './rounds.js';
import { WORKLOADS } from './workloads.js';

const number = (expected, valid) => (text) => {
  if (!valid(Number(text))) throw new InvalidArgumentError(`Expected ${expected}.`);
  return Number(text);
};
const whole = number('a whole number', (value) => Number.isInteger(value) && value >= 0);
const positive = number('a number above 0', (value) => Number.isFinite(value) && value > 0);
const date = new Date().toISOString();

program
  .name('npm run bench --')
  .description('Exits with 1 if a target is missed or a contender fails. Build first, and keep the machine quiet.')
  .addArgument(new Argument('[workload...]', 'all of them by default').choices(Object.keys(WORKLOADS)))
  .option('--rounds <n>', 'turns for each contender; 0 only installs and tunes', whole, 3)
  .option('--seconds <s>', "about how long Stepwell's jobs last; others are timed for a sixth of it", positive, 12)
  .option('--tune', "try every contender's settings again, in place of the trials that are kept in .cache/bench")
  .option('--only <ids>', 'only these contenders, such as stepwell,record,cluster,rllib', (text) => text.split(','))
  .addOption(new Option('--quick', 'only Stepwell, the ceiling and bare stepping').conflicts('only'))
  .option('--out <file>', 'for the raw results (default: in .cache/bench)')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse();

const { rounds, seconds, tune, only, quick, out } = program.opts();
const names = program.args.length > 0 ? program.args : Object.keys(WORKLOADS);
const workloads = names.map((name) => ({ name, ...WORKLOADS[name]() }));
const ids = new Set(workloads.flatMap(({ contenders }) => contenders.map(({ id }) => id)));
const unknown = only?.filter((id) => !ids.has(id)) ?? [];
if (unknown.length > 0) program.error(`--only has ${unknown.join(', ')}, but expected some of: ${[...ids].join(', ')}`);
const wanted = ({ id, role }) => (quick ? id === 'stepwell' || role === 'limit' : (only?.includes(id) ?? true));

// Leaving through `exit` kills the contenders, which a frozen one could not do for itself.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(1));

const file = out ?? join(ROOT, '.cache/bench', `results-${date.replaceAll(':', '-')}.json`);
const results = { date, ...describeMachine(), rounds, seconds, workloads: [] };
console.log(machineText(results));
mkdirSync(dirname(file), { recursive: true });
for (const workload of workloads) {
  const result = await runWorkload(workload, { rounds, seconds, retune: tune, wanted });
  results.workloads.push(result);
  writeFileSync(file, `${JSON.stringify(results, null, 2)}\n`);
  console.log(workloadText(result));
  const missed = result.targets.some(({ verdict }) => verdict === 'MISSED');
  if (missed || result.rows.some(({ error }) => error)) process.exitCode = 1;
}

if (workloads.length > 1) {
  console.log('\nAll targets');
  for (const { name, targets } of results.workloads) targets.forEach((target) => console.log(targetText(name, target)));
}
console.log(`\nRaw results: ${file}`);
