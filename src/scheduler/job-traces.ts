import type { ProbeReport } from '../api/schemas.js';
import type { CaptureRequest, CaptureResult, KeptTrace, TelemetryReport } from '../api/telemetry.js';
import type { PolicyRef, Settings } from '../core/job.js';
import { modelsOf } from '../core/lineups.js';
import { InputError } from '../core/errors.js';
import type { Log } from '../core/log.js';
import { Turns } from '../core/promises.js';
import { ATTRIBUTE, SERVICE, SPAN, type Directive } from '../core/stages.js';
import type { RunFolder } from '../runs/folder.js';
import { TIMINGS, TRACES } from '../runs/layout.js';
import { Capture } from '../telemetry/capture.js';
import { Collector } from '../telemetry/collector.js';
import { epochMs, type SpanTree } from '../telemetry/span-tree.js';
import { buildSpans, newSpanIds, toJsonLine } from '../telemetry/spans.js';
import { JobTimings } from '../telemetry/job-timings.js';
import type { ShardRange } from './shards.js';

/** However long the run, its folder keeps this many steps of each kind: the slowest, or a uniform sample. */
const KEPT_PER_KIND = 200;
const SAMPLED_SHARDS = 20;

export interface ShardTimes {
  workerId: string;
  queuedMs: number;
  claimedMs: number;
  receivedMs: number;
}

/** The traces of one start of a job: its own, the budget of kept steps, and the timings of all steps. */
export class JobTraces {
  readonly ids = newSpanIds();
  readonly #startMs = epochMs();
  readonly #spans: SpanTree[] = [];
  readonly #kept = new Map<string, KeptTrace[]>();
  #timings = new JobTimings();
  readonly #unsaved = { steps: false, timings: false };
  #capture: Capture | undefined;
  #captures = 0;
  #finished = false;
  readonly #saves = new Turns();

  constructor(
    private readonly job: { id: string; start: number; settings: Settings; policies: readonly PolicyRef[] },
    private readonly folder: RunFolder,
    private readonly log: Log,
  ) {}

  get directive(): Directive | undefined {
    return this.#capture?.directive;
  }

  noteProbe({ loads, device }: ProbeReport): void {
    const endMs = epochMs();
    const models = modelsOf(this.job);
    const nameOf = (hash: string): string => models.find((model) => model.hash === hash)?.name ?? hash;
    // A job that starts over is played in another way, of which the earlier timings say nothing.
    this.#timings = new JobTimings();
    this.#timings.begin(
      loads.map(({ hash, durationMs, parts }) => ({
        policy: nameOf(hash),
        ms: durationMs,
        parts: [...new Set(parts.map(({ name }) => name))].map((name) => ({
          name,
          ms: parts.reduce((ms, part) => ms + (part.name === name ? part.durationMs : 0), 0),
        })),
      })),
    );
    const children = loads.map(({ hash, agoMs, durationMs, parts }): SpanTree => {
      const startMs = Math.max(this.#startMs, endMs - agoMs);
      return {
        ...span(SPAN.policyLoad, startMs, durationMs),
        service: SERVICE.inference,
        attributes: { [ATTRIBUTE.policyHash]: hash, [ATTRIBUTE.device]: device },
        children: parts.map((part) => span(`${SPAN.policyLoad}.${part.name}`, startMs + part.startMs, part.durationMs)),
      };
    });
    this.#spans.push({ name: SPAN.submit, startMs: this.#startMs, endMs, children });
  }

