import type { Duplex } from 'node:stream';
import type { FromLearner, ToLearner } from '../api/stream-protocol.js';
import { errorFromData, StepwellError } from '../core/errors.js';
import type { Tensor } from '../core/tensors.js';
import { Channel } from '../wire/channel.js';
import { packMessage, type Message } from '../wire/message.js';

interface Waiter {
  resolve(message: Message<ToLearner>): void;
  reject(error: Error): void;
}

/** Matches answers to questions. Fragments come in order, and so does all the rest. */
export class LearnerLink {
  readonly #channel: Channel<ToLearner>;
  readonly #waiters = { fragments: [] as Waiter[], others: [] as Waiter[] };
  #ended: Error | undefined;

  constructor(socket: Duplex) {
    this.#channel = new Channel<ToLearner>(socket, {
      onMessage: (message) => {
        const { header } = message;
        if (header.type === 'ended') this.#end(errorFromData(header.error));
        else this.#waiters[header.type === 'fragment' ? 'fragments' : 'others'].shift()?.resolve(message);
      },
      onClose: () => this.#end(new StepwellError('The connection to the scheduler was lost, and the stream with it.')),
    });
  }

  tell(header: FromLearner, tensors: Tensor[] = []): void {
    this.#channel.send(packMessage(header, tensors));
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

  #end(error: Error): void {
    this.#ended ??= error;
    for (const waiters of Object.values(this.#waiters))
      for (const waiter of waiters.splice(0)) waiter.reject(this.#ended);
  }
}
