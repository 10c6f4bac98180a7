import type { Duplex } from 'node:stream';
import { errorFromData, errorToData, type ErrorData } from '../core/errors.js';
import type { Tensor } from '../core/tensors.js';
import { Channel } from './channel.js';
import { packMessage, type Header, type Message } from './message.js';

interface Answer extends Header {
  type: 'answer';
  asked: number;
  error?: ErrorData;
}

/** A channel on which either end can ask the other to do something, and hear when it is done. */
export class Line<In extends Header, Out extends Header> {
  /** Resolves to the reason, if there is one. */
  readonly closed: Promise<Error | undefined>;
  readonly #waiting = new Map<number, (answer?: Answer) => void>();
  #channel!: Channel;
  #asked = 0;

  /** What `handle` throws goes back to whoever asked, and closes the line if nobody did. */
  constructor(
    socket: Duplex,
    private readonly handle: (message: Message<In>) => unknown,
  ) {
    this.closed = new Promise((onClose) => {
      this.#channel = new Channel(socket, { onClose, onMessage: (message) => void this.#receive(message) });
    });
    void this.closed.then(() => this.#waiting.forEach((settle) => settle()));
  }

  tell(header: Out, tensors: readonly Tensor[] = []): void {
    this.#channel.send(packMessage(header, tensors));
  }

  /** Resolves to false if the line closes first. */
  async ask(header: Out, tensors?: readonly Tensor[]): Promise<boolean> {
    if (this.#channel.closed) return false;
    const asked = this.#asked++;
    this.tell({ ...header, asked }, tensors);
    const answer = await new Promise<Answer | undefined>((settle) => this.#waiting.set(asked, settle));
    this.#waiting.delete(asked);
    if (answer?.error) throw errorFromData(answer.error);
    return answer !== undefined;
  }

  close(reason?: Error): void {
    this.#channel.close(reason);
  }

  async #receive(message: Message): Promise<void> {
    const { type, asked } = message.header as Header & { asked?: number };
    if (type === 'answer') return this.#waiting.get(asked!)?.(message.header as Answer);
    let error: ErrorData | undefined;
    try {
      await this.handle(message as Message<In>);
    } catch (thrown) {
      if (asked === undefined) return this.close(thrown as Error);
      error = errorToData(thrown);
    }
    if (asked !== undefined) this.#channel.send(packMessage<Answer>({ type: 'answer', asked, error }, []));
  }
}
