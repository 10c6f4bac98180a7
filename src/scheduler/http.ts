/** The scheduler's HTTP server: access, errors and limits, and the routes that operators' tools call. */
import rateLimit from '@fastify/rate-limit';
import swagger from '@fastify/swagger';
import Fastify from 'fastify';
import { jsonSchemaTransform, type ZodTypeProvider } from 'fastify-type-provider-zod';
import type { z } from 'zod';
import { API_VERSION, BusyError, NotFoundError, TOKEN_REFUSAL, VERSION_HEADER } from '../api/contract.js';
import { errorToData, InputError, messageOf } from '../core/errors.js';
import { tokenMatches } from '../core/token.js';
import { validate } from '../core/validate.js';
import { jobRoutes } from './job-routes.js';
import { metricsOf } from './metrics.js';
import { pageRoutes } from './page-routes.js';
import { policyRoutes } from './policy-routes.js';
import { relayRoutes } from './relay-routes.js';
import type { App, RouteContext } from './route-context.js';
import { endSimulations, simulationRoutes } from './simulation-routes.js';
import { acceptUpgrades } from './upgrades.js';
import { traceRoutes } from './trace-routes.js';
import { workerRoutes } from './worker-routes.js';

const MAX_BODY_BYTES = 2 ** 20;
/** A connection that has moved no byte for this long is closed, whoever opened it. */
const IDLE_MS = 120_000;

export async function createHttpServer(context: RouteContext): Promise<App> {
  const { scheduler, token, log, healthy } = context;
  const options = { forceCloseConnections: true, bodyLimit: MAX_BODY_BYTES, connectionTimeout: IDLE_MS };
  const app = Fastify(options).withTypeProvider<ZodTypeProvider>();
  app.setValidatorCompiler(({ schema, httpPart }) => (value) => {
    try {
      return { value: validate(schema as z.ZodType, value, `The request's ${httpPart}`) };
    } catch (error) {
      return { error: error as Error };
    }
  });
  app.setSerializerCompiler(() => JSON.stringify);

  app.addHook('onRequest', async (request, reply) => {
    reply.header(VERSION_HEADER, API_VERSION);
    if (
      ['/', '/health'].includes(request.routeOptions.url ?? '') ||
      tokenMatches(request.headers.authorization, `Bearer ${token}`)
    )
      return;
    await reply
      .code(401)
      .header('connection', 'close')
      .send({ error: { kind: 'input', message: TOKEN_REFUSAL } });
  });
  app.setNotFoundHandler(({ method, url }) => {
    throw new NotFoundError(`No route ${method} ${url}. This scheduler speaks version ${API_VERSION} of the API.`);
  });
  app.setErrorHandler((error: Error & { statusCode?: number }, request, reply) => {
    const code = error.statusCode ?? statusCodeOf(error);
    if (code >= 500) log.error({ url: request.url }, errorToData(error).message);
    const kind = code < 500 && code !== 429 ? 'input' : 'known';
    return reply.code(code).send({ error: { kind, message: messageOf(error) } });
  });

  await app.register(rateLimit, { global: false });
  await app.register(swagger, {
    transform: jsonSchemaTransform,
    openapi: {
      openapi: '3.1.0',
      info: { title: 'Stepwell', version: `${API_VERSION}`, description: 'An error is { error: { kind, message } }.' },
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
      security: [{ token: [] }],
    },
  });
  const metrics = metricsOf(scheduler);
  app.get('/openapi.json', { schema: { hide: true } }, () => app.swagger());
  app.get('/metrics', { schema: { summary: 'Prometheus metrics' } }, async (_request, reply) =>
    reply.type(metrics.contentType).send(await metrics.metrics()),
  );
  app.get('/health', { schema: { summary: '200 while the queue can be reached', security: [] } }, (_request, reply) =>
    reply.code(healthy() ? 200 : 503).send(),
  );
  pageRoutes(app, context);
  for (const routes of [jobRoutes, policyRoutes, workerRoutes, traceRoutes, relayRoutes, simulationRoutes]) {
    app.register((scope) => Promise.resolve(routes(scope, context)), { prefix: `/v${API_VERSION}` });
  }
  app.addHook('preClose', () => endSimulations(scheduler));
  acceptUpgrades(app, context);
  return app;
}

function statusCodeOf(error: Error): number {
  if (error instanceof BusyError) return 429;
  if (error instanceof NotFoundError) return 404;
  return error instanceof InputError ? 400 : 500;
}
