/** A batch on its lane: from the requests' bytes to the answers'. */
import { tensorOf } from '../core/tensors.js';
import { createMessage } from '../wire/message.js';
import { giveBack, takeFrame } from '../wire/spares.js';
import { DeviceError } from './errors.js';
import { encodeJson, fieldsOf, haveSpecs, ID, Layout, Outline, REQUEST, type Frame, type Pass } from './frames.js';
import { clockMs, type BatchResult } from './lane-calls.js';
import type { Passes } from './passes.js';
import type { Signature } from './protocol.js';
import { modelErrorOf, placesOfInputs } from './request-checks.js';
import { countRows, RowReader, type Rows } from './rows.js';
import type { Runner } from './runner.js';
import { checkDevice } from './session.js';
import { readShelf } from './shelf.js';
import type { Witness } from './witness.js';

interface Request extends Rows {
  id: number;
  arrivedMs: number;
  frame: Frame;
}

/** Microseconds are plenty, and short numbers are quicker to write in a trace. */
const rounded = (ms: number): number => Math.round(ms * 1000) / 1000;

/** Runs the batches that have one signature through one policy. */
export class Batches {
  readonly #layout: Layout;
  readonly #outputs: readonly string[];
  readonly #places: number[];
  #outline: Outline | undefined;

  /** @throws InputError when the signature does not fit the model. */
  constructor(
    readonly runner: Runner,
    { inputs, outputs }: Signature,
    private readonly witness: Witness,
    private readonly serverId: string,
  ) {
    const noRows = inputs.map((spec) => tensorOf({ ...spec, shape: [0, ...spec.shape] }));
    this.#places = placesOfInputs(runner.model, noRows, outputs);
    this.#layout = new Layout(inputs);
    this.#outputs = outputs;
  }

  async run(batch: number, frames: readonly Frame[]): Promise<BatchResult> {
    const requests = frames.map((frame) => this.#read(frame));
    const { tensors } = requests[0]!;
    const passes =
      this.runner.knownPassesFor(tensors, this.#outputs) ?? (await this.runner.passesFor(tensors, this.#outputs));
    const outcome = this.#pass(requests, passes, batch, 0);
    const answers = 'error' in outcome ? await this.#runApart(requests, passes, batch) : outcome;
    return { answers, notes: passes.notes.splice(0) };
  }

  #read(sent: Frame): Request {
    const fields = fieldsOf(sent);
    const count = fields.getUint32(REQUEST.rows, true);
    const id = fields.getFloat64(ID, true);
    const arrivedMs = fields.getFloat64(REQUEST.arrivedMs, true);
    const shelf = fields.getUint32(REQUEST.shelf, true);
    const frame = shelf === 0 ? sent : takeFrame(this.#layout.endOf(count));
    if (shelf !== 0) {
      readShelf(shelf, fields.getUint32(REQUEST.start, true), frame.subarray(REQUEST.end));
      giveBack(sent.buffer);
    }
    const given = this.#layout.view(frame, count);
    return { count, tensors: this.#places.map((place) => given[place]!), id, arrivedMs, frame };
  }

  /** Unless the model fails, the replies are written over the requests, which cannot be run again. */
  #pass(requests: Request[], passes: Passes, batch: number, part: number): Frame[] | { error: unknown } {
    this.witness.beforePass();
    const startMs = clockMs();
    let results: Rows[];
    try {
      results = passes.run(requests, this.#outputs);
    } catch (error) {
      return { error };
    }
    const forwardMs = rounded(clockMs() - startMs);
    const evidence = this.witness.afterPass(this.runner.order.device, startMs - requests[0]!.arrivedMs);
    const pass: Pass = {
      batch,
      part,
      rows: countRows(requests),
      forwardMs,
      evidence: evidence && encodeJson(evidence),
    };
    const outline = this.#outlineOf(results[0]!);
    const reader = new RowReader(results);
    return requests.map(({ id, count, arrivedMs, frame }) => {
      const reply = outline.write(frame, id, count, rounded(startMs - arrivedMs), pass);
      reader.copyTo({ count, tensors: outline.layout.view(reply, count) }, count);
      return reply;
    });
  }

  /** The shape of an output may depend on the data. */
  #outlineOf({ tensors }: Rows): Outline {
    if (this.#outline && haveSpecs(tensors, this.#outline.data.outputs, 1)) return this.#outline;
    const outputs = tensors.map(({ name, dtype, shape }) => ({ name, dtype, shape: shape.slice(1) }));
    return (this.#outline = new Outline({ server: this.serverId, device: this.runner.order.device, outputs }));
  }

  async #runApart(requests: Request[], passes: Passes, batch: number): Promise<Frame[]> {
    const { device } = this.runner.order;
    // A card that has been lost fails every row, and the rows are not to blame.
    if (device !== 'cpu') {
      await checkDevice(device).catch((error: unknown) => {
        if (error instanceof DeviceError) throw error;
      });
    }
    return requests.map((request, index) => {
      const outcome = this.#pass([request], passes, batch, index + 1);
      if (!('error' in outcome)) return outcome[0]!;
      const { message, rows, setback } = modelErrorOf(outcome.error, request, passes, this.#outputs);
      return createMessage({ type: 'failed', id: request.id, message, rows, setback }).bytes;
    });
  }
}
