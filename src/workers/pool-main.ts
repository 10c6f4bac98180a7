/** The pool process: runs the threads, relays their messages, and ends those that hang. */
import { once } from 'node:events';
import { dirname } from 'node:path';
import { pathToFileURL } from 'node:url';
import { MessageChannel, type MessagePort } from 'node:worker_threads';
import { Piscina } from 'piscina';
import bundles from '../core/bundles.cjs';
import { Cursor } from '../core/cursor.js';
import { messageOf } from '../core/errors.js';
import { isSetbackError } from '../core/setbacks.js';
import { TICK_MS } from '../core/ticks.js';
import { configureRuntime } from '../inference/devices.js';
import { epochMs } from '../telemetry/span-tree.js';
import { MAX_THREADS, type Death, type FromPool, type FromThread, type ThreadConfig, type ToPool } from './messages.js';
import type { ThreadTask } from './thread.js';
import { Watchdog } from './watchdog.js';

/** A thread that has not ended this long after it was told to is in native code. */
const TERMINATE_MS = 1000;

const threads = new Map<number, { port: MessagePort; watchdog: Watchdog }>();
let piscina: Piscina<ThreadTask, void>;

process.title = 'stepwell-pool';
configureRuntime();
process.on('message', (order: ToPool) => {
  if (order.type === 'begin') return begin(order);
  if (order.type === 'spawn') return void runThread(order.config);
  const { thread, message } = order;
  if ('work' in message) threads.get(thread)?.watchdog.watch(message.work.ticket, message.work.job.timeoutsMs);
  // Its ticket is another thread's to answer, and the latest deadlines go on applying.
  if (message.type === 'prepare') threads.get(thread)?.watchdog.forget(message.work.ticket);
  threads.get(thread)?.port.postMessage(message);
});

function begin({ env, headStart }: ToPool & { type: 'begin' }): void {
  piscina = new Piscina<ThreadTask, void>({
    filename: bundles.entryOf('thread'),
    // The worker's own, without what is set here for ONNX Runtime.
    env: env as Record<string, string>,
    workerData: headStart,
    minThreads: headStart?.threads ?? 1,
    maxThreads: MAX_THREADS,
    recordTiming: false,
    // By default a thread between tasks sleeps in Atomics.wait, which freezes its sockets and timers.
    atomics: 'disabled',
    // Left alone, a thread's young generation goes on doubling for minutes, to 32 MB, with nothing more alive in it.
    resourceLimits: { maxYoungGenerationSizeMb: 3 },
  }).on('error', () => undefined);
  bundles.saveCompiledCode();
}

async function runThread(config: ThreadConfig): Promise<void> {
  const send = (message: FromPool['message']): void => void process.send!({ thread: config.index, message });
  const cursor = new Cursor();
  const watchdog = new Watchdog(cursor);
  const { port1: port, port2 } = new MessageChannel();
  const closed = once(port, 'close').then(() => true);
  port.on('message', (message: FromThread) => {
    watchdog.heard();
    if ('ticket' in message) watchdog.forget(message.ticket);
    send(message);
  });
  threads.set(config.index, { port, watchdog });

  const abort = new AbortController();
  let hang: Omit<Death, 'type'> | undefined;
  const timer = setInterval(() => {
    const overdue = watchdog.tick();
    if (!overdue) return;
    hang = { cause: `timed out: it did not return within ${overdue.timeoutMs / 1000} s`, position: overdue.position };
    clearInterval(timer);
    if (overdue.position.inRuntime) send({ type: 'died', ...hang, stuck: true });
    else abort.abort();
  }, TICK_MS);

  try {
    await piscina.run({ config, port: port2, cursor: cursor.buffer }, { transferList: [port2], signal: abort.signal });
    send({ type: 'stopped' });
  } catch (error) {
    clearInterval(timer);
    threads.delete(config.index);
    const startMs = epochMs() - watchdog.callMs;
    const ended = await Promise.race([closed, new Promise((resolve) => setTimeout(resolve, TERMINATE_MS))]);
    const crash = {
      cause: `ended its thread (${messageOf(error)})`,
      detail: userStack(error),
      position: cursor.read(),
      setback: isSetbackError(error) || isOwnBug(error, cursor),
    };
    send({ type: 'died', ...(hang ?? crash), call: { startMs, endMs: epochMs() }, stuck: !ended });
  } finally {
    clearInterval(timer);
  }
}

/** An exception from outside any call into the environment, whose stack has frames of Stepwell's and none of the user's. */
function isOwnBug(error: unknown, cursor: Cursor): boolean {
  const frames = userStack(error)?.match(/^\s+at (?!.*node:).*\/.*:\d+:\d+\)?$/gm) ?? [];
  const ownCode = pathToFileURL(dirname(bundles.entryOf('thread'))).href;
  return !cursor.read().inside && frames.length > 0 && frames.every((frame) => frame.includes(ownCode));
}

/** An uncaught exception's stack helps. That of Piscina's own report of an exit does not. */
function userStack(error: unknown): string | undefined {
  return error instanceof Error && !error.stack?.includes('piscina') ? error.stack : undefined;
}
