import { useState } from 'preact/hooks';
import type { Explanation, Timeline } from '../../src/analysis/explain/types.js';
import type { Report } from '../../src/analysis/report.js';
import { duration, megabytes, percent, whole } from '../../src/telemetry/phrases.js';
import { Chart, type ChartProps } from '../chart.js';
import { COLOUR, figure, isPart, short, stageColour } from '../format.js';
import { Empty, Section } from '../parts.js';

type Shared = Pick<ChartProps, 'x' | 'marks' | 'syncKey'>;

const LINE = { width: 1.5, points: { show: false }, spanGaps: true };
const STAGE_TIMES = 'stage times (a typical call)';
const STAGE_SHARES = "shares of the threads' time";

/** A stage with less of the threads' time is drawn only if it changed, or when it is clicked in the legend. */
const DRAWN_SHARE = 0.1;
/** The charts of a shorter run show only its start-up. */
const MIN_SECONDS = 0.5;

export function OverTime({ explanation }: Report) {
  const { timeline, changes, seconds, threadSeconds, status } = explanation;
  if (threadSeconds === 0) return null;
  if (seconds < MIN_SECONDS && changes.length === 0) {
    return (
      <Section title="Over time">
        <Empty>{status === 'running' ? 'Charts follow in a moment.' : 'The run was too short to chart.'}</Empty>
      </Section>
    );
  }
  const shared: Shared = {
    x: { label: 'time', values: timeline.seconds, text: (value) => `${figure(value)} s` },
    marks: changes.map(({ onset, untilSeconds = seconds }, index) => ({
      from: onset.seconds,
      to: untilSeconds,
      label: `${index + 1}`,
    })),
    syncKey: 'time',
  };
  return (
    <Section title="Over time" hint="drag to zoom, double-click to go back, click a legend to draw more">
      <div class="pair">
        <div>
          <h3>steps a second</h3>
          <Chart
            {...shared}
            title="Throughput"
            y={{ text: whole, tick: short }}
            series={[
              {
                ...LINE,
                label: 'steps/s',
                column: timeline.stepsPerSecond,
                stroke: COLOUR.grey,
                fill: `${COLOUR.grey}22`,
              },
            ]}
          />
        </div>
        <Beside explanation={explanation} shared={shared} />
      </div>
    </Section>
  );
}

/** The chart next to throughput: stage times, or whichever other reading is chosen. */
function Beside({ explanation, shared }: { explanation: Explanation; shared: Shared }) {
  const [chosen, choose] = useState(STAGE_TIMES);
  return (
    <div>
      <h3>
        <select aria-label="What to chart" value={chosen} onChange={({ currentTarget }) => choose(currentTarget.value)}>
          {[STAGE_TIMES, STAGE_SHARES, ...Object.keys(explanation.timeline.signals).sort()].map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </h3>
      <Chart {...shared} title={chosen} {...chartOf(chosen, explanation)} />
    </div>
  );
}

function chartOf(
  chosen: string,
  { timeline, stages, threadSeconds, changes }: Explanation,
): Pick<ChartProps, 'y' | 'series'> {
  const { stageMs, stageShare, signals } = timeline;
  const notable: string[] = [
    ...Object.entries(stages).flatMap(([stage, seconds]) => (seconds >= DRAWN_SHARE * threadSeconds ? stage : [])),
    ...changes.map(({ stage }) => stage),
    // The largest stages may be ones that have no calls to time, and the chart should not be blank.
    ...Object.keys(stages)
      .filter((stage) => stage in stageMs)
      .slice(0, 1),
  ];
  const byStage = (columns: Timeline['stageMs']) =>
    Object.entries(columns)
      .sort(([a], [b]) => a.localeCompare(b))
      .map(([label, column]) => ({
        ...LINE,
        label,
        column,
        stroke: stageColour(label),
        dash: isPart(label) ? [4, 4] : undefined,
        show: notable.includes(label),
      }));
  if (chosen === STAGE_SHARES) return { y: { text: percent }, series: byStage(stageShare) };
  if (chosen === STAGE_TIMES) {
    // Stages differ by orders of magnitude, so the scale is logarithmic, and has no place for a zero.
    const series = byStage(stageMs).map((line) => ({ ...line, column: line.column.map((ms) => ms || null) }));
    return { y: { text: duration, logarithmic: true }, series };
  }
  const text = chosen.endsWith('Share') ? percent : chosen.endsWith('Bytes') ? megabytes : figure;
  return { y: { text }, series: [{ ...LINE, label: chosen, column: signals[chosen] ?? [], stroke: COLOUR.orange }] };
}
