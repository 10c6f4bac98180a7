import type { FastifyBaseLogger, FastifyInstance, RawServerDefault } from 'fastify';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import type { Log } from '../core/log.js';
import type { DataFolder } from './data-folder.js';
import type { Scheduler } from './scheduler.js';

export const BINARY = 'application/octet-stream';

/** A route's zod schemas check its requests, type its handler and describe it in OpenAPI. */
export type App = FastifyInstance<
  RawServerDefault,
  IncomingMessage,
  ServerResponse,
  FastifyBaseLogger,
  ZodTypeProvider
>;

export interface RouteContext {
  scheduler: Scheduler;
  data: DataFolder;
  token: string;
  log: Log;
  /** Whether the queue can be reached. */
  healthy: () => boolean;
}
