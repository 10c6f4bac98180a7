import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { explain } from '../analysis/explain/explain.js';
import { HEARTBEAT_MS, NotFoundError } from '../api/contract.js';
import { jobId } from '../api/schemas.js';
import { captureRequestSchema, type CaptureRequest, type CaptureResult } from '../api/telemetry.js';
import { httpUrl } from '../core/job.js';
import type { Job } from './job.js';
import type { App, RouteContext } from './route-context.js';
import type { Scheduler } from './scheduler.js';

export function traceRoutes(app: App, { scheduler, data }: RouteContext): void {
  const explanation = {
    summary: "Where a job's time went, its slowest steps and what changed, as explain --json prints them",
    params: z.object({ id: jobId }),
    querystring: z.object({ jaeger: httpUrl.optional() }),
  };
  app.get('/jobs/:id/explain', { schema: explanation }, async ({ params: { id }, query }) => {
    const dir = data.existingRunDir(id);
    await scheduler.activeJobs.find((job) => job.id === id)?.traces.checkpoint();
    return explain(dir, query);
  });

  const capturing = { summary: 'Keep every step for a while, and say where they are', body: captureRequestSchema };
  app.post('/captures', { schema: capturing }, ({ body }) => capture(scheduler, body));
}

/** Without a job named, those that start meanwhile are covered too. */
async function capture(scheduler: Scheduler, request: CaptureRequest): Promise<CaptureResult[]> {
  const untilMs = performance.now() + request.forMs;
  const captures = new Map<Job, Promise<CaptureResult>>();
  const stop = new AbortController();
  for (let forMs = request.forMs; forMs > 0 && !stop.signal.aborted; forMs = untilMs - performance.now()) {
    for (const job of scheduler.activeJobs) {
      if (captures.has(job) || (request.job ?? job.id) !== job.id) continue;
      captures.set(job, job.traces.capture({ ...request, forMs }));
      captures.get(job)!.catch(() => stop.abort());
    }
    if (request.job !== undefined) break;
    await sleep(Math.min(forMs, HEARTBEAT_MS), undefined, { ref: false });
  }
  if (request.job !== undefined && captures.size === 0) {
    throw new NotFoundError(`No job ${request.job} is running. "stepwell jobs" lists those that are.`);
  }
  return Promise.all(captures.values());
}
