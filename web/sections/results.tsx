import { useState } from 'preact/hooks';
import { metricColumnsOf } from '../../src/analysis/metric-columns.js';
import type { Report } from '../../src/analysis/report.js';
import type { Returns } from '../../src/analysis/returns.js';
import type { PolicySummary } from '../../src/analysis/summary.js';
import { whole } from '../../src/telemetry/phrases.js';
import { figure, range, SERIES_COLOURS } from '../format.js';
import { Histogram } from '../histogram.js';
import { Bar, Empty, Section, Table, type Column } from '../parts.js';

/** More histograms than this, laid over each other, cannot be told apart. Others are drawn when ticked. */
const DRAWN_AT_FIRST = 4;
const MAX_ERRORS = 3;

/** For a legend. Checkpoints' names differ at their ends. */
const shortened = (name: string): string => name.replace(/^.{2,}(.{16})$/su, '…$1');

type Row = PolicySummary & { colour: string; drawn: boolean; returns: Returns['policies'][string] | undefined };

export function Results({ results: { policies, returns, status, settings } }: Report) {
  const [ticked, setTicked] = useState(new Map<string, boolean>());
  // A training stream's episodes go to its learner.
  if (settings.stream) return null;
  const rows = policies.map((policy, index): Row => ({
    ...policy,
    colour: SERIES_COLOURS[index % SERIES_COLOURS.length]!,
    drawn: ticked.get(policy.hash) ?? index < DRAWN_AT_FIRST,
    returns: returns.policies[policy.hash],
  }));
  const name = ({ name, hash, colour, drawn }: Row) => (
    <label title={hash}>
      {rows.length > 1 && (
        <input
          type="checkbox"
          checked={drawn}
          style={{ accentColor: colour }}
          onChange={() => setTicked(new Map(ticked).set(hash, !drawn))}
        />
      )}
      {name}
    </label>
  );
  const failures = rows.filter(({ failed }) => failed > 0);
  const why =
    failures.length > 0 ? 'Every episode failed' : `No episode has ${status === 'running' ? 'ended yet' : 'ended'}`;
  return (
    <>
      <Section title="Results" columns={2}>
        <Table rows={rows} columns={[{ head: 'policy', kind: 'text', cell: name }, ...columnsOf(rows)]} />
        {failures.slice(0, MAX_ERRORS).map(({ name, failed, episodes, firstError }) => (
          <>
            <p class="failure">{`${name}: ${whole(failed)} of ${whole(episodes)} episodes failed. The first:`}</p>
            <pre class="error">{firstError}</pre>
          </>
        ))}
        {failures.length > 0 && <p class="muted">"stepwell episodes" lists every failure.</p>}
      </Section>
      <Section title="Returns" hint="share of episodes" columns={1}>
        {returns.edges.length > 0 ? <Distribution rows={rows} {...returns} /> : <Empty>{why}.</Empty>}
      </Section>
    </>
  );
}

function columnsOf(rows: Row[]): Column<Row>[] {
  const low = Math.min(...rows.flatMap(({ returns }) => returns?.min ?? []));
  const high = Math.max(...rows.flatMap(({ returns }) => returns?.max ?? []));
  const at = (value: number): number => (high > low ? Math.min(1, Math.max(0, (value - low) / (high - low))) : 0.5);
  const spread = ({ returns, ci95, meanReturn, colour }: Row) =>
    returns && (
      <span class="track" title="The range of returns, and the mean with its interval">
        <Bar kind="range" from={at(returns.min)} to={at(returns.max)} colour={colour} />
        {ci95 && <Bar kind="interval" from={at(ci95[0])} to={at(ci95[1])} colour={colour} />}
        <Bar kind="dot" from={at(meanReturn!)} to={at(meanReturn!)} colour={colour} />
      </span>
    );
  return [
    { head: 'episodes', cell: ({ episodes }) => whole(episodes) },
    { head: 'failed', cell: ({ failed }) => <span class={failed > 0 ? 'failure' : 'muted'}>{whole(failed)}</span> },
    { head: 'mean return', cell: ({ meanReturn }) => <b>{figure(meanReturn)}</b> },
    { head: '95% interval', cell: ({ ci95 }) => range(ci95) },
    { head: 'min', cell: ({ returns }) => figure(returns?.min) },
    { head: '', kind: 'plot', cell: spread },
    { head: 'max', kind: 'text', cell: ({ returns }) => figure(returns?.max) },
    { head: 'mean length', cell: ({ meanLength }) => figure(meanLength) },
    ...metricColumnsOf(rows, { figure, range }),
  ];
}

function Distribution({ rows, edges, exact }: Returns & { rows: Row[] }) {
  const series = rows.flatMap(({ name, colour, drawn, returns }) =>
    drawn && returns ? [{ label: shortened(name), colour, counts: returns.counts }] : [],
  );
  if (series.length === 0) return <Empty>Tick a policy that has a return.</Empty>;
  const bins = edges
    .slice(0, -1)
    .map((edge, bin) => ({ tick: `${edge}`, name: exact ? `${edge}` : `[${edge}, ${edges[bin + 1]})` }));
  const first = Math.round(edges[0]! / (edges[1]! - edges[0]!));
  return (
    <Histogram
      first={first}
      exact={exact}
      title="Distribution of returns"
      label="return"
      bins={bins}
      series={series}
      heightPx={120}
    />
  );
}