  noteShard({ policy, first, count }: ShardRange, { workerId, queuedMs, claimedMs, receivedMs }: ShardTimes): void {
    if (this.#spans.length > SAMPLED_SHARDS) return;
    const endMs = epochMs();
    this.#spans.push({
      name: SPAN.shard,
      startMs: queuedMs,
      endMs,
      attributes: {
        [ATTRIBUTE.policyName]: policy.name,
        [ATTRIBUTE.firstEpisode]: first,
        [ATTRIBUTE.episodes]: count,
        [ATTRIBUTE.worker]: workerId,
      },
      children: [
        { name: SPAN.shardQueue, startMs: queuedMs, endMs: claimedMs },
        { name: SPAN.shardRun, startMs: claimedMs, endMs: receivedMs },
        { name: SPAN.shardWrite, startMs: receivedMs, endMs },
      ],
    });
  }

  receive(report: TelemetryReport): void {
    this.#timings.add(report);
    this.#unsaved.timings ||= report.timings !== undefined;
    this.#capture?.add(report.captured);
    for (const trace of report.traces) this.keep(trace);
  }

  keep(trace: KeptTrace): void {
    const kept = this.#kept.get(trace.kind) ?? [];
    if (kept.length === KEPT_PER_KIND && trace.rank <= kept.at(-1)!.rank) return;
    this.#kept.set(trace.kind, [...kept, trace].sort((a, b) => b.rank - a.rank).slice(0, KEPT_PER_KIND));
    this.#unsaved.steps = true;
  }

  /** Keeps every step that the request covers, and resolves when they are in the folder. */
  async capture(request: CaptureRequest): Promise<CaptureResult> {
    const { id: job, start, settings } = this.job;
    const result = { job, trace: settings.trace, steps: 0 };
    if (settings.trace !== 'slow' || this.#finished) return result;
    if (this.#capture) throw new InputError(`Job ${job} is being traced already. Try again when that has ended.`);
    const name = `requested-${start}-${++this.#captures}.jsonl`;
    const save = (lines: string[]): Promise<void> => this.folder.saveFile(TRACES, name, lines.join(''));
    this.#capture = new Capture(request, () => this.#timings.activeThreads, save);
    const steps = await this.#capture.saved.finally(() => (this.#capture = undefined));
    return steps > 0 ? { ...result, steps, file: `${TRACES}/${name}` } : result;
  }

  /** One at a time, so that an earlier state never replaces a later one, and none once the job has finished. */
  checkpoint(): Promise<void> {
    const finished = this.#finished;
    return this.#saves.take(() => (finished ? undefined : this.#save()));
  }

  /** Writes the job's own trace. `exported` resolves when the collector has it, or is known to be silent. */
  async finish(error: string | undefined): Promise<{ exported?: Promise<void> }> {
    const { id, start, settings } = this.job;
    if (settings.trace === 'off') return {};
    const saved = Promise.all([this.checkpoint(), this.#capture?.end()]);
    this.#finished = true;
    const spans = buildSpans({
      name: SPAN.job,
      service: SERVICE.scheduler,
      ids: this.ids,
      startMs: this.#startMs,
      endMs: epochMs(),
      attributes: { [ATTRIBUTE.jobId]: id, [ATTRIBUTE.env]: settings.env, [ATTRIBUTE.episodes]: settings.episodes },
      children: this.#spans,
      error,
    });
    await Promise.all([saved, this.folder.saveFile(TRACES, `job-${start}.jsonl`, toJsonLine(spans))]);
    const collector = Collector.open(settings.otlp, this.log);
    return { exported: collector?.send(spans).then(() => collector.close()) };
  }

  async #save(): Promise<void> {
    const { steps, timings } = this.#unsaved;
    const { start } = this.job;
    this.#unsaved.steps = this.#unsaved.timings = false;
    const lines = [...this.#kept.values()].flat().map(({ line }) => line);
    await Promise.all([
      steps && this.folder.saveFile(TRACES, `steps-${start}.jsonl`, lines.join('')),
      timings && this.folder.saveFile(TIMINGS, `start-${start}.json`, this.#timings.serialise()),
    ]);
  }
}

function span(name: string, startMs: number, durationMs: number): SpanTree {
  return { name, startMs, endMs: startMs + durationMs };
}
