import { errorFromData, StepwellError } from '../core/errors.js';
import type { Log } from '../core/log.js';
import { forkBundle, type Child } from '../processes/child.js';
import type { FromInference } from './inference-main.js';
import type { InferenceConfig } from './inference-role.js';

/** A server that dies this often within the window is not going to recover. */
const MAX_DEATHS = 5;
const DEATH_WINDOW_MS = 60_000;
/**
 * Its objects die young and its data lies outside the heap, so a small nursery saves about 30 MB. Its JavaScript is a
 * small part of a batch, and every lane compiles its own, which inlining makes twice as dear and no faster.
 */
const NODE_FLAGS = ['--max-semi-space-size=1', '--no-turbo-inlining'];

/** It speaks only to its own machine, and Node would spend 25 ms at its start on reading a system's certificates. */
const NO_TLS = { NODE_EXTRA_CA_CERTS: undefined };

/** An inference server in a child process, which is started again when it dies. */
export class InferenceChild {
  #child: Child;
  #deathsMs: number[] = [];
  #closed = false;

  constructor(
    private readonly config: InferenceConfig,
    private readonly log: Log,
    private readonly onBroken: (error: Error) => void,
  ) {
    this.#child = this.#start();
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#child.kill();
  }

  #start(): Child {
    const { config, log } = this;
    const child = forkBundle('inference', { nodeFlags: NODE_FLAGS, env: NO_TLS });
    child.process.send(config, () => undefined);
    child.process.on('message', (message: FromInference) => {
      if (message.type === 'log') log[message.level](message.fields, message.message);
      else void this.close().then(() => this.onBroken(errorFromData(message.error)));
    });
    void child.exited.then(({ cause, tail }) => {
      if (this.#closed) return;
      this.#deathsMs = [...this.#deathsMs.filter((ms) => ms > Date.now() - DEATH_WINDOW_MS), Date.now()];
      if (this.#deathsMs.length >= MAX_DEATHS) {
        return this.onBroken(
          new StepwellError(`The inference process keeps dying. Last, it ${cause}.\n${tail}`.trim()),
        );
      }
      log.warn({}, `The inference process ${cause}; starting it again.`);
      this.#child = this.#start();
    });
    return child;
  }
}
