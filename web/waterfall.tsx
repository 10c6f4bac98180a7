import type { SlowStep } from '../src/analysis/explain/types.js';
import { duration } from '../src/telemetry/phrases.js';
import { flattenSpans } from '../src/telemetry/span-tree.js';
import { stageColour } from './format.js';
import { Bar } from './parts.js';

/** One step's spans on a common time axis, with the stage that was to blame picked out. */
export function Waterfall({ trace, stage }: Pick<SlowStep, 'trace' | 'stage'>) {
  const shareAt = (ms: number): number => (ms - trace.startMs) / (trace.endMs - trace.startMs || 1);
  return (
    <ol class="waterfall" aria-label="Waterfall">
      {flattenSpans(trace).map(({ name, startMs, endMs, depth }) => (
        <li class={name === stage ? 'blamed' : undefined}>
          <span style={{ paddingLeft: `${depth}em` }} title={name}>
            {name}
          </span>
          <span class="track">
            <Bar from={shareAt(startMs)} to={shareAt(endMs)} colour={stageColour(name)} />
          </span>
          <span class="number">{duration(endMs - startMs)}</span>
        </li>
      ))}
    </ol>
  );
}

/** The attributes of a trace's spans, by which Jaeger can be searched. */
export function Attributes({ trace }: Pick<SlowStep, 'trace'>) {
  const attributes = flattenSpans(trace).flatMap((span) => Object.entries(span.attributes ?? {}));
  return (
    <details>
      <summary>Attributes</summary>
      <pre>{attributes.map(([name, value]) => `${name} = ${value}`).join('\n')}</pre>
    </details>
  );
}
