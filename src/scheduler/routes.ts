/** The scheduler's HTTP API. */
import { createReadStream, existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import Fastify, { type FastifyInstance, type FastifyRequest } from 'fastify';
import { z } from 'zod';
import { API_VERSION, NotFoundError, VERSION_HEADER } from '../api/contract.js';
import * as schemas from '../api/schemas.js';
import { telemetryReportSchema } from '../api/telemetry.js';
import { OUTPUT_KINDS } from '../core/episodes.js';
import { errorToData, InputError, messageOf } from '../core/errors.js';
import { policyHash } from '../core/job.js';
import type { Log } from '../core/log.js';
import { tokenMatches } from '../core/token.js';
import { validate } from '../core/validate.js';
import { VERSION } from '../core/version.js';
import { isResultFile } from '../runs/layout.js';
import { MANIFEST_FILE, needsInference } from '../runs/manifest.js';
import type { DataFolder } from './data-folder.js';
import { newJobId, type Scheduler } from './scheduler.js';

/** What a worker sends at once: a shard's episodes with their tracebacks, or a delivery of traces. */
const MAX_OUTPUT_BYTES = 512 * 2 ** 20;
const BINARY = 'application/octet-stream';

export interface RouteContext {
  scheduler: Scheduler;
  data: DataFolder;
  token: string;
  log: Log;
}

export function createHttpServer(context: RouteContext): FastifyInstance {
  const app = Fastify({ forceCloseConnections: true });
  app.addHook('onRequest', async (request, reply) => {
    reply.header(VERSION_HEADER, API_VERSION);
    if (tokenMatches(request.headers.authorization, `Bearer ${context.token}`)) return;
    const message = "The token is missing or wrong. Set STEPWELL_TOKEN to the scheduler's token.";
    await reply.code(401).send({ error: { kind: 'input', message } });
  });
  app.setNotFoundHandler(({ method, url }) => {
    throw new NotFoundError(`No route ${method} ${url}. This scheduler speaks version ${API_VERSION} of the API.`);
  });
  app.setErrorHandler((error: Error & { statusCode?: number }, request, reply) => {
    const code = error.statusCode ?? (error instanceof NotFoundError ? 404 : error instanceof InputError ? 400 : 500);
    if (code >= 500) context.log.error({ url: request.url }, errorToData(error).message);
    return reply.code(code).send({ error: { kind: code < 500 ? 'input' : 'known', message: messageOf(error) } });
  });
  for (const routes of [jobRoutes, policyRoutes, workerRoutes]) {
    app.register((scope) => Promise.resolve(routes(scope, context)), { prefix: `/v${API_VERSION}` });
  }
  return app;
}

const param = (request: FastifyRequest, name: string, schema: z.ZodType<string> = z.string()): string =>
  validate(schema, (request.params as Record<string, string>)[name], `The ${name} in the path`);
const body = <S extends z.ZodType>(request: FastifyRequest, schema: S): z.output<S> =>
  validate(schema, request.body, 'The request');

function jobRoutes(app: FastifyInstance, { scheduler, data }: RouteContext): void {
  const idOf = (request: FastifyRequest): string => param(request, 'id', schemas.jobId);
  const orRecorded = (id: string) => (error: unknown) => {
    if (error instanceof NotFoundError) return data.recordedStatus(id);
    throw error;
  };

  app.get('/cluster', (): schemas.Cluster => {
    const threads = scheduler.workers.values;
    const workers = scheduler.workers.ids.map((id, index) => ({ id, threads: threads[index]! }));
    return { id: data.clusterId, version: VERSION, workers, servers: scheduler.servers.ids };
  });
  app.post('/jobs', async (request) => {
    const { id = newJobId(), settings, policies } = body(request, schemas.submissionSchema);
    for (const { name, hash } of policies.filter(needsInference)) {
      if (!(await data.policies.has(hash))) throw new InputError(`Policy ${name} has not been uploaded.`);
    }
    return scheduler.submit({ id, settings, policies }, data.runDir(id));
  });
  app.get('/jobs/:id', (request) => {
    const query = z.object({ waitMs: z.coerce.number().int().min(0).max(20_000).default(0) });
    const id = idOf(request);
    return scheduler.status(id, validate(query, request.query, 'The query').waitMs).catch(orRecorded(id));
  });
  app.post('/jobs/:id/cancel', (request) => scheduler.cancel(idOf(request)).catch(orRecorded(idOf(request))));
  app.get('/jobs/:id/files', (request) => data.files(idOf(request)));
  app.get('/jobs/:id/files/*', (request, reply) => {
    const name = param(request, '*');
    const path = join(data.runDir(idOf(request)), name);
    if ((name !== MANIFEST_FILE && !isResultFile(name)) || !existsSync(path)) {
      throw new NotFoundError(`Job ${idOf(request)} has no file ${name}.`);
    }
    return reply.type(BINARY).send(createReadStream(path));
  });
}

function policyRoutes(app: FastifyInstance, { data: { policies } }: RouteContext): void {
  const hashOf = (request: FastifyRequest): string => param(request, 'hash', policyHash);
  app.addContentTypeParser(BINARY, (_request, stream, done) => done(null, stream));

  app.get('/policies/:hash', async (request) => ({ stored: await policies.has(hashOf(request)) }));
  app.put('/policies/:hash/bundle', async (request, reply) => {
    if (request.headers['content-type'] !== BINARY) throw new InputError(`A bundle is sent as ${BINARY}.`);
    await policies.put(hashOf(request), request.body as Readable);
    return reply.code(204).send();
  });
  app.get('/policies/:hash/bundle', async (request, reply) => {
    const hash = hashOf(request);
    if (!(await policies.has(hash))) throw new NotFoundError(`The scheduler has no policy ${hash}.`);
    return reply.type(BINARY).send(policies.open(hash));
  });
}

function workerRoutes(app: FastifyInstance, { scheduler }: RouteContext): void {
  app.addContentTypeParser(BINARY, { parseAs: 'buffer' }, (_request, bytes, done) => done(null, bytes));
  const bytes = z.instanceof(Uint8Array);
  const accept = <S extends z.ZodType>(
    path: string,
    schema: S,
    take: (id: string, value: z.output<S>) => unknown,
  ): void =>
    void app.post(path, { bodyLimit: MAX_OUTPUT_BYTES }, async (request, reply) => {
      await take(param(request, 'id'), body(request, schema));
      return reply.code(204).send();
    });

  app.post('/workers', (request) => scheduler.heartbeat(body(request, schemas.heartbeatSchema)));
  app.post('/servers', (request, reply) => {
    const { host = request.ip.replace(/^::ffff:/, ''), port } = body(request, schemas.serverBeatSchema);
    scheduler.announceServer(`${isIPv6(host) ? `[${host}]` : host}:${port}`);
    return reply.code(204).send();
  });
  app.post('/tasks/:id/claim', (request) =>
    scheduler.claim(param(request, 'id'), body(request, schemas.claimSchema).workerId),
  );
  accept('/tasks/:id/probe', schemas.probeReportSchema, (id, report) => scheduler.reportProbe(id, report));
  for (const kind of OUTPUT_KINDS) accept(`/tasks/:id/${kind}`, bytes, (id, part) => scheduler.stage(id, kind, part));
  accept('/tasks/:id/commit', bytes, (id, episodes) => scheduler.commit(id, episodes));
  accept('/tasks/:id/refuse', schemas.refusalSchema, (id, error) => scheduler.refuse(id, error));
  accept('/telemetry/:id', telemetryReportSchema, (key, report) => scheduler.reportTelemetry(key, report));
}
