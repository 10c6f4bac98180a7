import { useState } from 'preact/hooks';
import type { SlowStep } from '../../src/analysis/explain/types.js';
import type { Report } from '../../src/analysis/report.js';
import { counted, describeCause, duration } from '../../src/telemetry/phrases.js';
import { Empty, Section, StageName, Table, type Column } from '../parts.js';
import { Attributes, Waterfall } from '../waterfall.js';

const COLUMNS: Column<SlowStep>[] = [
  { head: 'took', cell: ({ ms }) => <b>{duration(ms)}</b> },
  { head: 'usual', cell: ({ usualMs }) => duration(usualMs) },
  { head: 'stage', kind: 'text', cell: ({ stage }) => <StageName name={stage} /> },
  { head: 'cause', kind: 'text', cell: ({ cause }) => cause.kind },
  { head: 'episode', cell: ({ episode }) => episode },
  { head: 'step', cell: ({ step }) => step },
  { head: 'at', cell: ({ atSeconds }) => `${atSeconds.toFixed(2)} s` },
];

export function SlowSteps({ results: { settings }, explanation: { slowest, stalls, threadSeconds } }: Report) {
  // The step itself is held, since on a running job slower ones may push it off the list while it is being read.
  const [picked, choose] = useState<SlowStep>();
  const chosen =
    slowest.find((step) => step.traceId === picked?.traceId && step.stage === picked.stage) ?? picked ?? slowest[0];
  if (settings.trace === 'off') {
    return (
      <Section title="Slow steps">
        <Empty>The job was given --trace off, so no step is kept. Run it without that flag to see the slow ones.</Empty>
      </Section>
    );
  }
  if (threadSeconds === 0) return null;
  const lost = stalls.map(
    ({ cause, count, seconds }) => `${cause} ${duration(seconds * 1000)} in ${counted(count, 'step')}`,
  );
  return (
    <Section title="Slow steps">
      {chosen ? (
        <div class="pair">
          <Table rows={slowest} columns={COLUMNS} choice={{ chosen, choose }} />
          <Step {...chosen} />
        </div>
      ) : (
        <Empty>No step was slow.</Empty>
      )}
      {lost.length > 0 && <p class="muted">Time lost, by cause: {lost.join(', ')}.</p>}
    </Section>
  );
}

function Step({ policy, episode, seed, step, worker, stage, cause, trace, traceId, url }: SlowStep) {
  return (
    <article class="step">
      <h3>
        {`Episode ${episode}, step ${step}`}
        {/^https?:\/\//i.test(url) && (
          <a href={url} target="_blank" rel="noreferrer" title={`Trace ${traceId}`}>
            Open in Jaeger
          </a>
        )}
      </h3>
      <p class="muted">{`seed ${seed} · policy ${policy} · worker ${worker}`}</p>
      <p>Cause: {describeCause(cause)}.</p>
      <Waterfall trace={trace} stage={stage} />
      {trace.error && <pre class="error">{trace.error}</pre>}
      <Attributes trace={trace} />
    </article>
  );
}
