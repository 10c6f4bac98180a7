/** What workers and inference servers call. It is no part of the public description. */
import { z } from 'zod';
import { claimSchema, heartbeatSchema, probeReportSchema, refusalSchema, serverBeatSchema } from '../api/schemas.js';
import { telemetryReportSchema } from '../api/telemetry.js';
import { hostAndPort } from '../core/address.js';
import { filesReportSchema } from '../core/env-files.js';
import { replayReportSchema } from '../core/checks.js';
import { OUTPUT_KINDS } from '../core/episodes.js';
import { BINARY, type App, type RouteContext } from './route-context.js';

/** What a worker sends at once: a shard's episodes with their tracebacks, or a part of its traces or trajectories. */
const MAX_OUTPUT_BYTES = 512 * 2 ** 20;

export function workerRoutes(app: App, { scheduler }: RouteContext): void {
  app.addContentTypeParser(BINARY, { parseAs: 'buffer' }, (_request, bytes, done) => done(null, bytes));
  const post = <S extends z.ZodType>(
    path: string,
    body: S,
    handle: (id: string, body: z.output<S>, ip: string) => unknown,
  ): void =>
    void app.post(path, { schema: { hide: true, body }, bodyLimit: MAX_OUTPUT_BYTES }, async (request, reply) => {
      const result = await handle((request.params as { id: string }).id, request.body as z.output<S>, request.ip);
      return result === undefined
        ? reply.code(204).send()
        : reply.type('application/json').send(JSON.stringify(result));
    });
  const bytes = z.instanceof(Uint8Array);

  post('/workers', heartbeatSchema, (_, beat) => scheduler.heartbeat(beat));
  post('/servers', serverBeatSchema, (_, beat, ip) => {
    const { host = ip.replace(/^::ffff:/, ''), port, leaving } = beat;
    const address = hostAndPort(host, port);
    if (leaving) scheduler.servers.delete(address);
    else scheduler.announceServer(address);
  });
  post('/tasks/:id/claim', claimSchema, (id, { workerId }) => scheduler.claim(id, workerId));
  post('/tasks/:id/probe', probeReportSchema, (id, report) => scheduler.reportProbe(id, report));
  post('/tasks/:id/replay', replayReportSchema, (id, report) => scheduler.reportReplay(id, report));
  for (const kind of OUTPUT_KINDS) post(`/tasks/:id/${kind}`, bytes, (id, part) => scheduler.stage(id, kind, part));
  post('/tasks/:id/commit', bytes, (id, episodes) => scheduler.commit(id, episodes));
  post('/tasks/:id/refuse', refusalSchema, (id, error) => scheduler.refuse(id, error));
  post('/env-files/:id/recorded', z.object({}), (key) => scheduler.recordedFiles(key));
  post('/env-files/:id', filesReportSchema, (key, report) => scheduler.reportFiles(key, report));
  post('/telemetry/:id', telemetryReportSchema, (key, report) => scheduler.reportTelemetry(key, report));
}
