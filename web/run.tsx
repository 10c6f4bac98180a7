import type { ComponentType } from 'preact';
import { useEffect } from 'preact/hooks';
import type { Report } from '../src/analysis/report.js';
import type { JobStatus } from '../src/api/schemas.js';
import { duration, whole } from '../src/telemetry/phrases.js';
import { dateTime } from './format.js';
import { State } from './parts.js';
import { Answer } from './sections/answer.js';
import { Batches } from './sections/batches.js';
import { Comparison } from './sections/comparison.js';
import { OverTime } from './sections/over-time.js';
import { Results } from './sections/results.js';
import { SlowSteps } from './sections/slow-steps.js';
import { Stages } from './sections/stages.js';
import { Workers } from './sections/workers.js';

/** In the order shown. A section is handed the whole report, and gives null when it has nothing to say. */
const SECTIONS: ComponentType<Report>[] = [Answer, Comparison, Results, OverTime, Stages, Batches, SlowSteps, Workers];

/** `job` is the scheduler's word on the run, which a report does not have. */
export function Run({ report, job }: { report: Report; job?: JobStatus }) {
  const { id, status, created, settings, device, ...results } = report.results;
  // The results count finished shards only, so they lag behind a running job, and miss a training stream.
  const { steps, seconds } =
    settings.stream || (status === 'running' && report.explanation.steps > 0) ? report.explanation : results;
  useEffect(() => void (document.title = `${settings.env} · Stepwell`), [settings.env]);
  const facts = {
    'steps/s': seconds > 0 ? whole(steps / seconds) : undefined,
    steps: seconds > 0 ? whole(steps) : undefined,
    time: seconds > 0 ? duration(seconds * 1000) : undefined,
    device,
    seed: settings.seed,
    actions: settings.actions,
    'max steps': settings.maxSteps,
    fragment: settings.stream && `${whole(settings.stream.envs)} × ${whole(settings.stream.steps)}`,
  };
  const args = Object.entries(settings.envArgs).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return (
    <main>
      <header>
        <div>
          <h1>
            {settings.env}{' '}
            <State state={status === 'running' && job ? job.state : status} waitingFor={job?.waitingFor} />
          </h1>
          <p class="muted">{[id, dateTime(created), ...args].join(' · ')}</p>
        </div>
        <dl class="facts">
          {Object.entries(facts).map(
            ([name, value]) =>
              value !== undefined && (
                <div key={name}>
                  <dt>{name}</dt>
                  <dd>{value}</dd>
                </div>
              ),
          )}
        </dl>
      </header>
      {SECTIONS.map((Section, index) => (
        <Section key={index} {...report} />
      ))}
    </main>
  );
}
