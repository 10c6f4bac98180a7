import type { Readable } from 'node:stream';
import { z } from 'zod';
import { NotFoundError } from '../api/contract.js';
import { InputError } from '../core/errors.js';
import { policyHash } from '../core/job.js';
import { packBundle } from '../policy/bundle.js';
import { BINARY, type App, type RouteContext } from './route-context.js';
import { readTensors, withUploadedFiles } from './uploads.js';

/** From one address. A bundle's size is refused by its first bytes, in the store. */
const UPLOADS = { max: 200, timeWindow: 1000 };

export function policyRoutes(app: App, { scheduler, data: { policies } }: RouteContext): void {
  const params = z.object({ hash: policyHash });
  app.addContentTypeParser(BINARY, (_request, stream, done) => done(null, stream));

  const lookup = {
    summary: 'Whether a policy is stored',
    params,
    response: { 200: z.object({ stored: z.boolean() }) },
  };
  app.get('/policies/:hash', { schema: lookup }, async (request) => ({
    stored: await policies.has(request.params.hash),
  }));

  const upload = { summary: 'Store a policy bundle, whose SHA-256 is its hash', params, consumes: [BINARY] };
  app.put('/policies/:hash/bundle', { schema: upload, config: { rateLimit: UPLOADS } }, async (request, reply) => {
    if (request.headers['content-type'] !== BINARY) throw new InputError(`A bundle is sent as ${BINARY}.`);
    // Left open on a refusal, so that the reason can still be sent.
    await policies.put(request.params.hash, (request.body as Readable).iterator({ destroyOnReturn: false }));
    return reply.code(204).send();
  });

  const files = {
    summary: 'Store a policy from its files',
    description:
      'One wire message whose uint8 tensors are the ONNX file, and then its sidecar and weights, by file name.',
    consumes: [BINARY],
    response: { 200: params },
  };
  app.post('/policies', { schema: files, config: { rateLimit: UPLOADS } }, async (request) => {
    if (request.headers['content-type'] !== BINARY) throw new InputError(`Files are sent as ${BINARY}.`);
    return withUploadedFiles(await readTensors(request.body as Readable), async (bundle) => {
      await policies.put(bundle.hash, packBundle(bundle));
      return { hash: bundle.hash };
    });
  });

  app.get('/policies/:hash/bundle', { schema: { summary: 'A policy bundle', params } }, async (request, reply) => {
    const { hash } = request.params;
    const [version] = scheduler.activeJobs.flatMap(({ stream }) => stream?.versions.get(hash) ?? []);
    if (version) return reply.type(BINARY).send(version.bytes);
    if (!(await policies.has(hash))) throw new NotFoundError(`The scheduler has no policy ${hash}.`);
    return reply.type(BINARY).send(policies.open(hash));
  });
}
