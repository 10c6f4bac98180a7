import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { jsonLines } from './cli.js';

/** The spans of OTLP JSON requests, flat, with attributes as an object, their service, duration and children. */
export function spansOf(requests) {
  const flat = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));
  const spans = requests.flatMap(({ resourceSpans }) =>
    resourceSpans.flatMap(({ resource, scopeSpans }) =>
      scopeSpans[0].spans.map((span) => ({
        ...span,
        resource: flat(resource.attributes),
        attributes: flat(span.attributes),
        ms: Number(BigInt(span.endTimeUnixNano) - BigInt(span.startTimeUnixNano)) / 1e6,
        children: [],
      })),
    ),
  );
  const byId = new Map(spans.map((span) => [span.traceId + span.spanId, span]));
  for (const span of spans) byId.get(span.traceId + span.parentSpanId)?.children.push(span);
  return spans;
}

export function readSpans(runDir) {
  const dir = join(runDir, 'traces');
  return spansOf(readdirSync(dir).flatMap((name) => jsonLines(readFileSync(join(dir, name), 'utf8'))));
}

export const named = (spans, name) => spans.filter((span) => span.name === name);

/** The first span on a path of names below `span`. */
export const below = (span, ...names) => names.reduce((at, name) => at && named(at.children, name)[0], span);

/** An OTLP/HTTP receiver on loopback, which answers after `delayMs`, or never if that is infinite. */
export async function startCollector(t, delayMs = 0) {
  const received = [];
  const server = createServer(async (request, response) => {
    received.push({ url: request.url, headers: request.headers, body: await buffer(request).catch(() => '') });
    if (delayMs < Infinity) setTimeout(() => response.end(), delayMs);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => (server.closeAllConnections(), server.close()));
  const spans = () => spansOf(received.map(({ body }) => JSON.parse(body)));
  return { url: `http://127.0.0.1:${server.address().port}`, received, spans };
}
