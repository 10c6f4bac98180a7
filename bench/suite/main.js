/** `npm run bench`: Stepwell and its peers in turn, as whole commands on the same episodes. */
import { writeFileSync } from 'node:fs';
import { Argument, InvalidArgumentError, program } from 'commander';
import { describeMachine } from './machine.js';
import { machineText, targetsText, workloadText } from './report.js';
import { runWorkload } from './rounds.js';
import { WORKLOADS } from './workloads.js';

const number = (expected, valid) => (text) => {
  if (!valid(Number(text))) throw new InvalidArgumentError(`Expected ${expected}.`);
  return Number(text);
};
const whole = number('a whole number above 0', (value) => Number.isInteger(value) && value > 0);
const positive = number('a number above 0', (value) => Number.isFinite(value) && value > 0);
const aboveOne = number('a number above 1', (value) => value > 1);

program
  .name('npm run -s bench --')
  .description('Exits with 1 if a target is missed or a contender fails. Build first, and keep the machine quiet.')
  .addArgument(new Argument('[workload...]', 'all of them by default').choices(Object.keys(WORKLOADS)))
  .option('--only <ids>', 'only these contenders, such as stepwell,loop,shared,rllib', (text) => text.split(','))
  .option('--rounds <n>', "turns for each contender (default: the workload's own, mostly 3)", whole)
  .option('--scale <factor>', 'multiplies the episodes of all but the short jobs', positive, 1)
  .option('--patience <factor>', "stops a framework at this many times Stepwell's time", aboveOne, 2)
  .option('--tune', 'runs all the listed settings of each peer, each as a row of its own')
  .option('--json <file>', 'keeps every run, as JSON')
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse();

const { json, ...options } = program.opts();
const chosen = program.args.length > 0 ? program.args : Object.keys(WORKLOADS);
const idsOf = (name) => WORKLOADS[name].contenders.map(({ id }) => id);
const ids = [...new Set(chosen.flatMap(idsOf))];
const unknown = options.only?.filter((id) => !ids.includes(id)) ?? [];
if (unknown.length > 0) program.error(`--only has ${unknown.join(', ')}, but expected some of: ${ids.join(', ')}`);

// Python would otherwise compile its libraries again in every timed command.
delete process.env.PYTHONDONTWRITEBYTECODE;

const results = { date: new Date().toISOString(), ...describeMachine(), options, workloads: [] };
console.log(await machineText(results));
for (const name of chosen.filter((name) => options.only?.some((id) => idsOf(name).includes(id)) ?? true)) {
  const result = await runWorkload(name, WORKLOADS[name], options);
  results.workloads.push(result);
  console.log(await workloadText(result));
  if (json) writeFileSync(json, `${JSON.stringify(results, null, 2)}\n`);
  if (result.targets.some(({ met }) => met === false) || result.rows.some(({ error }) => error)) process.exitCode = 1;
}
console.log(await targetsText(results.workloads));
