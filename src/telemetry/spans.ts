/** Turns span trees into OpenTelemetry spans and OTLP JSON. */
import { ROOT_CONTEXT, SpanStatusCode, trace, TraceFlags, type Context, type Tracer } from '@opentelemetry/api';
import { millisToHrTime } from '@opentelemetry/core';
import { JsonTraceSerializer } from '@opentelemetry/otlp-transformer';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { AlwaysOnSampler, RandomIdGenerator, TracerProvider, type ReadableSpan } from '@opentelemetry/sdk-trace';
import { SERVICE, type Service } from '../core/stages.js';
import { VERSION } from '../core/version.js';
import type { SpanIds, SpanTree } from './span-tree.js';

const random = new RandomIdGenerator();
const tracers = new Map<Service, Tracer>();
/** Building is synchronous, so one tree at a time passes through these. */
let presetIds: SpanIds | undefined;
let ended: ReadableSpan[] = [];

export function newSpanIds(): SpanIds {
  return { traceId: random.generateTraceId(), spanId: random.generateSpanId() };
}

export function buildSpans(tree: SpanTree): ReadableSpan[] {
  ended = [];
  const remote = tree.parent && { ...tree.parent, traceFlags: TraceFlags.SAMPLED, isRemote: true };
  build(tree, tree.service ?? SERVICE.worker, remote ? trace.setSpanContext(ROOT_CONTEXT, remote) : ROOT_CONTEXT);
  return ended;
}

/** One line of an OTLP JSON lines file. */
export function toJsonLine(spans: ReadableSpan[]): string {
  return `${new TextDecoder().decode(JsonTraceSerializer.serializeRequest(spans))}\n`;
}

function build(tree: SpanTree, inherited: Service, parent: Context): void {
  const { name, service = inherited, attributes, link, error, children = [] } = tree;
  const links = link && [{ context: { ...link, traceFlags: TraceFlags.SAMPLED } }];
  presetIds = tree.ids;
  const span = tracerOf(service).startSpan(
    name,
    { startTime: millisToHrTime(tree.startMs), attributes, links },
    parent,
  );
  if (error !== undefined) span.setStatus({ code: SpanStatusCode.ERROR, message: error });
  span.end(millisToHrTime(Math.max(tree.startMs, tree.endMs)));
  for (const child of children) build(child, service, trace.setSpan(parent, span));
}

/** The providers are private, so a program that uses the library keeps its own global one. */
function tracerOf(service: Service): Tracer {
  let tracer = tracers.get(service);
  if (tracer) return tracer;
  const own = resourceFromAttributes({ 'service.name': service, 'service.version': VERSION });
  const configured = detectResources({ detectors: [envDetector] });
  // A worker also writes the inference server's spans, which must not take the worker's OTEL_SERVICE_NAME.
  const resource = service === SERVICE.inference ? configured.merge(own) : own.merge(configured);
  tracer = new TracerProvider({
    resource: defaultResource().merge(resource),
    sampler: new AlwaysOnSampler(),
    idGenerator: {
      generateTraceId: () => presetIds?.traceId ?? random.generateTraceId(),
      generateSpanId: () => presetIds?.spanId ?? random.generateSpanId(),
    },
    spanProcessors: [
      {
        onStart: () => undefined,
        onEnd: (span) => void ended.push(span),
        forceFlush: () => Promise.resolve(),
        shutdown: () => Promise.resolve(),
      },
    ],
  }).getTracer('stepwell', VERSION);
  tracers.set(service, tracer);
  return tracer;
}
