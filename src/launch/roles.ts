/** The roles of a cluster, each a long-lived service. */
import type { AddressInfo } from 'node:net';
import { resolve } from 'node:path';
import { statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TaskSink, TaskSource } from '../api/contract.js';
import { hostAndPort } from '../core/address.js';
import { InputError, messageOf } from '../core/errors.js';
import { duration, durationMs } from '../core/job.js';
import type { Log } from '../core/log.js';
import { newToken } from '../core/token.js';
import { validate } from '../core/validate.js';
import { ForkServers } from '../envs/hosts/fork-servers.js';
import { createScratch } from '../processes/reaper.js';
import { DataFolder } from '../scheduler/data-folder.js';
import { MemoryQueue } from '../scheduler/memory-queue.js';
import { createHttpServer } from '../scheduler/http.js';
import { Scheduler } from '../scheduler/scheduler.js';
import { assertAllowed } from '../workers/allowed.js';
import { Worker, type WorkerOptions } from '../workers/worker.js';
import { connect, NoSchedulerError, type Connection } from './connect.js';
import { aliveMarker } from './health.js';
import { InferenceChild } from './inference-child.js';
import { startInferenceRole } from './inference-role.js';
import type { Owner } from './owner.js';
import { PrivateInference } from './private-inference.js';
import { threadCount } from './threads.js';
import { serverToken } from './token.js';

/** Roles may be started in any order, so one waits this long for the scheduler before it calls the address wrong. */
const SCHEDULER_WAIT_MS = 8000;
const DEFAULT_DATA = 'stepwell-data';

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
  data?: string;
}

export interface WorkerConfig {
  scheduler: string;
  redis: string;
  threads?: number;
  /** Without it, the worker loads no files. */
  envs?: string;
  allow?: string[];
  /** Where simulators are answered. */
  host: string;
  drain: string;
}

export interface InferenceServerConfig extends Listening {
  scheduler: string;
  device: string;
  lanes?: number;
  advertise?: string;
}

export type ServeConfig = Listening &
  Omit<WorkerConfig, 'scheduler' | 'redis'> & { redis?: string; data?: string; device: string; private?: boolean };

export async function startScheduler(config: SchedulerConfig, context: RoleContext): Promise<void> {
  const redis = await ownRedis(config.redis, context);
  await listen({ ...config, ...serverToken() }, redis, context);
}

export async function startWorker(config: WorkerConfig, context: RoleContext): Promise<void> {
  const place = placeOf(config, context.owner);
  const redis = await ownRedis(config.redis, context);
  const { client, token, cluster } = await join(config.scheduler);
  ownWorker(
    { ...place, api: client, clusterId: cluster.id, tasks: redis.sourceFor(cluster.id), token, scheduler: client.url },
    context,
  );
}

export async function startInference(config: InferenceServerConfig, { owner, log }: RoleContext): Promise<void> {
  const { host, port, ...rest } = config;
  const { token } = await join(config.scheduler);
  const address = await startInferenceRole(
    { ...rest, listen: { host, port }, token, scratchDir: owner.own(createScratch()).dir },
    owner,
    log,
  );
  log.info({ address }, 'Inference server listening');
}

/**
 * All three roles on this machine. With Redis, workers and servers elsewhere can join in. A private one serves a single
 * program of this user's: it has a token of its own, and, as `run` does, loads any environment and starts an
 * inference process only when a job needs one.
 */
export async function startAll(
  config: ServeConfig,
  context: RoleContext,
): Promise<{ scheduler: string; token: string }> {
  const { owner, log, onBroken } = context;
  const { host, device } = config;
  const place = { ...placeOf(config, owner), ...(config.private && { confined: false, vet: undefined, drainMs: 0 }) };
  const scratchDir = owner.own(createScratch()).dir;
  const access = config.private ? { token: newToken(), source: 'its parent', port: 0 } : serverToken();
  const data = config.data ?? (config.private ? scratchDir : DEFAULT_DATA);
  const queue = config.redis === undefined ? memoryQueue() : await ownRedis(config.redis, context);
  const { scheduler, url, folder } = await listen({ ...config, ...access, data }, queue, context);
  const { token } = access;
  const source = { scheduler: url, store: folder.policiesDir };
  let startServer = (): void => undefined;
  if (config.private) {
    const inference = owner.own(new PrivateInference(log, token));
    inference.broken.catch(onBroken);
    owner.defer(inference.announceTo(scheduler));
    startServer = () => inference.start(device, source);
  } else {
    owner.own(new InferenceChild({ listen: { host, port: 0 }, token, device, scratchDir, ...source }, log, onBroken));
  }
  const tasks = queue.sourceFor(folder.clusterId);
  ownWorker({ ...place, ...source, api: scheduler, tasks, token, startServer }, context);
  return { scheduler: url, token };
}

