import { ATTRIBUTE } from '../core/stages.js';
import type { PlainSpan } from '../core/timings.js';
import { counted, duration } from '../telemetry/phrases.js';
import { flattenSpans } from '../telemetry/span-tree.js';
import { plain } from './output.js';

const WIDTH = 40;

/** A trace as text: its attributes, then a bar for each span on one time axis. */
export function waterfall(traceId: string, root: PlainSpan): string {
  const spans = flattenSpans(root).map((span) => ({ label: `${'  '.repeat(span.depth)}${span.name}`, span }));
  const nameWidth = Math.max(...spans.map(({ label }) => label.length));
  const column = (ms: number): number => (WIDTH * (ms - root.startMs)) / (root.endMs - root.startMs || 1);
  const rows = spans.map(({ label, span: { name, startMs, endMs, attributes = {} } }) => {
    const from = Math.max(0, Math.min(WIDTH - 1, Math.floor(column(startMs))));
    const cells = Math.min(WIDTH, Math.round(column(endMs))) - from;
    const bar = `${' '.repeat(from)}${cells > 0 ? '█'.repeat(cells) : '▏'}`.padEnd(WIDTH);
    const rowCount = attributes[ATTRIBUTE.batchRows];
    const notes = [
      rowCount !== undefined && `${counted(Number(rowCount), 'row')} on ${attributes[ATTRIBUTE.device]}`,
      name === root.attributes?.[ATTRIBUTE.blame] && '◀ slow',
    ];
    const line = [label.padEnd(nameWidth), duration(endMs - startMs).padStart(8), bar, ...notes.filter(Boolean)];
    return line.join('  ').trimEnd();
  });
  const facts = Object.entries({ trace: traceId, ...root.attributes, error: root.error }).flatMap(([key, value]) =>
    value === undefined ? [] : `${key.replace('stepwell.', '').padEnd(12)} ${value}`,
  );
  return plain(`${[...facts, '', ...rows].join('\n')}\n`);
}
