/** The pool process: runs the threads, relays their messages, and ends those that hang. */
import { once } from 'node:events';
import { MessageChannel, type MessagePort } from 'node:worker_threads';
import { Piscina } from 'piscina';
import { Cursor } from '../core/cursor.js';
import { messageOf } from '../core/errors.js';
import { TICK_MS } from '../core/ticks.js';
import { configureRuntime } from '../inference/devices.js';
import { epochMs } from '../telemetry/span-tree.js';
import type { Death, FromPool, FromThread, ThreadConfig, ToPool } from './messages.js';
import type { ThreadTask } from './thread.js';
import { Watchdog } from './watchdog.js';

/** A thread that has not ended this long after it was told to is in native code. */
const TERMINATE_MS = 1000;

const threads = new Map<number, { port: MessagePort; watchdog: Watchdog }>();
let piscina: Piscina<ThreadTask, void> | undefined;

/** What environments see, without what is set for ONNX Runtime. */
const env = { ...process.env } as Record<string, string>;

process.title = 'stepwell-pool';
configureRuntime();
process.on('message', ({ thread, message }: ToPool) => {
  if (message.type === 'spawn') return void runThread(message.config);
  if ('work' in message) threads.get(thread)?.watchdog.watch(message.work.ticket, message.work.job.timeoutsMs);
  threads.get(thread)?.port.postMessage(message);
});

async function runThread(config: ThreadConfig): Promise<void> {
  piscina ??= new Piscina({
    filename: new URL('./thread.js', import.meta.url).href,
    env,
    minThreads: config.threads,
    maxThreads: config.threads,
    // By default a thread between tasks sleeps in Atomics.wait, which freezes its sockets and timers.
    atomics: 'disabled',
    // Left alone, a thread's young generation goes on doubling for minutes, to 32 MB, with nothing more alive in it.
    resourceLimits: { maxYoungGenerationSizeMb: 3 },
  }).on('error', () => undefined);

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
    };
    send({ type: 'died', ...(hang ?? crash), call: { startMs, endMs: epochMs() }, stuck: !ended });
  } finally {
    clearInterval(timer);
  }
}

/** An uncaught exception's stack helps. That of Piscina's own report of an exit does not. */
function userStack(error: unknown): string | undefined {
  return error instanceof Error && !error.stack?.includes('piscina') ? error.stack : undefined;
}
