import uPlot from 'uplot';
import { percent } from '../src/telemetry/phrases.js';
import { Chart } from './chart.js';
import { figure } from './format.js';

interface HistogramProps {
  title: string;
  /** What the bins divide, and its name for each bin and for the tick at each bin's start. */
  label: string;
  bins: { name: string; tick: string }[];
  /** The first bin's number, counted from zero, so that ticks fall on round values. */
  first?: number;
  /** Where a bin holds one value, its tick goes under its middle. */
  exact?: boolean;
  series: { label: string; colour: string; counts: number[] }[];
  heightPx?: number;
}

/** Fewer bins than this are given room on both sides, rather than stretched. */
const MIN_BINS = 5;
const TICK_STEPS = [1, 2, 5, 10, 20, 50];

/** Shares rather than counts, so that series of different sizes can be compared. */
export function Histogram({ title, label, bins, first = 0, exact, series, heightPx }: HistogramProps) {
  const paths = uPlot.paths.bars!({ size: [0.9, 80], align: 0 });
  const offset = exact ? 0 : 0.5;
  const margin = Math.max(0, MIN_BINS - bins.length) / 2;
  return (
    <Chart
      title={title}
      heightPx={heightPx}
      x={{
        label,
        values: bins.map((_, bin) => first + bin + offset),
        text: (value) => bins[Math.floor(value) - first]?.name ?? '',
        tick: (value) => bins[value - first]?.tick ?? '',
        axis: {
          incrs: TICK_STEPS,
          grid: { show: false },
          space: Math.max(...bins.map(({ tick }) => tick.length)) * 7 + 20,
        },
        range: [first - 0.5 + offset - margin, first + bins.length - 0.5 + offset + margin],
      }}
      y={{ text: (share) => `${figure(Number((100 * share).toPrecision(3)))}%`, tick: percent }}
      series={series.map(({ label, colour, counts }) => {
        const total = counts.reduce((sum, count) => sum + count, 0);
        return {
          label,
          column: counts.map((count) => (count > 0 ? count / total : null)),
          paths,
          stroke: colour,
          fill: `${colour}${series.length > 1 ? '66' : 'bb'}`,
          points: { show: false },
        };
      })}
    />
  );
}
