import type { Batches as BatchSizes } from '../../src/analysis/explain/types.js';
import type { Report } from '../../src/analysis/report.js';
import { STAGE } from '../../src/core/stages.js';
import { counted, whole } from '../../src/telemetry/phrases.js';
import { figure, stageColour } from '../format.js';
import { Histogram } from '../histogram.js';
import { Empty, Section } from '../parts.js';

export function Batches({ explanation: { batches, threadSeconds } }: Report) {
  if (threadSeconds === 0) return null;
  const bins = batches ? everyPower(batches) : [];
  return (
    <Section title="Batch sizes" hint="share of requests, by rows in the pass" columns={1}>
      {batches ? (
        <>
          <Histogram
            title="Rows in a forward pass"
            label="rows"
            heightPx={200}
            bins={bins.map(({ fromRows, toRows }) => ({
              tick: whole(fromRows),
              name: fromRows === toRows ? whole(toRows) : `${whole(fromRows)} to ${whole(toRows)}`,
            }))}
            series={[
              {
                label: 'requests',
                colour: stageColour(STAGE.forward),
                counts: bins.map(({ requests }) => requests),
              },
            ]}
          />
          <p class="muted">
            {`${counted(batches.requests, 'request')}. Rows in a pass: mean ${figure(Number(batches.meanRows.toFixed(1)))}, `}
            {`median ${whole(batches.p50Rows)}, max ${whole(batches.maxRows)}.`}
          </p>
        </>
      ) : (
        <Empty>The run made no forward pass.</Empty>
      )}
    </Section>
  );
}

/** From one row up, with the bins that no request fell into, so that the axis is even. */
function everyPower({ histogram, maxRows }: BatchSizes): BatchSizes['histogram'] {
  return Array.from({ length: Math.floor(Math.log2(maxRows)) + 1 }, (_, power) => {
    const fromRows = 2 ** power;
    return histogram.find((bin) => bin.fromRows === fromRows) ?? { fromRows, toRows: 2 * fromRows - 1, requests: 0 };
  });
}
