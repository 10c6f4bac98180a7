import { Worker } from 'node:worker_threads';
import bundles from '../core/bundles.cjs';
import { errorFromData, StepwellError } from '../core/errors.js';
import { ticksFor } from '../core/ticks.js';
import { giveBack } from '../wire/spares.js';
import { DeviceError } from './errors.js';
import type { BatchEnd, BatchOrder, LaneAnswer, LaneCalls, LaneData } from './lane-calls.js';
import { Mailbox } from './mailbox.js';
import type { Outlets } from './outlet.js';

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
    outlets: Outlets,
    private readonly onBroken: (error: Error) => void,
    proven: Set<string>,
  ) {
    this.#thread = new Worker(bundles.entryOf('lane'), {
      workerData: {
        serverId,
        passes: this.#passes,
        mailbox: this.#mailbox.memory,
        turns: outlets.turns,
      } satisfies LaneData,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: YOUNG_GENERATION_MB },
    });
    this.#exited = new Promise((resolve) => this.#thread.once('exit', resolve));
    this.#thread.on('error', (error) => this.#break(error));
    this.#thread.on('message', (answer: LaneAnswer) => {
      this.collect();
      if (!answer) return;
      if ('ticket' in answer) return outlets.deliver(answer);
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

  /** Until `collect`, that may be with a batch that has ended. */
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

  /**
   * Only for a lane that is not busy. It takes over the memory of the requests.
   * The end of a small batch wakes nobody, so `resolve` may wait for `collect` or `watch`.
   */
  forward(order: BatchOrder, resolve: (end: BatchEnd) => void, reject: (error: Error) => void): void {
    if (this.#broken || !this.#mailbox.put(order)) {
      const buffers = order.slice(1).map(({ buffer }) => buffer);
      return void this.call('forward', order, buffers).then(resolve, reject);
    }
    this.#calls.push({ resolve, reject });
    this.#mailbox.ring();
    for (let index = 1; index < order.length; index++) giveBack(order[index]!.buffer);
  }

  /** Resolves the batch, if it has ended. */
  collect(): void {
    const endMs = this.#mailbox.collect();
    if (endMs !== undefined) this.#calls.shift()?.resolve({ endMs, notes: [], answers: [] } satisfies BatchEnd);
  }

  /** Has the batch resolved as soon as it ends. */
  watch(): void {
    if (!this.#mailbox.watch()) this.collect();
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
    // First, as it may hang up on the clients so that they ask another server.
    this.onBroken(error);
    for (const call of this.#calls.splice(0)) call.reject(error);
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
    private readonly outlets: Outlets,
    private readonly onBroken: (error: Error) => void,
  ) {
    this.#spare = this.take();
  }

  take(): Lane {
    if (this.#closed) throw closingError();
    const lane = this.#spare ?? new Lane(this.serverId, this.outlets, this.onBroken, this.#proven);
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
