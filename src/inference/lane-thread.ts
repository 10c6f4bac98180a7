/** The entry point of a lane. It takes one call at a time, and sleeps on its mailbox, which wakes for less than a port. */
import { setImmediate } from 'node:timers/promises';
import { parentPort, receiveMessageOnPort, workerData } from 'node:worker_threads';
import bundles from '../core/bundles.cjs';
import { errorToData } from '../core/errors.js';
import { giveBack } from '../wire/spares.js';
import { DeviceError } from './errors.js';
import type { BatchResult, LaneAnswer, LaneCall, LaneData } from './lane-calls.js';
import { LaneWork } from './lane-work.js';
import { Mailbox } from './mailbox.js';
import { countPassesIn, startRuntime } from './session.js';

/** The event loop frees what ONNX Runtime returned and reads the GPU's monitor, so it gets a turn this often. */
const TURN_EVERY_MS = { busy: 10, idle: 250 };

const port = parentPort!;
const data = workerData as LaneData;
const mailbox = new Mailbox(data.mailbox);
const work = new LaneWork(data.serverId);
const answer = (message: LaneAnswer, transfer?: ArrayBuffer[]): void => port.postMessage(message, transfer);

function answerBatch(result: BatchResult): void {
  const { answers, notes } = result;
  if (notes.length > 0 || !mailbox.put('answers', answers)) {
    return answer(
      { result, device: undefined },
      answers.map(({ buffer }) => buffer),
    );
  }
  answer(null);
  for (const { buffer } of answers) giveBack(buffer);
}

/** A batch goes only to a lane that has no other call, so one that is in the mailbox is first in line. */
function nextCall(): LaneCall {
  const order = mailbox.take('orders');
  return order.length > 0 ? { name: 'forward', order } : (receiveMessageOnPort(port)!.message as LaneCall);
}

async function serve(): Promise<void> {
  for (let turnMs = 0; ;) {
    const call = mailbox.hear(TURN_EVERY_MS.idle) ? nextCall() : undefined;
    try {
      if (call?.name === 'forward') {
        answerBatch(await work.forward(call.order));
      } else if (call) {
        const device = call.name === 'check' ? call.order : call.name === 'load' ? call.order.device : undefined;
        answer({ result: await work.perform(call), device });
      }
    } catch (error) {
      answer({ error: errorToData(error), device: error instanceof DeviceError ? error.device : undefined });
    }
    if (call?.name === 'load') bundles.saveCompiledCode();
    if (call?.name === 'close') return;
    if (performance.now() < turnMs) continue;
    await setImmediate();
    turnMs = performance.now() + TURN_EVERY_MS.busy;
  }
}

countPassesIn(data.passes);
startRuntime();
void serve();
