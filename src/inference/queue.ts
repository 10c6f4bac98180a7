import type { Message } from '../wire/message.js';
import type { Asker } from './connection.js';
import { clockMs } from './lane-calls.js';
import type { ForwardHeader } from './protocol.js';

const MAX_BATCH_BYTES = 2 ** 26;

export interface Queued {
  message: Message<ForwardHeader>;
  asker: Asker;
  arrivedMs: number;
}

/** The requests that wait for one policy, oldest first. Their connections bound how many there can be. */
export class RequestQueue {
  rows = 0;
  #requests: Queued[] = [];

  push(message: Message<ForwardHeader>, asker: Asker): void {
    this.#requests.push({ message, asker, arrivedMs: clockMs() });
    this.rows += message.header.rows;
  }

  /** Takes the oldest request and those like it, until there are `enoughRows`. Drops any whose client has gone. */
  take(enoughRows: number): Queued[] {
    const batch: Queued[] = [];
    const left: Queued[] = [];
    let rows = 0;
    let bytes = 0;
    for (const request of this.#requests) {
      const { message, asker } = request;
      if (rows >= enoughRows || bytes >= MAX_BATCH_BYTES || (batch[0] && !areAlike(batch[0].message, message))) {
        left.push(request);
        continue;
      }
      this.rows -= message.header.rows;
      if (asker.gone()) {
        asker.answer();
      } else {
        batch.push(request);
        rows += message.header.rows;
        bytes += message.bytes.length;
      }
    }
    this.#requests = left;
    return batch;
  }
}

/** Whether two requests differ only in their rows. */
function areAlike(a: Message<ForwardHeader>, b: Message<ForwardHeader>): boolean {
  return (
    a.header.outputs.length === b.header.outputs.length &&
    a.header.outputs.every((name, i) => name === b.header.outputs[i]) &&
    a.tensors.length === b.tensors.length &&
    a.tensors.every(({ name, dtype, shape }, i) => {
      const other = b.tensors[i]!;
      if (name !== other.name || dtype !== other.dtype || shape.length !== other.shape.length) return false;
      return shape.every((length, axis) => axis === 0 || length === other.shape[axis]);
    })
  );
}
