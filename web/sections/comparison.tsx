import type { Comparison as Compared } from '../../src/analysis/compare.js';
import type { Ranked } from '../../src/analysis/ranking.js';
import type { Report } from '../../src/analysis/report.js';
import type { PolicySummary } from '../../src/analysis/summary.js';
import type { Games, Player, Tournament } from '../../src/analysis/tournament.js';
import { whole } from '../../src/telemetry/phrases.js';
import { Chart } from '../chart.js';
import { COLOUR, figure, range } from '../format.js';
import { Section, Table, type Column } from '../parts.js';

const NAME: Column<Ranked> = {
  head: 'policy',
  kind: 'text',
  cell: ({ name, standing }) => (standing === 'best' ? <b>{name}</b> : name),
};
const AGAINST_BEST: Column<Ranked>[] = [
  { head: 'vs best', cell: ({ difference }) => figure(difference?.mean) },
  { head: 'joint 95% interval', cell: ({ difference }) => range(difference?.ci95) },
  {
    head: 'standing',
    cell: ({ standing }) => <span class={standing === 'best' || standing === 'tied' ? '' : 'muted'}>{standing}</span>,
  },
];

export function Comparison({ results: { comparison, policies } }: Report) {
  if (!comparison) return null;
  if (comparison.tournament) return <Standings {...comparison} {...comparison.tournament} />;
  const rows = comparison.ranking.map((ranked, index) => ({ ...policies[index]!, ...ranked }));
  const columns: Column<Ranked & PolicySummary>[] = [
    NAME,
    { head: 'mean return', cell: ({ meanReturn }) => figure(meanReturn) },
    { head: 'interquartile mean', cell: ({ iqm }) => figure(iqm) },
    { head: 'its 95% interval', cell: ({ iqmCi95 }) => range(iqmCi95) },
    ...AGAINST_BEST,
  ];
  return (
    <Section title="Comparison" hint="on the same seeds">
      <Verdict {...comparison} />
      <ScorePlot label="mean return" rows={rows.map((row) => ({ ...row, score: row.meanReturn }))} />
      <Table rows={rows} columns={columns} />
    </Section>
  );
}

function Standings({ players, matrix, ...comparison }: Compared & Tournament) {
  const rows = players.map((player, index) => ({ ...comparison.ranking[index]!, ...player, cells: matrix[index]! }));
  type Row = (typeof rows)[number];
  const columns: Column<Row>[] = [
    NAME,
    ...(['wins', 'draws', 'losses'] as const).map((head) => ({ head, cell: (row: Player) => whole(row[head]) })),
    { head: 'score', cell: ({ score }) => figure(score) },
    { head: '95% interval', cell: ({ ci95 }) => range(ci95) },
    ...AGAINST_BEST,
  ];
  const rivals = players.map(({ name }, rival) => ({ head: name, cell: ({ cells }: Row) => cellOf(cells[rival]) }));
  return (
    <>
      <Section title="Tournament" hint="a win scores 1, and a draw a half">
        <Verdict {...comparison} />
        <ScorePlot label="score" rows={rows.map((row) => ({ ...row, iqm: null }))} />
        <Table rows={rows} columns={columns} />
      </Section>
      <Section title="Win matrix" hint="wins-draws-losses of each row against each column, from both sides">
        <Table<Row> rows={rows} columns={[NAME, ...rivals]} />
      </Section>
    </>
  );
}

function cellOf(games: Games | null | undefined) {
  if (!games) return '';
  const { wins, draws, losses } = games;
  const lead = (wins - losses) / (wins + draws + losses || 1);
  const background = `color-mix(in srgb, ${lead > 0 ? COLOUR.blue : COLOUR.orange} ${50 * Math.abs(lead)}%, transparent)`;
  return <div style={{ background, padding: '0 6px' }}>{`${wins}-${draws}-${losses}`}</div>;
}

function Verdict({ verdict, caveats }: Compared) {
  return (
    <>
      <p>
        <b>{verdict}</b>
      </p>
      {caveats.map((caveat) => (
        <p class="note">{caveat}</p>
      ))}
    </>
  );
}

function ScorePlot({ label, rows }: { label: string; rows: (Ranked & Pick<Player, 'score' | 'ci95'>)[] }) {
  const bound = (name: string, end: number) => ({
    ...{ label: name, column: rows.map(({ ci95 }) => ci95?.[end] ?? null) },
    ...{ stroke: COLOUR.pale, dash: [4, 4], points: { show: false } },
  });
  const series = [
    { label, column: rows.map(({ score }) => score), stroke: COLOUR.blue, width: 2 },
    bound('95% from', 0),
    bound('95% to', 1),
    { label: 'interquartile mean', column: rows.map(({ iqm }) => iqm), stroke: COLOUR.orange },
    {
      label: 'best, or tied with it',
      column: rows.map(({ score, standing }) => (standing === 'best' || standing === 'tied' ? score : null)),
      ...{ stroke: COLOUR.green, paths: () => null, points: { show: true, size: 9, fill: COLOUR.green } },
    },
  ].filter(({ column }) => column.some((value) => value !== null));
  if (series.length === 0) return null;
  const nameAt = (index: number): string => rows[index]?.name ?? '';
  return (
    <Chart
      title="Score by checkpoint"
      x={{
        ...{ label: 'checkpoint', values: [...rows.keys()], text: nameAt, tick: (index) => nameAt(index).slice(-18) },
        range: [-0.5, rows.length - 0.5],
        axis: { space: 120, incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000] },
      }}
      y={{ text: figure, fitted: true }}
      series={series}
      heightPx={200}
    />
  );
}
