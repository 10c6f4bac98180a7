import type { Fit, Inspection } from '../launch/inspect.js';
import { describeInput, describeOutput } from '../policy/wording.js';
import { table } from './table.js';

const BATCHINGS = { free: 'in batches', padded: 'in padded batches', single: 'a row at a time' };

export function textOf(inspection: Inspection): string {
  const { inputs, outputs, unusedInputs, unusedOutputs, fits, speeds, notes } = inspection;
  const states = inputs.map(({ settings }) => settings.state);
  const speedRows = speeds.map(({ rows, forwardMs, rowsPerSecond }) => [
    `${rows}`,
    forwardMs.toFixed(3),
    Math.round(rowsPerSecond).toLocaleString('en'),
  ]);
  const paragraphs = [
    summaryOf(inspection),
    table(
      ['', 'name', 'in the file', 'known'],
      [
        ...inputs.map((input) => ['input', input.name, input.declared, describeInput(input)]),
        ...unusedInputs.map((name) => ['input', name, '', 'affects nothing, and is left out']),
        ...outputs.map((output) => {
          const known = states.includes(output.name) ? 'state' : describeOutput(output);
          return ['output', output.name, output.declared ?? '(added)', known];
        }),
        ...unusedOutputs.map((name) => ['output', name, '', 'is not needed, and is left out']),
      ],
      4,
    ),
    ...fits.map((fit) => fitText(fit, fits.length > 1 || fit.agents.length > 1)),
    speeds.length > 0 ? table(['rows', 'ms a pass', 'rows/s'], speedRows, 0) : '',
    notes.map((note) => `note: ${note}`).join('\n'),
  ];
  return `${paragraphs.flatMap((text) => text.replace(/ +$/gm, '').trimEnd() || []).join('\n\n')}\n`;
}

function summaryOf(inspection: Inspection): string {
  const { hash, sidecarPath, sidecar, rowAxis, fixedRows, batching, device, reproducible, load } = inspection;
  const axes = { free: 'a free batch axis', fixed: `a batch fixed at ${fixedRows}`, none: 'no batch axis' };
  const checked = rowAxis !== 'free' && batching !== 'single' ? ', widened and checked against the original' : '';
  const loadMs = Math.max(0, ...load.map(({ startMs, durationMs }) => startMs + durationMs));
  return [
    `Hash      ${hash}`,
    `Settings  ${sidecarPath ?? (Object.keys(sidecar).length > 0 ? 'embedded in the model' : 'none')}`,
    `Exported  with ${axes[rowAxis]}`,
    `Served    ${BATCHINGS[batching]} on ${device}${checked}; ${reproducible ? '' : 'not '}reproducible`,
    `Loaded    in ${Math.round(loadMs)} ms`,
  ].join('\n');
}

function fitText(
  { agents, observationSpace, actionSpace, inputs, actions, masks, refused }: Fit,
  named: boolean,
): string {
  const heading = `Observing ${observationSpace} and acting in ${actionSpace}${named ? ` (${agents.join(', ')})` : ''}:`;
  return [heading, ...(refused ? ['a job would be refused'] : [...inputs, ...actions, ...(masks ? [masks] : [])])].join(
    '\n  ',
  );
}
