/**
 * Sends spans to an OTLP collector. The SDK's batch processor drops spans from a burst without an error, so this is
 * a queue of its own, with two states:
 *
 *   answering   a full queue makes the sender wait, so a slow collector gets every span
 *   silent      an export failed, or none was answered in time: nobody waits, and what does not fit is dropped
 */
import { EventEmitter, once } from 'node:events';
import { ExportResultCode, getBooleanFromEnv, getStringFromEnv, type ExportResult } from '@opentelemetry/core';
import type { ReadableSpan, SpanExporter } from '@opentelemetry/sdk-trace';
import { messageOf } from '../core/errors.js';
import type { Log } from '../core/log.js';

const HEADER_VARIABLES = ['OTEL_EXPORTER_OTLP_HEADERS', 'OTEL_EXPORTER_OTLP_TRACES_HEADERS'];
const MAX_QUEUED = 16;
/** How long anyone waits for an answer from a collector that has given one before, and from one that has not. */
const PATIENCE_MS = 5000;
const FIRST_PATIENCE_MS = 1500;
const MAX_EXPORTERS = 16;

/** By URL. An exporter's idle sockets outlive its shutdown, so jobs share one rather than each leave its own. */
const exporters = new Map<string | undefined, Promise<SpanExporter>>();

export class Collector {
  readonly #queue: ReadableSpan[][] = [];
  readonly #events = new EventEmitter().setMaxListeners(0);
  #exporter: Promise<SpanExporter> | undefined;
  #answered = false;
  #silent = false;

  private constructor(
    private readonly url: string | undefined,
    private readonly log: Log,
  ) {}

  /** The collector at `otlp`, else the one that the standard variables name, else none. */
  static open(otlp: string | undefined, log: Log): Collector | undefined {
    if (otlp) return new Collector(tracesUrl(otlp), log);
    const disabled = getBooleanFromEnv('OTEL_SDK_DISABLED') || getStringFromEnv('OTEL_TRACES_EXPORTER') === 'none';
    return setting('ENDPOINT') && !disabled ? new Collector(undefined, log) : undefined;
  }

  /** Resolves when there is room for more. */
  async send(spans: ReadableSpan[]): Promise<void> {
    if (this.#silent && this.#queue.length >= MAX_QUEUED) return;
    if (this.#queue.push(spans) === 1) void this.#drain();
    await this.#until(() => this.#queue.length < MAX_QUEUED);
  }

  /** Resolves when all has been sent, or the collector is silent. */
  async close(): Promise<void> {
    await this.#until(() => this.#queue.length === 0);
    this.#queue.length = 0;
  }

  async #until(done: () => boolean): Promise<void> {
    while (!done() && !this.#silent) {
      await this.#exporter?.catch(() => undefined);
      const patienceMs = this.#answered ? PATIENCE_MS : FIRST_PATIENCE_MS;
      if (done() || this.#silent) return;
      await once(this.#events, 'exported', { signal: AbortSignal.timeout(patienceMs) }).catch(() =>
        this.#fallSilent(`no answer in ${patienceMs / 1000} s`),
      );
    }
  }

  async #drain(): Promise<void> {
    for (let spans; (spans = this.#queue[0]); this.#queue.shift(), this.#events.emit('exported')) {
      try {
        const exporter = await (this.#exporter ??= exporterFor(this.url));
        const result = await new Promise<ExportResult>((resolve) => exporter.export(spans, resolve));
        if (result.code !== ExportResultCode.SUCCESS) throw result.error ?? new Error('refused');
        this.#answered = true;
        this.#silent = false;
      } catch (error) {
        this.#fallSilent(messageOf(error) || 'no connection');
      }
    }
  }

  #fallSilent(cause: string): void {
    if (this.#silent) return;
    this.#silent = true;
    const host = URL.parse(this.url ?? setting('ENDPOINT')!)?.host ?? 'an invalid URL';
    this.log.warn({}, `Traces are not reaching the collector at ${host} (${cause}). The run folder still gets them.`);
  }
}

export function tracesUrl(otlp: string): string {
  return `${otlp.replace(/(\/v1\/traces)?\/?$/, '')}/v1/traces`;
}

/** A standard variable of the OTLP exporter. */
export function setting(name: string): string | undefined {
  return getStringFromEnv(`OTEL_EXPORTER_OTLP_TRACES_${name}`) ?? getStringFromEnv(`OTEL_EXPORTER_OTLP_${name}`);
}

/** Headers hold secrets. Those set beside an endpoint are for it alone, and not for a collector that a job names. */
export function getsHeaders(url: string): boolean {
  const endpoint = setting('ENDPOINT');
  return endpoint === undefined || URL.parse(endpoint)?.origin === new URL(url).origin;
}

function exporterFor(url: string | undefined): Promise<SpanExporter> {
  const exporter = exporters.get(url) ?? createExporter(url);
  exporters.delete(url);
  exporters.set(url, exporter);
  if (exporters.size > MAX_EXPORTERS) exporters.delete(exporters.keys().next().value);
  return exporter;
}

async function createExporter(url: string | undefined): Promise<SpanExporter> {
  const protocol = setting('PROTOCOL') ?? 'http/json';
  if (protocol !== 'http/json' && protocol !== 'http/protobuf') {
    throw new Error(`OTEL_EXPORTER_OTLP_PROTOCOL is ${protocol}; use http/json or http/protobuf`);
  }
  const { OTLPTraceExporter } = await (protocol === 'http/json'
    ? import('@opentelemetry/exporter-trace-otlp-http')
    : import('@opentelemetry/exporter-trace-otlp-proto'));
  // Each job has one export under way at most, and the SDK would refuse those of any beyond thirty.
  const options = { url, concurrencyLimit: Infinity };
  if (url === undefined || getsHeaders(url)) return new OTLPTraceExporter(options);
  // The exporter reads these as it is made, and has no option to do without them.
  const hidden = HEADER_VARIABLES.filter((name) => name in process.env).map(
    (name) => [name, process.env[name]] as const,
  );
  for (const [name] of hidden) delete process.env[name];
  try {
    return new OTLPTraceExporter(options);
  } finally {
    for (const [name, value] of hidden) process.env[name] = value;
  }
}
