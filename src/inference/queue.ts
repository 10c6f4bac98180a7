import type { Arrival } from './connection.js';

const MAX_BATCH_BYTES = 2 ** 26;

/** The requests that wait for one policy, oldest first. Their connections bound how many there can be. */
export class RequestQueue {
  rows = 0;
  #requests: Arrival[] = [];

  push(request: Arrival): void {
    this.#requests.push(request);
    this.rows += request.rows;
  }

  /** Takes the oldest request and those like it, until there are `enoughRows`. Drops any whose client has gone. */
  take(enoughRows: number): Arrival[] {
    const batch: Arrival[] = [];
    const left: Arrival[] = [];
    let rows = 0;
    let bytes = 0;
    for (const request of this.#requests) {
      const unlike = batch.length > 0 && batch[0]!.route.signature !== request.route.signature;
      if (rows >= enoughRows || bytes >= MAX_BATCH_BYTES || unlike) {
        left.push(request);
        continue;
      }
      this.rows -= request.rows;
      if (request.asker.gone()) {
        request.asker.answer();
      } else {
        batch.push(request);
        rows += request.rows;
        bytes += request.route.layout.endOf(request.rows);
      }
    }
    this.#requests = left;
    return batch;
  }
}