async function listen(
  { host, port, data: dir = DEFAULT_DATA, token, source }: Listening & { data?: string; token: string; source: string },
  queue: Queue,
  { owner, log, onBroken }: RoleContext,
): Promise<{ scheduler: Scheduler; url: string; folder: DataFolder }> {
  const data = owner.own(await DataFolder.open(resolve(dir), onBroken));
  const scheduler = owner.own(new Scheduler(queue.sinkFor(data.clusterId), log, data.clusterId));
  await data.resumeJobs(scheduler, log);
  const server = owner.own(await createHttpServer({ scheduler, data, token, log, healthy: queue.healthy }));
  await server.listen({ host, port }).catch((error: unknown) => {
    throw new InputError(`Cannot listen on ${host}:${port} (${messageOf(error)}). Choose another --port or --host.`);
  });
  const reachable = { '0.0.0.0': '127.0.0.1', '::': '::1' }[host] ?? host;
  const url = `http://${hostAndPort(reachable, (server.server.address() as AddressInfo).port)}`;
  log.info({ url, data: resolve(dir), tokenFrom: source }, 'Scheduler listening');
  return { scheduler, url, folder: data };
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

type Place = Pick<WorkerOptions, 'threads' | 'host' | 'envRoot' | 'confined' | 'vet' | 'drainMs'>;

function placeOf(
  { threads, host, envs, allow = [], drain }: Omit<WorkerConfig, 'scheduler' | 'redis'>,
  owner: Owner,
): Place {
  if (envs !== undefined && !statSync(envs, { throwIfNoEntry: false })?.isDirectory()) {
    throw new InputError(`--envs is ${envs}, which is not a folder. Give the folder that holds your environments.`);
  }
  return {
    threads: threadCount(threads),
    host,
    drainMs: durationMs(validate(duration, drain, '--drain')),
    envRoot: resolve(envs ?? owner.own(createScratch()).dir),
    confined: true,
    vet: (env) => assertAllowed(env, allow),
  };
}

function ownWorker(
  options: Place & Pick<WorkerOptions, 'api' | 'tasks' | 'clusterId' | 'token' | 'scheduler' | 'store' | 'startServer'>,
  { owner, log, onBroken }: RoleContext,
): void {
  const scratchDir = owner.own(createScratch()).dir;
  const forkServers = owner.own(new ForkServers(scratchDir));
  const { id } = owner.own(
    new Worker({ ...options, scratchDir, forkServers, log, onBroken, onAlive: aliveMarker('worker') }),
  );
  log.info({ worker: id, threads: options.threads, envs: options.envRoot }, 'Worker started');
}

interface Queue {
  sinkFor(clusterId: string): TaskSink;
  sourceFor(clusterId: string): TaskSource;
  healthy: () => boolean;
}

function memoryQueue(): Queue {
  const queue = new MemoryQueue();
  return { sinkFor: () => queue, sourceFor: () => queue, healthy: () => true };
}

async function ownRedis(url: string, { owner, log }: RoleContext): Promise<Queue> {
  const { connectRedis, RedisTaskSink, RedisTaskSource } = await import('../scheduler/redis-queue.js');
  const redis = await connectRedis(url, log);
  owner.defer(() => redis.disconnect());
  return {
    sinkFor: (clusterId) => owner.own(new RedisTaskSink(redis, clusterId)),
    sourceFor: (clusterId) => owner.own(new RedisTaskSource(redis, clusterId)),
    healthy: () => redis.status === 'ready',
  };
}
