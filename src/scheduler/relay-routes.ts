/** Passes traces on to the scheduler's own collector, so that one with no authentication need not be published. */
import { parseKeyPairsIntoRecord } from '@opentelemetry/core';
import { NotFoundError } from '../api/contract.js';
import { messageOf } from '../core/errors.js';
import { setting, tracesUrl } from '../telemetry/collector.js';
import type { App } from './route-context.js';

const MAX_BODY_BYTES = 64 * 2 ** 20;
const TIMEOUT_MS = 10_000;

export function relayRoutes(app: App): void {
  const types = ['application/json', 'application/x-protobuf'];
  app.removeAllContentTypeParsers();
  app.addContentTypeParser(types, { parseAs: 'buffer' }, (_request, bytes, done) => done(null, bytes));

  const schema = { summary: "OTLP/HTTP, passed on to the scheduler's collector" };
  app.post('/traces', { schema, bodyLimit: MAX_BODY_BYTES }, async ({ headers, body }, reply) => {
    const collector = setting('ENDPOINT');
    if (!collector) throw new NotFoundError('This scheduler has no collector. Set its OTEL_EXPORTER_OTLP_ENDPOINT.');
    const { 'content-type': type = types[0]!, 'content-encoding': encoding } = headers;
    try {
      const response = await fetch(tracesUrl(collector), {
        method: 'POST',
        headers: {
          ...parseKeyPairsIntoRecord(setting('HEADERS')),
          'content-type': type,
          ...(encoding && { 'content-encoding': encoding }),
        },
        body: body as Uint8Array,
        redirect: 'error',
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      const answer = Buffer.from(await response.arrayBuffer());
      return reply.code(response.status).type(type).send(answer);
    } catch (error) {
      const message = `The scheduler's collector gave no answer (${messageOf(error)}).`;
      return reply.code(502).send({ error: { kind: 'known', message } });
    }
  });
}
