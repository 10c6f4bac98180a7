import type { Report } from '../../src/analysis/report.js';
import { Empty } from '../parts.js';

/** The answer in words, above all the figures behind it. */
export function Answer({ results, explanation: { limit, changes, workers, verdict } }: Report) {
  const stragglers = workers.flatMap(({ straggler }) => straggler?.text ?? []);
  return (
    <section class="answer columns-3" aria-label="Answer">
      {results.error && <pre class="error">{results.error}</pre>}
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
