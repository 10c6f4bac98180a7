import type { Report } from '../../src/analysis/report.js';
import { counted, whole } from '../../src/telemetry/phrases.js';
import { Empty } from '../parts.js';

/** The answer in words, above all the figures behind it. */
export function Answer({ results, explanation: { limit, changes, workers, verdict } }: Report) {
  const stragglers = workers.flatMap(({ straggler }) => straggler?.text ?? []);
  const total = (field: 'episodes' | 'failed'): number =>
    results.policies.reduce((sum, policy) => sum + policy[field], 0);
  const failed = total('failed');
  return (
    <section class="answer columns-3" aria-label="Answer">
      {results.error && <pre class="error">{results.error}</pre>}
      {failed > 0 && (
        <p class="lead failure">{`${whole(failed)} of ${counted(total('episodes'), 'episode')} failed.`}</p>
      )}
      {limit ? <p class="lead">{limit.text}</p> : <Empty>{verdict.join(' ')}</Empty>}
      <ul>
        {limit?.advice.map((text) => (
          <li class="advice">{text}</li>
        ))}
        {changes.map(({ text }, index) => (
          <li class="change">
            <b class="mark">{index + 1}</b>
            {text}
          </li>
        ))}
        {stragglers.map((text) => (
          <li class="change">
            <b class="mark">!</b>
            {text}
          </li>
        ))}
        {results.notes.map((text) => (
          <li class="note">{text}</li>
        ))}
      </ul>
    </section>
  );
}
