import type { KeptTrace } from '../api/telemetry.js';
import type { Settings } from '../core/job.js';
import type { Log } from '../core/log.js';
import { ATTRIBUTE, SERVICE, SPAN, STAGE } from '../core/stages.js';
import { Collector } from '../telemetry/collector.js';
import { epochMs, traceparentOf, type SpanIds, type SpanTree } from '../telemetry/span-tree.js';
import { buildSpans, newSpanIds, toJsonLine } from '../telemetry/spans.js';

/** The slowest round of each such stretch is kept, so that a learner that publishes after every step costs few spans. */
const WINDOW_MS = 100;
const MAX_SPANS_PER_ROUND = 100;

/** Each round of a stream as one trace: collecting its fragment, and what the learner did before it asked again. */
export class StreamTrace {
  readonly #collector: Collector | undefined;
  #round: Required<Pick<SpanTree, 'ids' | 'children' | 'startMs'>> & { number?: number } = newRound();
  #slowest: SpanTree | undefined;
  #windowStartMs = -Infinity;

  constructor(
    private readonly job: { id: string; settings: Settings; trace: SpanIds; keep(trace: KeptTrace): void },
    log: Log,
  ) {
    this.#collector = Collector.open(job.settings.otlp, log);
  }

  /** The learner asks for a fragment, which ends the round before. */
  asked(): void {
    this.#end();
    this.#round = newRound();
  }

  /** Gives the W3C `traceparent` under which a learner's own spans can join. */
  delivered(number: number): string {
    const { ids, startMs } = Object.assign(this.#round, { number });
    this.#add(SPAN.collect, epochMs() - startMs);
    return traceparentOf(ids, true);
  }

  trained(ms: number): void {
    this.#add(STAGE.train, ms);
  }

  published(ms: number, version: number): void {
    this.#add(STAGE.publish, ms, { [ATTRIBUTE.policyVersion]: version });
  }

  close(): void {
    this.#windowStartMs = -Infinity;
    this.#end();
    void this.#collector?.close();
  }

  #add(name: string, ms: number, attributes?: SpanTree['attributes']): void {
    const { children, startMs } = this.#round;
    const endMs = epochMs();
    if (children.length < MAX_SPANS_PER_ROUND)
      children.push({ name, startMs: Math.max(startMs, endMs - ms), endMs, attributes });
  }

  #end(): void {
    const { number, ...round } = this.#round;
    if (number === undefined || this.job.settings.trace === 'off') return;
    const endMs = epochMs();
    const attributes = { [ATTRIBUTE.jobId]: this.job.id, [ATTRIBUTE.round]: number };
    const tree = { ...round, name: SPAN.round, service: SERVICE.scheduler, endMs, attributes, link: this.job.trace };
    if (!this.#slowest || lengthOf(tree) > lengthOf(this.#slowest)) this.#slowest = tree;
    if (endMs - this.#windowStartMs < WINDOW_MS) return;
    const spans = buildSpans(this.#slowest);
    this.job.keep({ kind: SPAN.round, rank: lengthOf(this.#slowest), line: toJsonLine(spans) });
    void this.#collector?.send(spans);
    this.#slowest = undefined;
    this.#windowStartMs = endMs;
  }
}

function newRound(): Required<Pick<SpanTree, 'ids' | 'children' | 'startMs'>> {
  return { ids: newSpanIds(), children: [], startMs: epochMs() };
}

function lengthOf({ startMs, endMs }: SpanTree): number {
  return endMs - startMs;
}
