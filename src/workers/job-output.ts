import type { WorkerApi } from '../api/contract.js';
import type { Assignment } from '../api/schemas.js';
import type { Log } from '../core/log.js';
import { Collector } from '../telemetry/collector.js';
import type { Delivery, KeptStep } from '../telemetry/recorder.js';
import { buildSpans, toJsonLine } from '../telemetry/spans.js';
import { stepTrace, type StepContext } from '../telemetry/step-trace.js';

/** Turns one job's kept steps into traces, off the threads that step, and sends them to its folder and collector. */
export class JobOutput {
  /** Steps taken since the last heartbeat. */
  steps = 0;
  readonly #job: Assignment['job'];
  readonly #context: StepContext;
  readonly #collector: Collector | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(
    { job, task }: Assignment,
    workerId: string,
    private readonly api: WorkerApi,
    log: Log,
  ) {
    this.#job = job;
    this.#context = { jobId: task.jobId, jobTrace: job.trace, workerId };
    this.#collector = job.settings.trace === 'off' ? undefined : Collector.open(job.settings.otlp, log);
  }

  /** Deliveries are handled one at a time, so that their lines do not mix in a file. */
  deliver({ steps }: Delivery, taskId: string | undefined): Promise<void> {
    const delivered = this.#last.then(() => this.#send(steps, taskId));
    this.#last = delivered.catch(() => undefined);
    return delivered;
  }

  async close(): Promise<void> {
    await this.#last;
    await this.#collector?.close();
  }

  async #send(steps: KeptStep[], taskId: string | undefined): Promise<void> {
    const all = this.#job.settings.trace === 'all';
    if (all && taskId === undefined) return;
    const traces = steps.map((step) => buildSpans(stepTrace(step, this.#context)));
    const exported = this.#collector?.send(traces.flat());
    if (all) {
      await Promise.all([exported, this.api.stage(taskId!, 'traces', Buffer.from(toJsonLine(traces.flat())))]);
      return;
    }
    const kept = steps.map(({ reason, blame }, index) => ({
      kind: blame?.stage ?? reason,
      rank: blame?.ms ?? Math.random(),
      line: toJsonLine(traces[index]!),
    }));
    await Promise.all([exported, this.api.reportTelemetry(this.#job.key, { traces: kept })]);
  }
}
