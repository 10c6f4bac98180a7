import { Worker } from 'node:worker_threads';
import bundles from '../core/bundles.cjs';
import { errorFromData, StepwellError } from '../core/errors.js';
import { ticksFor } from '../core/ticks.js';
import { giveBack } from '../wire/spares.js';
import { DeviceError } from './errors.js';
import type { BatchOrder, BatchResult, LaneAnswer, LaneCalls, LaneData } from './lane-calls.js';
import { Mailbox } from './mailbox.js';

/** Buffers are freed only by a collection, and a small young generation brings one on before many have piled up. */
const YOUNG_GENERATION_MB = 2;

const closingError = (): Error => new StepwellError('The inference server is closing.');

/** The main thread's handle on a thread that runs ONNX Runtime. Calls run one at a time, in order. */
export class Lane {
  readonly #thread: Worker;
  readonly #exited: Promise<unknown>;
  readonly #calls: { resolve(result: unknown): void; reject(error: Error): void }[] = [];
  readonly #mailbox = new Mailbox();
  readonly #passes = new Int32Array(new SharedArrayBuffer(4));
  #passesSeen = 0;
  #stuckTicks = 0;
  #broken: Error | undefined;

  /** `proven` are the devices that have worked on any lane of the process. */
  constructor(
    serverId: string,
    private readonly onBroken: (error: Error) => void,
    proven: Set<string>,
  ) {
    this.#thread = new Worker(bundles.entryOf('lane'), {
      workerData: { serverId, passes: this.#passes, mailbox: this.#mailbox.memory } satisfies LaneData,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: YOUNG_GENERATION_MB },
    });
    this.#exited = new Promise((resolve) => this.#thread.once('exit', resolve));
    this.#thread.on('error', (error) => this.#break(error));
    this.#thread.on('message', (answer: LaneAnswer) => {
      if (!answer) return this.#calls.shift()?.resolve({ answers: this.#mailbox.take('answers'), notes: [] });
      const { device } = answer;
      if (device !== undefined) {
        if ('result' in answer) proven.add(device);
        // After most faults of a card, CUDA fails every call for as long as the process lives.
        else if (proven.has(device)) return this.#break(new DeviceError(answer.error.message, device));
      }
      const call = this.#calls.shift();
      if ('error' in answer) call?.reject(errorFromData(answer.error));
      else call?.resolve(answer.result);
    });
  }

  get busy(): boolean {
    return this.#calls.length > 0;
  }

  call<N extends keyof LaneCalls>(
    name: N,
    order: LaneCalls[N]['order'],
    transfer?: ArrayBuffer[],
  ): Promise<LaneCalls[N]['result']> {
    if (this.#broken) return Promise.reject(this.#broken);
    return new Promise((resolve, reject) => {
      this.#calls.push({ resolve, reject });
      this.#thread.postMessage({ name, order }, transfer);
      this.#mailbox.ring();
    });
  }

  /** Only for a lane that is not busy. It takes over the memory of the requests. */
  forward(order: BatchOrder): Promise<BatchResult> {
    if (this.#broken || !this.#mailbox.put('orders', order)) {
      return this.call(
        'forward',
        order,
        order.slice(1).map(({ buffer }) => buffer),
      );
    }
    this.#mailbox.ring();
    for (let index = 1; index < order.length; index++) giveBack(order[index]!.buffer);
    return new Promise((resolve, reject) => this.#calls.push({ resolve, reject }));
  }

  tick(passTimeoutMs: number): void {
    const passes = Atomics.load(this.#passes, 0);
    this.#stuckTicks = passes % 2 !== 0 && passes === this.#passesSeen ? this.#stuckTicks + 1 : 0;
    this.#passesSeen = passes;
    if (this.#stuckTicks !== ticksFor(passTimeoutMs)) return;
    const message = `A forward pass has not ended after ${passTimeoutMs / 1000} s.`;
    this.#break(
      new StepwellError(`${message} The model may hold a loop that never ends, or the device may have hung.`),
    );
  }

  /** Waits for the calls already made: terminating a thread inside ONNX Runtime would abort the process. */
  async close(): Promise<void> {
    const closing = this.call('close', undefined);
    this.#broken ??= closingError();
    await closing.then(
      () => this.#exited,
      () => undefined,
    );
  }

  #break(error: Error): void {
    this.#broken = error;
    for (const call of this.#calls.splice(0)) call.reject(error);
    this.onBroken(error);
  }
}

/** All of a server's lanes. One is kept spare, since starting a thread takes longer than loading a small model. */
export class Lanes {
  readonly #all = new Set<Lane>();
  readonly #proven = new Set<string>();
  #spare: Lane | undefined;
  #closed = false;

  /** `serverId` starts the id of every batch. */
  constructor(
    private readonly serverId: string,
    private readonly onBroken: (error: Error) => void,
  ) {
    this.#spare = this.take();
  }

  take(): Lane {
    if (this.#closed) throw closingError();
    const lane = this.#spare ?? new Lane(this.serverId, this.onBroken, this.#proven);
    this.#spare = undefined;
    this.#all.add(lane);
    return lane;
  }

  giveBack(lane: Lane): void {
    if (this.#spare) void lane.close().then(() => this.#all.delete(lane));
    else this.#spare = lane;
  }

  tick(passTimeoutMs: number): void {
    for (const lane of this.#all) lane.tick(passTimeoutMs);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#all].map((lane) => lane.close()));
  }
}
