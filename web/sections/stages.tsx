import type { Durations } from '../../src/analysis/explain/types.js';
import type { Report } from '../../src/analysis/report.js';
import { duration, percent, whole } from '../../src/telemetry/phrases.js';
import { NONE, stageColour } from '../format.js';
import { Bar, Section, StageName, Table, type Column } from '../parts.js';

interface Row {
  name: string;
  /** Absent for a part that an environment timed, which its stage's time includes. */
  seconds?: number;
  calls?: Durations;
}

const PERCENTILES = { median: 'p50Ms', p90: 'p90Ms', p99: 'p99Ms', max: 'maxMs' } as const;

export function Stages({ explanation: { stages, durations, threadSeconds } }: Report) {
  if (threadSeconds === 0) return null;
  const partsOf = (stage: string) => Object.keys(durations).filter((name) => name.startsWith(`${stage}.`));
  const seconds: Record<string, number> = stages;
  const names = new Set([
    ...Object.keys(stages).flatMap((stage) => [stage, ...partsOf(stage)]),
    ...Object.keys(durations),
  ]);
  const rows = [...names].map((name): Row => ({ name, seconds: seconds[name], calls: durations[name] }));
  const columns: Column<Row>[] = [
    { head: 'stage', kind: 'text', cell: ({ name }) => <StageName name={name} /> },
    {
      head: '',
      kind: 'plot',
      cell: ({ name, seconds }) =>
        seconds !== undefined && (
          <span class="track">
            <Bar to={seconds / threadSeconds} colour={stageColour(name)} />
          </span>
        ),
    },
    { head: 'share', cell: ({ seconds }) => seconds !== undefined && <b>{percent(seconds / threadSeconds)}</b> },
    { head: 'time', cell: ({ seconds }) => seconds !== undefined && duration(seconds * 1000) },
    { head: 'calls', cell: ({ calls }) => (calls ? whole(calls.count) : NONE) },
    ...Object.entries(PERCENTILES).map(([head, field]) => ({
      head,
      cell: ({ calls }: Row) => (calls ? duration(calls[field]) : NONE),
    })),
  ];
  return (
    <Section title="Time by stage" hint={`of the threads' ${duration(threadSeconds * 1000)}`} columns={2}>
      <Table rows={rows} columns={columns} />
    </Section>
  );
}
