import type { ProbeReport } from '../api/schemas.js';
import type { KeptTrace, TelemetryReport } from '../api/telemetry.js';
import type { Settings } from '../core/job.js';
import type { Log } from '../core/log.js';
import { ATTRIBUTE, SERVICE, SPAN, type Directive } from '../core/stages.js';
import type { RunFolder } from '../runs/folder.js';
import { TRACES } from '../runs/layout.js';
import { Collector } from '../telemetry/collector.js';
import { epochMs, type SpanTree } from '../telemetry/span-tree.js';
import { buildSpans, newSpanIds, toJsonLine } from '../telemetry/spans.js';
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

/** The traces of one start of a job: its own, and the budget of kept steps. */
export class JobTraces {
  readonly ids = newSpanIds();
  directive: Directive | undefined;
  readonly #startMs = epochMs();
  readonly #spans: SpanTree[] = [];
  readonly #kept = new Map<string, KeptTrace[]>();
  #unsaved = false;

  constructor(
    private readonly job: { id: string; start: number; settings: Settings },
    private readonly folder: RunFolder,
    private readonly log: Log,
  ) {}

  noteProbe({ loads, device }: ProbeReport): void {
    const endMs = epochMs();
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

  receive({ traces }: TelemetryReport): void {
    for (const trace of traces) {
      const kept = this.#kept.get(trace.kind) ?? [];
      if (kept.length === KEPT_PER_KIND && trace.rank <= kept.at(-1)!.rank) continue;
      this.#kept.set(trace.kind, [...kept, trace].sort((a, b) => b.rank - a.rank).slice(0, KEPT_PER_KIND));
      this.#unsaved = true;
    }
  }

  async checkpoint(): Promise<void> {
    if (!this.#unsaved) return;
    this.#unsaved = false;
    const lines = [...this.#kept.values()].flat().map(({ line }) => line);
    await this.folder.saveFile(TRACES, `steps-${this.job.start}.jsonl`, lines.join(''));
  }

  /** Writes the job's own trace. `exported` resolves when the collector has it, or is known to be silent. */
  async finish(error: string | undefined): Promise<{ exported?: Promise<void> }> {
    const { id, start, settings } = this.job;
    if (settings.trace === 'off') return {};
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
    await Promise.all([this.checkpoint(), this.folder.saveFile(TRACES, `job-${start}.jsonl`, toJsonLine(spans))]);
    const collector = Collector.open(settings.otlp, this.log);
    return { exported: collector?.send(spans).then(() => collector.close()) };
  }
}

function span(name: string, startMs: number, durationMs: number): SpanTree {
  return { name, startMs, endMs: startMs + durationMs };
}
