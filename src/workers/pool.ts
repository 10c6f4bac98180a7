import { readFileSync, rmSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Cursor } from '../core/cursor.js';
import { isSetbackExit } from '../core/setbacks.js';
import { forkBundle, type Child } from '../processes/child.js';
import { epochMs } from '../telemetry/span-tree.js';
import type { Death, FromPool, FromThread, HeadStart, ThreadConfig, ToPool, ToThread } from './messages.js';

/** How long environments get to close before their process is killed. */
const STOP_MS = 3000;

/**
 * Has V8 wait twice as long before it optimises a function. Optimising the loop's lukewarm code otherwise takes half
 * a second from the environments' cores, which a short job never gains back. Later versions of V8 have no such flag.
 */
const NODE_FLAGS = process.versions.node.startsWith('20.') ? ['--interrupt-budget=250000'] : [];

export interface PoolEvents {
  /** Gets what environments print. By default it goes to standard error. */
  output?: (text: string) => void;
  message(thread: number, message: FromThread): void;
  /** `thread` is undefined when the whole process is gone. */
  death(thread: number | undefined, death: Death): void;
}

/** A pool's process, which waits to be told of its threads. With `headStart` it gets some ready meanwhile. */
export function forkPool(onOutput: PoolEvents['output'], headStart?: HeadStart): Child {
  // Node spends 25 ms of its start on reading these certificates, which only an environment's module could need.
  const env = headStart?.runsModules === false ? { NODE_EXTRA_CA_CERTS: undefined } : {};
  const child = forkBundle('pool', { onOutput, env, nodeFlags: NODE_FLAGS });
  const begin: ToPool = { type: 'begin', env: { ...process.env }, headStart };
  child.process.send(begin, () => undefined);
  return child;
}

/** The worker's handle on one pool process. It says nothing more once it has been told to end. */
export class Pool {
  /** Whether any thread has come up. */
  started = false;
  readonly #child: Child;
  #ending = false;
  #running: number;
  #allStopped = (): void => undefined;

  constructor(
    readonly config: Omit<ThreadConfig, 'index'>,
    events: PoolEvents,
    child = forkPool(events.output),
  ) {
    this.#child = child;
    this.#running = config.threads;
    if (config.journal) rmSync(config.journal, { force: true });
    this.#child.process.on('message', ({ thread, message }: FromPool) => {
      if (message.type === 'stopped' || (message.type === 'died' && this.#ending)) {
        if (--this.#running === 0) this.#allStopped();
      } else if (this.#ending) {
        return;
      } else if (message.type === 'died') {
        events.death(thread, message);
      } else {
        this.started = true;
        events.message(thread, message);
      }
    });
    void this.#child.exited.then(({ cause, tail, ...exit }) => {
      if (this.#ending) return;
      const death = { cause: `took down its process, which ${cause}`, detail: tail || undefined };
      events.death(undefined, { type: 'died', ...death, setback: isSetbackExit(exit), ...readJournal(config.journal) });
    });
    for (let thread = 0; thread < config.threads; thread++) this.spawn(thread);
  }

  spawn(thread: number): void {
    this.#post({ type: 'spawn', config: { ...this.config, index: thread } });
  }

  send(thread: number, message: ToThread): void {
    this.#post({ type: 'relay', thread, message });
  }

  broadcast(message: ToThread): void {
    for (let thread = 0; thread < this.config.threads; thread++) this.send(thread, message);
  }

  /** Lets the environments close first. */
  async stop(): Promise<void> {
    this.#ending = true;
    const stopped = new Promise<void>((resolve) => (this.#allStopped = resolve));
    this.broadcast({ type: 'stop' });
    if (this.started) await Promise.race([stopped, this.#child.exited, sleep(STOP_MS, undefined, { ref: false })]);
    await this.kill();
  }

  async kill(): Promise<void> {
    this.#ending = true;
    await this.#child.kill();
  }

  #post(message: ToPool): void {
    // A failure to send means that the process has died, which its exit reports.
    this.#child.process.send(message, () => undefined);
  }
}

/** The journal was last written as the call began. */
function readJournal(path: string | undefined): Pick<Death, 'position' | 'call'> | undefined {
  try {
    const bytes = new Uint8Array(readFileSync(path!));
    if (bytes.length !== Cursor.BYTES) return undefined;
    const endMs = epochMs();
    const startMs = endMs - Math.max(0, Date.now() - statSync(path!).mtimeMs);
    return { position: new Cursor(bytes.buffer).read(), call: { startMs, endMs } };
  } catch {
    return undefined;
  }
}
