import type { Duplex } from 'node:stream';
import { WAITING_MS, type FromLearner, type ToLearner } from '../api/stream-protocol.js';
import { errorFromData, StepwellError } from '../core/errors.js';
import type { Tensor } from '../core/tensors.js';
import { Channel } from '../wire/channel.js';
import { packMessage, type Message } from '../wire/message.js';

/** A frozen scheduler keeps its connections, so only its silence gives it away. */
const SILENCE_MS = 60_000;
/** A large message gets this much longer to arrive. */
const SLOWEST_BYTES_PER_MS = 100;

interface Waiter {
  resolve(message: Message<ToLearner>): void;
  reject(error: Error): void;
}

/** Matches answers to questions. Fragments come in order, and so does all the rest. */
export class LearnerLink {
  readonly #channel: Channel<ToLearner>;
  readonly #waiters = { fragments: [] as Waiter[], others: [] as Waiter[] };
  readonly #timer = setInterval(() => this.#tick(), WAITING_MS).unref();
  #silentMs = 0;
  #ended: Error | undefined;

  constructor(socket: Duplex) {
    this.#channel = new Channel<ToLearner>(socket, {
      onMessage: (message) => {
        const { header } = message;
        this.#silentMs = 0;
        if (header.type === 'waiting') return;
        if (header.type === 'ended') this.#end(errorFromData(header.error));
        else this.#waiters[header.type === 'fragment' ? 'fragments' : 'others'].shift()?.resolve(message);
      },
      onClose: () => this.#end(new StepwellError('The connection to the scheduler was lost, and the stream with it.')),
    });
  }

  tell(header: FromLearner, tensors: Tensor[] = []): void {
    const message = packMessage(header, tensors);
    this.#silentMs -= message.bytes.length / SLOWEST_BYTES_PER_MS;
    this.#channel.send(message);
  }

  ask(header: FromLearner, tensors?: Tensor[]): Promise<Message<ToLearner>> {
    return new Promise((resolve, reject) => {
      if (this.#ended) throw this.#ended;
      this.tell(header, tensors);
      this.#waiters[header.type === 'next' ? 'fragments' : 'others'].push({ resolve, reject });
    });
  }

  close(): void {
    this.#end(new StepwellError('The stream is closed.'));
    this.#channel.close();
  }

  #tick(): void {
    if (Object.values(this.#waiters).every(({ length }) => length === 0)) return;
    if ((this.#silentMs += WAITING_MS) < SILENCE_MS) return;
    this.#end(new StepwellError(`The scheduler has been silent for ${SILENCE_MS / 1000} s, so the stream is lost.`));
    this.#channel.close();
  }

  #end(error: Error): void {
    clearInterval(this.#timer);
    this.#ended ??= error;
    for (const waiters of Object.values(this.#waiters))
      for (const waiter of waiters.splice(0)) waiter.reject(this.#ended);
  }
}
