/** The entry point of a lane. It takes one call at a time, and sleeps on its mailbox, which wakes for less than a port. */
import { setImmediate } from 'node:timers/promises';
import { parentPort, receiveMessageOnPort, workerData } from 'node:worker_threads';
import bundles from '../core/bundles.cjs';
import { errorToData } from '../core/errors.js';
import { giveBack } from '../wire/spares.js';
import { DeviceError } from './errors.js';
import type { Frame } from './frames.js';
import {
  clockMs,
  type BatchEnd,
  type BatchOrder,
  type LaneAnswer,
  type LaneCall,
  type LaneData,
} from './lane-calls.js';
import { LaneWork } from './lane-work.js';
import { Mailbox } from './mailbox.js';
import { destinationOf, writeTo, type Destination } from './outlet.js';
import { countPassesIn, startRuntime } from './session.js';

/** The event loop frees what ONNX Runtime returned and reads the GPU's monitor, so it gets a turn this often. */
const TURN_EVERY_MS = { busy: 10, idle: 250 };

const port = parentPort!;
const data = workerData as LaneData;
const mailbox = new Mailbox(data.mailbox);
const work = new LaneWork(data.serverId);
const answer = (message: LaneAnswer, transfer?: ArrayBuffer[]): void => port.postMessage(message, transfer);

const buffersOf = (frames: Frame[]): ArrayBuffer[] => frames.map(({ buffer }) => buffer);

async function forward(order: BatchOrder, posted: boolean): Promise<void> {
  // Read first, since the answers are written over the requests.
  const destinations = order.slice(1).map(destinationOf);
  const { answers, notes } = await work.forward(order);
  const endMs = clockMs();
  // Notes must be known before the answers go, and posted buffers go back for the next large requests to be read into.
  if (posted || notes.length > 0) {
    return answer({ result: { answers, notes, endMs } satisfies BatchEnd, device: undefined }, buffersOf(answers));
  }
  // Before the answers go, so that the requests that they bring on find the lane free.
  if (mailbox.end(endMs)) answer(null);
  send(answers, destinations);
  for (const { buffer } of answers) giveBack(buffer);
}

/** One write for each client. What is left of it goes to the main thread, which empties its buffers here. */
function send(answers: Frame[], destinations: Destination[]): void {
  const writes = new Map<number, [Destination, Frame[]]>();
  destinations.forEach((to, index) => {
    if (!writes.has(to.ticket)) writes.set(to.ticket, [to, []]);
    writes.get(to.ticket)![1].push(answers[index]!);
  });
  for (const [to, frames] of writes.values()) {
    const unsent = writeTo(to, frames, data.turns);
    if (unsent) answer(unsent, buffersOf(unsent.frames));
  }
}

/** A batch goes only to a lane that has no other call, so one that is in the mailbox is first in line. */
function nextCall(): LaneCall & { inMailbox?: true } {
  const order = mailbox.take();
  if (order.length > 0) return { name: 'forward', order, inMailbox: true };
  return receiveMessageOnPort(port)!.message as LaneCall;
}

async function serve(): Promise<void> {
  for (let turnMs = 0; ;) {
    const call = mailbox.hear(TURN_EVERY_MS.idle) ? nextCall() : undefined;
    try {
      if (call?.name === 'forward') {
        await forward(call.order, !call.inMailbox);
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
