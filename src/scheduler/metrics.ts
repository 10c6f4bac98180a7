import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';
import type { Scheduler } from './scheduler.js';

/** The cluster as Prometheus sees it. No label names a job or a worker, so the number of series stays fixed. */
export function metricsOf(scheduler: Scheduler): Registry {
  const register = new Registry();
  const describe = (name: string, help: string) => ({ name: `stepwell_${name}`, help, registers: [register] });
  const gauge = (name: string, help: string, read: () => number): Gauge =>
    new Gauge({
      ...describe(name, help),
      collect() {
        this.set(read());
      },
    });
  const counter = (name: string, help: string, key: keyof Scheduler['totals']): Counter =>
    new Counter({
      ...describe(`${name}_total`, help),
      collect() {
        this.reset();
        this.inc(scheduler.totals[key]);
      },
    });

  gauge('workers', 'Workers that are in touch', () => scheduler.workers.ids.length);
  gauge('threads', 'Their threads', () => scheduler.threads);
  gauge('inference_servers', 'Inference servers that are in touch', () => scheduler.servers.ids.length);
  gauge('jobs', 'Jobs that are starting or running', () => scheduler.activeJobs.length);
  gauge('tasks_waiting', 'Tasks that no worker has claimed', () => scheduler.waitingTasks);
  counter('steps', 'Environment steps', 'steps');
  counter('episodes', 'Episodes committed, the failed ones included', 'episodes');
  counter('episodes_failed', 'Episodes committed as failed', 'failedEpisodes');
  counter('tasks_revoked', 'Tasks taken back from a worker that fell silent, left or refused', 'revokedTasks');
  counter('jobs_ended', 'Jobs that have ended', 'endedJobs');
  counter('jobs_failed', 'Jobs that were rejected or stopped early', 'failedJobs');
  collectDefaultMetrics({ register });
  return register;
}
