/**
 * Both ends of the queue on BullMQ. A worker completes a BullMQ job as soon as it has it, and from then on the
 * scheduler's lease says who holds the task: one mechanism, which also covers a Redis that has lost its data.
 */
import { randomUUID } from 'node:crypto';
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import type { TaskSink, TaskSource } from '../api/contract.js';
import type { Task } from '../api/schemas.js';
import { InputError, messageOf } from '../core/errors.js';
import { MAX_PRIORITY } from '../core/job.js';
import type { Log } from '../core/log.js';

const CONNECT_TIMEOUT_MS = 3000;
const queueName = (clusterId: string): string => `stepwell-${clusterId}`;

/** Connects or fails at once, where BullMQ would wait for ever. Once connected, it reconnects without end. */
export async function connectRedis(url: string, log: Log): Promise<Redis> {
  const parsed = URL.parse(url);
  if (!parsed || !/^rediss?:$/.test(parsed.protocol)) {
    throw new InputError('--redis should be a URL such as redis://localhost:6379.');
  }
  const redis = new Redis(url, { maxRetriesPerRequest: null, retryStrategy: (tries) => Math.min(100 * tries, 1000) });
  try {
    await new Promise((resolve, reject) => {
      redis.once('ready', resolve).on('error', reject);
      setTimeout(() => reject(new Error(`no answer in ${CONNECT_TIMEOUT_MS / 1000} s`)), CONNECT_TIMEOUT_MS).unref();
    });
    await redis.ping();
  } catch (error) {
    redis.disconnect();
    const cause = messageOf(error) || (error as NodeJS.ErrnoException).code;
    const fix = /^(NOAUTH|WRONGPASS)/.test(messageOf(error))
      ? 'Give its password in the URL: redis://:PASSWORD@HOST:PORT'
      : 'Start it with "redis-server", or correct --redis.';
    throw new InputError(`Redis at ${parsed.host} cannot be reached (${cause}). ${fix}`);
  }
  let connected = true;
  redis.on('reconnecting', () => {
    if (connected) log.warn({ redis: parsed.host }, 'Lost the connection to Redis; reconnecting');
    connected = false;
  });
  redis.on('ready', () => (connected = true));
  return redis;
}

export class RedisTaskSink implements TaskSink {
  readonly #queue: Queue<Task>;

  constructor(
    private readonly redis: Redis,
    clusterId: string,
  ) {
    this.#queue = new Queue<Task>(queueName(clusterId), {
      connection: redis,
      defaultJobOptions: { removeOnComplete: true, removeOnFail: true },
      streams: { events: { maxLen: 100 } },
    });
    // The connection reports its own loss.
    this.#queue.on('error', () => undefined);
  }

  async add(task: Task): Promise<void> {
    // The scheduler offers a waiting task again and again, so nothing need pile up while Redis is away.
    if (this.redis.status !== 'ready') return;
    // BullMQ's priorities are whole numbers from 1, and the lowest goes first.
    await this.#queue.add(task.kind, task, { jobId: task.id, priority: 2 * (MAX_PRIORITY + 1 - task.rank) });
  }

  async remove(taskId: string): Promise<void> {
    if (this.redis.status === 'ready') await this.#queue.remove(taskId);
  }

  close(): Promise<void> {
    return this.#queue.close();
  }
}

export class RedisTaskSource implements TaskSource {
  readonly #worker: Worker<Task>;

  constructor(redis: Redis, clusterId: string) {
    // The lock matters only if a worker dies in the moment between taking a job and completing it.
    const options = { connection: redis, lockDuration: 4000, stalledInterval: 2000, drainDelay: 2 };
    this.#worker = new Worker<Task>(queueName(clusterId), null, options);
    this.#worker.on('error', () => undefined);
    this.#worker.startStalledCheckTimer().catch(() => undefined);
  }

  /** It ends within seconds by itself, so it has no use for a signal. */
  async take(): Promise<Task | undefined> {
    const token = randomUUID();
    const job = await this.#worker.getNextJob(token);
    await job?.moveToCompleted(null, token, false);
    return job?.data;
  }

  close(): Promise<void> {
    return this.#worker.close(true);
  }
}
