import type { WorkerAccount } from '../../src/analysis/explain/types.js';
import type { Report } from '../../src/analysis/report.js';
import type { PolicyLoad } from '../../src/core/timings.js';
import { duration, times, whole } from '../../src/telemetry/phrases.js';
import { Section, Table, type Column } from '../parts.js';

const WORKER_COLUMNS: Column<WorkerAccount>[] = [
  { head: 'worker', kind: 'text', cell: ({ id }) => id },
  { head: 'threads', cell: ({ threads }) => threads },
  { head: 'steps', cell: ({ steps }) => whole(steps) },
  { head: 'steps/s a thread', cell: ({ stepsPerThreadSecond }) => whole(stepsPerThreadSecond) },
  {
    head: '',
    kind: 'plot',
    cell: ({ straggler }) =>
      straggler && <span class="failure">{`${times(straggler.factor)} slower, in ${straggler.stage}`}</span>,
  },
];

const LOAD_COLUMNS: Column<PolicyLoad>[] = [
  { head: 'policy', kind: 'text', cell: ({ policy }) => policy },
  { head: 'took', cell: ({ ms }) => <b>{duration(ms)}</b> },
  {
    head: 'parts',
    kind: 'plot',
    cell: ({ parts }) => parts.map(({ name, ms }) => `${name} ${duration(ms)}`).join(', '),
  },
];

/** Who played the run, and what it took to load its policies before the first step. */
export function Workers({ explanation: { workers, loads } }: Report) {
  if (workers.length === 0) return null;
  return (
    <Section title={loads.length > 0 ? 'Workers and policy loads' : 'Workers'}>
      <div class="pair">
        <Table rows={workers} columns={WORKER_COLUMNS} />
        {loads.length > 0 && <Table rows={loads} columns={LOAD_COLUMNS} />}
      </div>
    </Section>
  );
}
