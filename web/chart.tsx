/** uPlot as a component: as wide as its place, in the page's colours, and updated in place while a job runs. */
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks';
import uPlot from 'uplot';

export interface Scale {
  label: string;
  /** A value as the legend gives it, and as the axis does unless `tick` is set. */
  text: (value: number) => string;
  tick?: (value: number) => string;
  axis?: uPlot.Axis;
}

/** A numbered place on the x axis. */
export interface Mark {
  from: number;
  to: number;
  label: string;
}

export interface ChartProps {
  title: string;
  /** With a `range`, the axis is fixed to it. */
  x: Scale & { values: number[]; range?: [number, number] };
  /** It starts at zero, unless it is `fitted` to the values. */
  y: Omit<Scale, 'label'> & { logarithmic?: boolean; fitted?: boolean };
  series: (uPlot.Series & { label: string; column: (number | null)[] })[];
  marks?: Mark[];
  /** Charts with the same key share their cursor and their zoom. */
  syncKey?: string;
  heightPx?: number;
}

const FONT = '11px system-ui, sans-serif';
const darkScheme = matchMedia('(prefers-color-scheme: dark)');
const themed = (name: string) => (): string => getComputedStyle(document.body).getPropertyValue(name);

const GRID = { stroke: themed('--grid'), width: 1 };

export function Chart(props: ChartProps) {
  const { title, x, series, heightPx = 170 } = props;
  const place = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const latest = useRef(props);
  latest.current = props;
  const data: uPlot.AlignedData = [x.values, ...series.map(({ column }) => column)];

  useLayoutEffect(() => {
    const element = place.current!;
    const size = () => ({ width: element.clientWidth, height: heightPx });
    const chart = new uPlot({ ...size(), ...optionsOf(() => latest.current) }, data, element);
    plot.current = chart;
    const resizes = new ResizeObserver(() => chart.width !== element.clientWidth && chart.setSize(size()));
    const redraw = () => chart.redraw(false);
    resizes.observe(element);
    darkScheme.addEventListener('change', redraw);
    return () => {
      resizes.disconnect();
      darkScheme.removeEventListener('change', redraw);
      chart.destroy();
    };
  }, [JSON.stringify([title, series.map(({ label, stroke }) => [label, stroke])])]);

  // Only a change of mind is applied, so that what the reader has switched in the legend stays as it is.
  const shown = useRef<(boolean | undefined)[]>([]);
  useEffect(() => {
    series.forEach(({ show = true }, index) => {
      if (show !== (shown.current[index] ?? show)) plot.current!.setSeries(index + 1, { show });
    });
    shown.current = series.map(({ show = true }) => show);
  });

  useEffect(() => {
    const chart = plot.current!;
    const { min = -Infinity, max = Infinity } = chart.scales.x!;
    const zoomed = min > chart.data[0][0]! || max < chart.data[0].at(-1)!;
    chart.setData(data, !zoomed);
    if (zoomed) chart.redraw();
  });

  return <div class="chart" ref={place} role="figure" aria-label={title} />;
}

const powersOfTen: uPlot.Axis.Filter = (_, ticks) =>
  ticks.map((tick) => (tick.toExponential(0).startsWith('1') ? tick : null));
const LOGARITHMIC_AXIS: uPlot.Axis = { filter: powersOfTen, grid: { ...GRID, filter: powersOfTen } };

function optionsOf(current: () => ChartProps): Omit<uPlot.Options, 'width' | 'height'> {
  const { x, y, series, syncKey } = current();
  const axisOf = (name: 'x' | 'y'): uPlot.Axis => ({
    font: FONT,
    stroke: themed('--muted'),
    grid: GRID,
    ticks: { show: false },
    values: (_, ticks) => {
      const { text, tick = text } = current()[name];
      return ticks.map((value) => (value === null ? '' : tick(value)));
    },
    ...current()[name].axis,
  });
  const legendOf = (name: 'x' | 'y') => (_: uPlot, value: number | null) =>
    value === null ? '' : current()[name].text(value);
  return {
    padding: [8, 16, 0, 0],
    scales: {
      x: { time: false, range: (_, min, max) => current().x.range ?? [min, max] },
      y: y.logarithmic
        ? { distr: 3, range: (_, min, max) => (max > 0 ? uPlot.rangeLog(min, max * 2, 10, true) : [null, null]) }
        : y.fitted
          ? {}
          : { range: (_, __, max) => [0, max > 0 ? max * 1.08 : 1] },
    },
    axes: [
      { size: 24, space: 64, ...axisOf('x') },
      { size: 58, space: 28, ...axisOf('y'), ...(y.logarithmic && LOGARITHMIC_AXIS) },
    ],
    series: [{ label: x.label, value: legendOf('x') }, ...series.map((line) => ({ value: legendOf('y'), ...line }))],
    cursor: {
      y: false,
      drag: { x: syncKey !== undefined },
      sync: syncKey ? { key: syncKey, setSeries: false } : undefined,
    },
    legend: { markers: { width: 0, fill: (_, index) => series[index - 1]!.stroke as string } },
    hooks: { draw: [(chart) => drawMarks(chart, current().marks ?? [])] },
  };
}

function drawMarks(chart: uPlot, marks: Mark[]): void {
  const { ctx, bbox } = chart;
  const px = uPlot.pxRatio;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.font = `bold ${11 * px}px system-ui, sans-serif`;
  ctx.textAlign = 'center';
  ctx.textBaseline = 'middle';
  marks.forEach(({ from, to, label }, index) => {
    const [left, right] = [from, to].map((value) => chart.valToPos(value, 'x', true)) as [number, number];
    // The line along the top shows how long it lasted. Changes often overlap, so they are stacked.
    const top = bbox.top + (index % 4) * 17 * px;
    ctx.fillStyle = themed('--bad')();
    ctx.fillRect(left, top, right - left, px);
    ctx.fillRect(left, bbox.top, px, bbox.height);
    const labelLeft = left < bbox.left + bbox.width ? Math.min(left, bbox.left + bbox.width - 16 * px) : left;
    ctx.fillRect(labelLeft, top, 16 * px, 16 * px);
    ctx.fillStyle = themed('--panel')();
    ctx.fillText(label, labelLeft + 8 * px, top + 9 * px);
  });
  ctx.restore();
}
