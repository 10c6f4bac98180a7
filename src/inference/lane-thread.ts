/** The entry point of a lane. */
import { parentPort, workerData } from 'node:worker_threads';
import { errorToData } from '../core/errors.js';
import { DeviceError } from './errors.js';
import type { BatchResult, LaneAnswer, LaneCall } from './lane-calls.js';
import { LaneWork } from './lane-work.js';
import { countPassesIn } from './session.js';

const port = parentPort!;
const work = new LaneWork();
const answer = (message: LaneAnswer, transfer?: ArrayBuffer[]): void => port.postMessage(message, transfer);
const buffersOf = ({ answers }: BatchResult): ArrayBuffer[] => answers.map(({ buffer }) => buffer);

countPassesIn(workerData as Int32Array);
port.on('message', (call: LaneCall) => {
  const device = call.name === 'check' ? call.order : call.name === 'load' ? call.order.device : undefined;
  work.perform(call).then(
    (result) => answer({ result, device }, call.name === 'forward' ? buffersOf(result as BatchResult) : undefined),
    (error) => answer({ error: errorToData(error), device: error instanceof DeviceError ? error.device : undefined }),
  );
  if (call.name === 'close') port.unref();
});
