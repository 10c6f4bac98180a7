/**
 * The floor under a request's cost: its bytes go to another Node process, as many as its reply has come back, and nothing
 * else happens. With `hop`, the answer is given by a second thread, which sleeps in between as a lane does.
 */
import { once } from 'node:events';
import { writeSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { reopen } from '../dist/wire/sockets.js';

const MOST_BYTES = 2 ** 20;
const RING_SLOTS = 64;
const zeros = Buffer.alloc(MOST_BYTES);

/** Counts whole messages of `sizeOf()` bytes as they are read. */
function counting(sizeOf, onMessage) {
  const buffer = Buffer.alloc(MOST_BYTES);
  let bytes = 0;
  const callback = (length) => {
    for (bytes += length; bytes >= sizeOf(); bytes -= sizeOf()) onMessage();
  };
  return { buffer, callback };
}

/** `hop` is nothing, `back` for an answer that returns through the main thread, or `out` for one that the thread writes. */
export async function echoServer({ path, hop }) {
  const sizes = {};
  const sockets = new Map();
  // A count of the orders given, then a ring of orders: a descriptor and the length of a reply.
  const orders = new Int32Array(new SharedArrayBuffer(8 * (1 + RING_SLOTS)));
  const reply = (fd) => sockets.get(fd).write(zeros.subarray(0, sizes.replyBytes));
  const order = (fd) => {
    orders.set([fd, sizes.replyBytes], 2 + 2 * (orders[0] % RING_SLOTS));
    Atomics.add(orders, 0, 1);
    Atomics.notify(orders, 0);
  };
  if (hop) new Worker(new URL(import.meta.url), { workerData: { orders, hop } }).on('message', reply);
  const server = createServer({ pauseOnConnect: true }, (accepted) => {
    const { fd } = accepted._handle;
    const onread = counting(
      () => sizes.requestBytes,
      () => (hop ? order(fd) : reply(fd)),
    );
    sockets.set(fd, reopen(accepted)(onread).resume());
  });
  await once(server.listen(path), 'listening');
  return (test) => Object.assign(sizes, test);
}

export function echoClient({ path }) {
  const waiting = [];
  let replyBytes;
  const onread = counting(
    () => replyBytes,
    () => waiting.shift()(),
  );
  const socket = connect({ path, onread });
  return (test) => {
    ({ replyBytes } = test);
    const request = Buffer.alloc(test.requestBytes);
    return () => new Promise((resolve) => (waiting.push(resolve), socket.write(request.fill(1))));
  };
}

if (!isMainThread) {
  const { orders, hop } = workerData;
  for (let heard = 0; ; heard++) {
    while (Atomics.load(orders, 0) === heard) Atomics.wait(orders, 0, heard);
    const at = 2 + 2 * (heard % RING_SLOTS);
    if (hop === 'out') writeSync(orders[at], zeros, 0, orders[at + 1]);
    else parentPort.postMessage(orders[at]);
  }
}
