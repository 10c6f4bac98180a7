/** The results as text. */
import Table from 'cli-table3';
import { median } from '../measure.js';
import { speedRatio } from './targets.js';

const figure = (value) => value.toLocaleString('en-US', { maximumSignificantDigits: 3 });

export function machineText({ hardware, versions }) {
  const names = Object.entries(versions).map(([name, version]) => `${name} ${version}`);
  return `${hardware}\n${names.join(', ')}`;
}

/** The chosen settings, and what else was measured. */
function details({ settings = {}, runs }) {
  const parts = Object.entries(settings).map(([name, value]) => `${name} ${value}`);
  const of = (key) => runs[0][key] && figure(median(runs.map((run) => run[key])));
  if (of('wholeJob')) parts.push(`${of('wholeJob')} over the whole job`);
  if (of('steps')) parts.push(`${of('steps')} steps`);
  if (of('seconds')) parts.push(`${of('seconds')} s`);
  if (of('wallSeconds')) parts.push(`${of('wallSeconds')} s with start-up`);
  if (of('peakMb')) parts.push(`${of('peakMb')} MB`);
  return parts.join(', ');
}

export function workloadText({ name, title, unit, rows, targets }) {
  const first = rows.find(({ id }) => id === 'stepwell');
  const table = new Table({
    head: ['', `median, ${unit}`, 'least', 'most', 'Stepwell is', ''],
    colAligns: ['left', 'right', 'right', 'right', 'right', 'left'],
    style: { head: [], border: [], compact: true },
  });
  for (const row of rows.filter(({ median }) => median !== undefined)) {
    // An untraced run has only the whole job's rate.
    const ours = first.median && row.id === 'untraced' ? median(first.runs.map((run) => run.wholeJob)) : first.median;
    const ratio = ours === undefined ? '' : `${figure(speedRatio(ours, row.median, unit))}×`;
    table.push([row.name, ...[row.median, row.least, row.most].map(figure), ratio, details(row)]);
  }
  return [
    `\n${name}: ${title}`,
    ...(table.length > 0 ? [table.toString()] : []),
    ...rows.filter(({ unable }) => unable).map((row) => `${row.name} cannot run this: ${row.unable}`),
    ...rows.filter(({ error }) => error).map((row) => `${row.name} ${row.error}`),
    ...targets.map((target) => targetText(name, target)),
  ].join('\n');
}

export function targetText(workload, { text, verdict, ratio, against, figure: theirs }) {
  const found = ratio === undefined ? '' : `: ${figure(ratio)}× ${against} (${figure(theirs)})`;
  return `${verdict.padEnd(12)} ${workload}: ${text}${found}`;
}
