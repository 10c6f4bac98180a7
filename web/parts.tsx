/** The pieces that sections are made of. */
import type { ComponentChildren } from 'preact';
import type { JobStatus } from '../src/api/schemas.js';
import { isPart, percentage, stageColour } from './format.js';

interface SectionProps {
  title: string;
  hint?: string;
  /** Of the page's three columns. */
  columns?: 1 | 2 | 3;
  children: ComponentChildren;
}

export function Section({ title, hint, columns = 3, children }: SectionProps) {
  return (
    <section class={`columns-${columns}`} aria-label={title}>
      <h2>
        {title} {hint && <small>{hint}</small>}
      </h2>
      {children}
    </section>
  );
}

export const Empty = ({ children }: { children: ComponentChildren }) => <p class="empty">{children}</p>;

export interface Column<Row> {
  head: string;
  cell: (row: Row) => ComponentChildren;
  /** Numbers, the default, are set to the right. A `plot` takes the room that the others leave. */
  kind?: 'number' | 'text' | 'plot';
}

interface TableProps<Row> {
  columns: Column<Row>[];
  rows: Row[];
  /** Makes the rows a list to choose from. */
  choice?: { chosen: Row | undefined; choose: (row: Row) => void };
}

export function Table<Row>({ columns, rows, choice }: TableProps<Row>) {
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {columns.map(({ head, kind = 'number' }) => (
              <th class={kind}>{head}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr
              tabIndex={choice && 0}
              aria-current={choice && row === choice.chosen}
              onClick={() => choice?.choose(row)}
              onFocus={() => choice?.choose(row)}
            >
              {columns.map(({ cell, kind = 'number' }) => (
                <td class={kind}>{cell(row)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** A stretch of a `track`, with both ends from 0 to 1. */
export function Bar({
  from = 0,
  to,
  colour,
  kind = 'bar',
}: {
  from?: number;
  to: number;
  colour: string;
  kind?: string;
}) {
  return <i class={kind} style={{ left: percentage(from), width: percentage(to - from), background: colour }} />;
}

export function StageName({ name }: { name: string }) {
  return (
    <span class={isPart(name) ? 'stage part' : 'stage'}>
      <i style={{ background: stageColour(name) }} />
      {name}
    </span>
  );
}

export function State({ state, waitingFor }: Pick<JobStatus, 'state' | 'waitingFor'>) {
  return <span class={`state ${state}`}>{waitingFor ? `waiting for ${waitingFor}` : state}</span>;
}
