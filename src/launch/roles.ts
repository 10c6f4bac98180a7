/** The roles of a cluster, each a long-lived service. */
import { isIPv6, type AddressInfo } from 'node:net';
import { resolve } from 'node:path';
import type { Redis } from 'ioredis';
import { statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TaskSource, WorkerApi } from '../api/contract.js';
import { InputError, messageOf } from '../core/errors.js';
import { duration, durationMs } from '../core/job.js';
import type { Log } from '../core/log.js';
import { validate } from '../core/validate.js';
import { createScratch } from '../processes/reaper.js';
import { DataFolder } from '../scheduler/data-folder.js';
import { MemoryQueue } from '../scheduler/memory-queue.js';
import { connectRedis, RedisTaskSink, RedisTaskSource } from '../scheduler/redis-queue.js';
import { createHttpServer } from '../scheduler/http.js';
import { Scheduler } from '../scheduler/scheduler.js';
import { assertAllowed } from '../workers/allowed.js';
import { Worker, type WorkerOptions } from '../workers/worker.js';
import { connect, NoSchedulerError, type Connection } from './connect.js';
import { aliveMarker } from './health.js';
import { InferenceChild } from './inference-child.js';
import { startInferenceRole } from './inference-role.js';
import type { Owner } from './owner.js';
import { threadCount } from './threads.js';
import { serverToken } from './token.js';

/** Roles may be started in any order, so one waits this long for the scheduler before it calls the address wrong. */
const SCHEDULER_WAIT_MS = 8000;

/** What a role runs in. All that it starts belongs to `owner`, and `onBroken` is called if it cannot go on. */
export interface RoleContext {
  owner: Owner;
  log: Log;
  onBroken: (error: Error) => void;
}

interface Listening {
  host: string;
  port: number;
}

export interface SchedulerConfig extends Listening {
  redis: string;
  data: string;
}

export interface WorkerConfig {
  scheduler: string;
  redis: string;
  threads?: number;
  /** Without it, the worker loads no files. */
  envs?: string;
  allow?: string[];
  drain: string;
}

export interface InferenceServerConfig extends Listening {
  scheduler: string;
  device: string;
  lanes?: number;
  advertise?: string;
}

export type ServeConfig = Listening &
  Omit<WorkerConfig, 'scheduler' | 'redis'> & { redis?: string; data: string; device: string };

export async function startScheduler(config: SchedulerConfig, context: RoleContext): Promise<void> {
  const redis = await ownRedis(config.redis, context);
  await listen(config, redis, context);
}

export async function startWorker(config: WorkerConfig, context: RoleContext): Promise<void> {
  const place = placeOf(config, context.owner);
  const redis = await ownRedis(config.redis, context);
  const { client, token, cluster } = await join(config.scheduler);
  ownWorker(place, client, context.owner.own(new RedisTaskSource(redis, cluster.id)), token, context);
}

export async function startInference(config: InferenceServerConfig, { owner, log }: RoleContext): Promise<void> {
  const { host, port, ...rest } = config;
  const { token } = await join(config.scheduler);
  const address = await startInferenceRole(
    { ...rest, listen: { host, port }, token, dir: owner.own(createScratch()).dir },
    owner,
    log,
  );
  log.info({ address }, 'Inference server listening');
}

/** All three roles on this machine. With Redis, workers and servers elsewhere can join in. */
export async function startAll(config: ServeConfig, context: RoleContext): Promise<void> {
  const { owner, log, onBroken } = context;
  const place = placeOf(config, context.owner);
  const redis = config.redis === undefined ? undefined : await ownRedis(config.redis, context);
  const memory = new MemoryQueue();
  const { scheduler, url, token, clusterId } = await listen(config, redis ?? memory, context);
  const inference = { listen: { host: config.host, port: 0 }, token, device: config.device, scheduler: url };
  owner.own(new InferenceChild({ ...inference, dir: resolve(config.data) }, log, onBroken));
  ownWorker(place, scheduler, redis ? owner.own(new RedisTaskSource(redis, clusterId)) : memory, token, context);
}

async function listen(
  { host, port, data: dir }: Listening & { data: string },
  queue: Redis | MemoryQueue,
  { owner, log, onBroken }: RoleContext,
): Promise<{ scheduler: Scheduler; url: string; token: string; clusterId: string }> {
  const { token, source } = serverToken();
  const data = owner.own(await DataFolder.open(resolve(dir), onBroken));
  const { clusterId } = data;
  const sink = queue instanceof MemoryQueue ? queue : owner.own(new RedisTaskSink(queue, clusterId));
  const healthy = (): boolean => queue instanceof MemoryQueue || queue.status === 'ready';
  const scheduler = owner.own(new Scheduler(sink, log, clusterId));
  await data.resumeJobs(scheduler, log);
  const server = owner.own(await createHttpServer({ scheduler, data, token, log, healthy }));
  await server.listen({ host, port }).catch((error: unknown) => {
    throw new InputError(`Cannot listen on ${host}:${port} (${messageOf(error)}). Choose another --port or --host.`);
  });
  const reachable = { '0.0.0.0': '127.0.0.1', '::': '::1' }[host] ?? host;
  const url = `http://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${(server.server.address() as AddressInfo).port}`;
  log.info({ url, data: resolve(dir), tokenFrom: source }, 'Scheduler listening');
  return { scheduler, url, token, clusterId };
}

async function join(scheduler: string): Promise<Connection> {
  for (const startMs = performance.now(); ; await sleep(200)) {
    const waiting = performance.now() - startMs < SCHEDULER_WAIT_MS;
    // The token is read anew each time: the scheduler may be about to generate it.
    const connection = await connect({ scheduler }).catch((error: unknown) => {
      if (!(waiting && error instanceof NoSchedulerError)) throw error;
    });
    if (connection) return connection;
  }
}

type Place = Pick<WorkerOptions, 'threads' | 'envRoot' | 'vet' | 'drainMs'>;

function placeOf({ threads, envs, allow = [], drain }: Omit<WorkerConfig, 'scheduler' | 'redis'>, owner: Owner): Place {
  if (envs !== undefined && !statSync(envs, { throwIfNoEntry: false })?.isDirectory()) {
    throw new InputError(`--envs is ${envs}, which is not a folder. Give the folder that holds your environments.`);
  }
  return {
    threads: threadCount(threads),
    drainMs: durationMs(validate(duration, drain, '--drain')),
    envRoot: resolve(envs ?? owner.own(createScratch()).dir),
    vet: (env) => assertAllowed(env, allow),
  };
}

function ownWorker(
  place: Place,
  api: WorkerApi,
  tasks: TaskSource,
  token: string,
  { owner, log, onBroken }: RoleContext,
): void {
  const scratchDir = owner.own(createScratch()).dir;
  const onAlive = aliveMarker('worker');
  const { id } = owner.own(
    new Worker({ ...place, confined: true, api, tasks, token, scratchDir, log, onBroken, onAlive }),
  );
  log.info({ worker: id, threads: place.threads, envs: place.envRoot }, 'Worker started');
}

async function ownRedis(url: string, { owner, log }: RoleContext): Promise<Redis> {
  const redis = await connectRedis(url, log);
  owner.defer(() => redis.disconnect());
  return redis;
}
