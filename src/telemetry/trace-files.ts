/** What can be done with the OTLP JSON lines of a run folder: find one trace, or send them all to a collector. */
import { parseKeyPairsIntoRecord } from '@opentelemetry/core';
import { z } from 'zod';
import { InputError, messageOf, StepwellError } from '../core/errors.js';
import { ATTRIBUTE } from '../core/stages.js';
import type { PlainSpan } from '../core/timings.js';
import { getsHeaders, setting, tracesUrl } from './collector.js';

/** Well below the 20 MiB that the OpenTelemetry Collector takes, so that none is slow to answer. */
const REQUEST_BYTES = 2 ** 20;
const TIMEOUT_MS = 30_000;

const nanos = z.coerce.bigint();
const spanSchema = z.object({
  traceId: z.string(),
  spanId: z.string(),
  parentSpanId: z.string().optional(),
  name: z.string(),
  startTimeUnixNano: nanos,
  endTimeUnixNano: nanos,
  attributes: z.array(z.object({ key: z.string(), value: z.record(z.string(), z.union([z.string(), z.number()])) })),
  status: z.object({ message: z.string().optional() }),
});
const spansSchema = z.array(z.object({ scopeSpans: z.array(z.object({ spans: z.array(spanSchema) })) }));
const lineSchema = z.object({ resourceSpans: z.array(z.unknown()) });

type Span = z.output<typeof spanSchema>;

export interface TraceLine {
  file: string;
  text: string;
}

/** The start of a trace's id, or a step. */
export type TraceQuery = { id: string } | { episode: number; step: number };

/** Every trace that matches, up to a few. A trace is never split between lines. */
export async function findTraces(
  lines: AsyncIterable<TraceLine>,
  query: TraceQuery,
): Promise<{ traceId: string; root: PlainSpan }[]> {
  const hint =
    'id' in query ? `"traceId":"${query.id}` : `"${ATTRIBUTE.episode}","value":{"intValue":${query.episode}}`;
  const matches = (span: Span): boolean => {
    if ('id' in query) return span.traceId.startsWith(query.id);
    const attributes = attributesOf(span);
    return attributes[ATTRIBUTE.episode] === query.episode && attributes[ATTRIBUTE.step] === query.step;
  };
  const found = [];
  for await (const line of lines) {
    if (!line.text.includes(hint)) continue;
    const scopes = parse(line, lineSchema.extend({ resourceSpans: spansSchema })).resourceSpans;
    const spans = scopes.flatMap(({ scopeSpans }) => scopeSpans.flatMap((scope) => scope.spans));
    // A step that a simulator asked for can have a parent, which is in the simulator's own traces.
    const ids = new Set(spans.map(({ spanId }) => spanId));
    for (const root of spans.filter((span) => !ids.has(span.parentSpanId ?? '') && matches(span))) {
      found.push({ traceId: root.traceId, root: treeOf(root, spans, root.startTimeUnixNano) });
    }
    if (found.length >= 10) break;
  }
  return found;
}

/** Resolves to the number of spans, once the collector has taken every one. */
export async function sendTraces(lines: AsyncIterable<TraceLine>, otlp: string): Promise<number> {
  let pending: unknown[] = [];
  let bytes = 0;
  let spans = 0;
  for await (const line of lines) {
    pending.push(...parse(line, lineSchema).resourceSpans);
    spans += line.text.split('"startTimeUnixNano":').length - 1;
    if ((bytes += line.text.length) < REQUEST_BYTES) continue;
    await postSpans(otlp, pending);
    [pending, bytes] = [[], 0];
  }
  if (pending.length > 0) await postSpans(otlp, pending);
  return spans;
}

/** @throws StepwellError unless a collector takes them. */
export async function postSpans(otlp: string, resourceSpans: unknown[]): Promise<void> {
  const collector = `The collector at ${new URL(otlp).host}`;
  const response = await fetch(tracesUrl(otlp), {
    method: 'POST',
    headers: {
      ...parseKeyPairsIntoRecord(getsHeaders(otlp) ? setting('HEADERS') : undefined),
      'content-type': 'application/json',
    },
    body: JSON.stringify({ resourceSpans }),
    redirect: 'error',
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch((error: Error) => {
    const why = (error.cause as NodeJS.ErrnoException | undefined)?.code ?? messageOf(error);
    throw new StepwellError(`${collector} gave no answer (${why}). Is it running? Jaeger takes OTLP on port 4318.`);
  });
  const answer = await response.text();
  // Jaeger's pages answer any path, and with success.
  if (!response.ok || response.headers.get('content-type')?.includes('html')) {
    const what = response.ok ? 'a web page' : `HTTP ${response.status}`;
    throw new StepwellError(`${collector} answered with ${what}. Give its OTLP/HTTP port, usually 4318.`);
  }
  if (/"rejectedSpans":\s*"?[1-9]/.test(answer)) throw new StepwellError(`${collector} rejected spans: ${answer}`);
}

function parse<S extends z.ZodType>({ file, text }: TraceLine, schema: S): z.output<S> {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    throw new InputError(`${file} is damaged: it has a line that is not OTLP JSON. Move it away to use the others.`);
  }
}

function attributesOf({ attributes }: Span): NonNullable<PlainSpan['attributes']> {
  return Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));
}

function treeOf(span: Span, spans: Span[], zeroNanos: bigint): PlainSpan {
  const children = spans.filter(({ parentSpanId }) => parentSpanId === span.spanId);
  return {
    name: span.name,
    startMs: Number(span.startTimeUnixNano - zeroNanos) / 1e6,
    endMs: Number(span.endTimeUnixNano - zeroNanos) / 1e6,
    attributes: attributesOf(span),
    error: span.status.message,
    children: children.map((child) => treeOf(child, spans, zeroNanos)).sort((a, b) => a.startMs - b.startMs),
  };
}
