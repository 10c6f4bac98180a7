/** The results as Markdown, laid out as Prettier would. */
import { format } from 'prettier';
import { ratioText, speedRatio } from './targets.js';

const figure = (value, digits = 3) => value?.toLocaleString('en-US', { maximumSignificantDigits: digits }) ?? '';
const markdown = (blocks) => format(blocks.join('\n\n'), { parser: 'markdown' });

/** A column is [heading, alignment, function of a row]. One with nothing in it is left out. */
function table(columns, rows) {
  const shown = columns.filter(([, , cell]) => rows.some(cell));
  const lines = [shown.map(([heading]) => heading), shown.map(([, alignment]) => alignment)];
  for (const row of rows) lines.push(shown.map(([, , cell]) => cell(row) || ''));
  return rows.length > 0 ? lines.map((cells) => `| ${cells.join(' | ')} |`).join('\n') : '';
}

export function machineText({ hardware, versions }) {
  const names = Object.entries(versions).map(([name, version]) => `${name} ${version}`);
  return markdown([`${hardware}.`, `Versions: ${names.join(', ')}.`]);
}

function notes({ work, settings, runs: [{ inference }], stopped }) {
  const chosen = Object.entries(settings).map(([name, value]) => `${name} ${value}`);
  const parts = [stopped && 'stopped', work !== 'episodes' && work, inference && `${inference} inference`, ...chosen];
  return parts.filter(Boolean).join(', ');
}

export function workloadText({ name, title, episodes, rows }) {
  const [ours] = rows;
  const ratio = (row) => row !== ours && row.seconds && ours.speeds && ratioText(speedRatio(ours, row));
  const columns = [
    ['', '-', (row) => row.name],
    ['Seconds', '-:', (row) => `${row.stopped ? 'over ' : ''}${figure(row.seconds)}`],
    ['Steps/s', '-:', (row) => !row.stopped && figure(row.rate)],
    ["First row's speed, times this", '-:', ratio],
    ['Steps', '-:', (row) => figure(row.steps, 12)],
    ['Mean return', '-:', (row) => figure(row.meanReturn, 5)],
    ['MB', '-:', (row) => figure(row.peakMb || undefined)],
    ['MB, PSS', '-:', (row) => figure(row.peakPssMb || undefined)],
    ['Rounds', '-:', (row) => row.runs.length],
    ['', '-', notes],
  ];
  return markdown([
    `### \`${name}\``,
    `${title}${episodes ? `: ${figure(episodes, 12)} episodes` : ''}.`,
    table(
      columns,
      rows.filter(({ speeds }) => speeds),
    ),
    ...rows.filter(({ error }) => error).map((row) => `${row.name} failed:\n\n\`\`\`\n${row.error.trim()}\n\`\`\``),
  ]);
}

export function targetsText(workloads) {
  const targets = workloads.flatMap(({ name, targets }) => targets.map((target) => ({ name, ...target })));
  const columns = [
    ['Workload', '-', ({ name }) => `\`${name}\``],
    ['Target', '-', ({ text }) => text],
    ['Result', '-:', ({ result }) => result],
    ['Met', '-', ({ met }) => (met === undefined ? 'not measured' : met ? 'yes' : '**no**')],
  ];
  return markdown(targets.length > 0 ? ['### Targets', table(columns, targets)] : []);
}
