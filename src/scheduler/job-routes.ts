import { createReadStream, existsSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { z } from 'zod';
import { summarize } from '../analysis/summary.js';
import { NotFoundError } from '../api/contract.js';
import {
  clusterSchema,
  fileListSchema,
  jobId,
  jobStatusSchema,
  submissionSchema,
  type JobStatus,
} from '../api/schemas.js';
import { VERSION } from '../core/version.js';
import { isResultFile } from '../runs/layout.js';
import { MANIFEST_FILE, readManifest } from '../runs/manifest.js';
import { jsonLinesOf, readFilledBlocks } from '../runs/read.js';
import { newJobId } from './job-id.js';
import { BINARY, type App, type RouteContext } from './route-context.js';

/** From one address. */
const SUBMISSIONS = { max: 200, timeWindow: 1000 };

export function jobRoutes(app: App, { scheduler, data }: RouteContext): void {
  const params = z.object({ id: jobId });
  const response = { 200: jobStatusSchema };
  const statusOf = (id: string, waitMs = 0): Promise<JobStatus> =>
    scheduler.knows(id) ? scheduler.status(id, waitMs) : data.recordedStatus(id);

  app.get(
    '/cluster',
    { schema: { summary: 'Workers, servers and running jobs', response: { 200: clusterSchema } } },
    () => ({
      id: data.clusterId,
      version: VERSION,
      workers: scheduler.workers.entries.map(([id, threads]) => ({ id, threads })),
      servers: scheduler.servers.ids,
      jobs: scheduler.activeStatuses,
    }),
  );

  const submission = { summary: 'Start a job, or with its id resume it', body: submissionSchema, response };
  app.post('/jobs', { schema: submission, config: { rateLimit: SUBMISSIONS } }, async ({ body }) => {
    const { id = newJobId() } = body;
    await data.assertUploaded(body);
    return scheduler.submit({ ...body, id }, data.runDir(id));
  });

  const listing = {
    summary: 'The running jobs, and the newest of the rest',
    querystring: z.object({ limit: z.coerce.number().int().min(0).max(1000).default(20) }),
    response: { 200: z.array(jobStatusSchema) },
  };
  app.get('/jobs', { schema: listing }, async ({ query }) => {
    const active = scheduler.activeStatuses;
    const ids = (await data.jobIds()).filter((id) => !active.some((job) => job.id === id)).slice(0, query.limit);
    const ended = await Promise.allSettled(ids.map((id) => statusOf(id)));
    return [...active, ...ended.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []))];
  });

  const querystring = z.object({ waitMs: z.coerce.number().int().min(0).max(20_000).default(0) });
  app.get(
    '/jobs/:id',
    { schema: { summary: "A job's status, waiting for its end", params, querystring, response } },
    (request) => statusOf(request.params.id, request.query.waitMs),
  );
  app.post(
    '/jobs/:id/cancel',
    { schema: { summary: 'Stop a job, keeping its finished shards', params, response } },
    ({ params: { id } }) => (scheduler.knows(id) ? scheduler.cancel(id) : statusOf(id)),
  );
  app.get(
    '/jobs/:id/summary',
    { schema: { summary: 'The results so far, as --json prints them', params } },
    (request) => summarize(data.existingRunDir(request.params.id)),
  );

  const episodes = { summary: 'The episodes so far as JSON lines, by policy and then by episode', params };
  app.get('/jobs/:id/episodes', { schema: episodes }, async (request, reply) => {
    const dir = data.existingRunDir(request.params.id);
    const blocks = Readable.from(readFilledBlocks(dir, (await readManifest(dir)).policies), { highWaterMark: 1 });
    const toLines = (shard: Parameters<typeof jsonLinesOf>): Iterable<string> => jsonLinesOf(...shard);
    return reply.type('application/jsonl').send(blocks.flatMap(toLines));
  });

  app.get(
    '/jobs/:id/files',
    { schema: { summary: "A job's run folder", params, response: { 200: fileListSchema } } },
    (request) => data.files(request.params.id),
  );
  const file = { summary: 'One file of a run folder, or run.json', params: params.extend({ '*': z.string() }) };
  app.get('/jobs/:id/files/*', { schema: file }, ({ params: { id, '*': name } }, reply) => {
    const path = join(data.existingRunDir(id), name);
    if ((name !== MANIFEST_FILE && !isResultFile(name)) || !existsSync(path)) {
      throw new NotFoundError(`Job ${id} has no file ${name}.`);
    }
    return reply.type(BINARY).send(createReadStream(path));
  });
}
