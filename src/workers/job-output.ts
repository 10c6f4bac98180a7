import type { WorkerApi } from '../api/contract.js';
import type { Assignment } from '../api/schemas.js';
import type { TelemetryReport } from '../api/telemetry.js';
import type { Log } from '../core/log.js';
import { seedAt } from '../core/seeds.js';
import type { Strike } from '../rollout/backlog.js';
import { Collector } from '../telemetry/collector.js';
import { deliveryOfDeath, isLoss } from '../telemetry/losses.js';
import type { Delivery, Interval } from '../telemetry/records.js';
import { epochMs, plainSpan } from '../telemetry/span-tree.js';
import { buildSpans, toJsonLine } from '../telemetry/spans.js';
import { stepTrace, type StepContext } from '../telemetry/step-trace.js';
import type { Held } from './supervisor.js';

type Spans = ReturnType<typeof buildSpans>;

/** Turns one job's kept steps into traces, off the threads that step, and sends them to its folder and collector. */
export class JobOutput {
  /** Steps taken since the last heartbeat. */
  steps = 0;
  deathsDelivered: Promise<unknown> = Promise.resolve();
  readonly jobId: string;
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
    this.jobId = task.jobId;
    this.#job = job;
    this.#context = { jobId: task.jobId, jobTrace: job.trace, workerId };
    this.#collector = job.settings.trace === 'off' ? undefined : Collector.open(job.settings.otlp, log);
  }

  /** Deliveries are handled one at a time, so that their lines do not mix in a file. */
  deliver(delivery: Delivery, taskId: string | undefined): Promise<void> {
    const delivered = this.#last.then(() => this.#send(delivery, taskId));
    this.#last = delivered.catch(() => undefined);
    return delivered;
  }

  /** Accounts for a call whose thread died in it, and its recorder with it. */
  deliverDeath({ task, job, thread = 0, ticket, reruns }: Held, strike: Strike, call: Interval): Promise<void> {
    if (job.settings.trace === 'off' || task.kind === 'probe') return Promise.resolve();
    const { episode, step, phase, message: error } = strike;
    const { name: policy } = task.kind === 'shard' ? task.policy : job.policies[0]!;
    const seed = seedAt(job.settings, episode);
    const record = { ticket, policy, episode, seed, step, attempt: reruns, requests: [], error };
    const delivered = this.deliver(deliveryOfDeath(thread, record, phase === 'step' ? phase : 'reset', call), task.id);
    this.deathsDelivered = this.#last;
    return delivered;
  }

  async close(): Promise<void> {
    await this.#last;
    await this.#collector?.close();
  }

  async #send({ steps, timings }: Delivery, taskId: string | undefined): Promise<void> {
    const { workerId: worker } = this.#context;
    const report: TelemetryReport = { worker, sentMs: 0, traces: [], captured: [], slow: [], timings };
    const exported: Spans = [];
    const staged: Spans = [];
    for (const kept of steps) {
      const { reason, blame, policy, episode, seed, step } = kept;
      if (reason === 'all' && taskId === undefined) continue;
      const tree = stepTrace(kept, this.#context);
      if (blame) {
        const trace = { traceId: tree.ids.traceId, trace: plainSpan(tree) };
        report.slow.push({ policy, episode, seed, step, worker, atMs: tree.startMs, ...blame, ...trace });
        if (kept.traced) continue;
      }
      const spans = buildSpans(tree);
      exported.push(...spans);
      if (reason === 'all') staged.push(...spans);
      else if (reason === 'requested') report.captured.push(toJsonLine(spans));
      else {
        const kind = blame?.routine ? 'routine' : blame && isLoss(blame.cause) ? 'lost' : (blame?.stage ?? reason);
        const rank = blame?.ms ?? (reason === 'caller' ? tree.endMs - tree.startMs : Math.random());
        report.traces.push({ kind, rank, line: toJsonLine(spans) });
      }
    }
    await Promise.all([
      exported.length > 0 && this.#collector?.send(exported),
      staged.length > 0 && this.api.stage(taskId!, 'traces', Buffer.from(toJsonLine(staged))),
      (timings || report.captured.length + report.traces.length > 0) &&
        this.api.reportTelemetry(this.#job.key, { ...report, sentMs: epochMs() }),
    ]);
  }
}
