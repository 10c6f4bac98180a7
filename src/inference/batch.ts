/** A batch on its lane: from the requests' bytes to the answers'. */
import { InputError } from '../core/errors.js';
import type { Tensor, TensorSpec } from '../core/tensors.js';
import type { Model } from '../policy/model.js';
import { createMessage, parseMessage } from '../wire/message.js';
import { isOutOfMemory } from './devices.js';
import { DeviceError } from './errors.js';
import { clockMs, type BatchOrder, type BatchResult } from './lane-calls.js';
import type { Passes } from './passes.js';
import type { ForwardHeader } from './protocol.js';
import { countRows, RowReader, sliceRows, withRows, type Rows } from './rows.js';
import type { Runner } from './runner.js';
import { causeOf, checkDevice } from './session.js';
import type { Witness } from './witness.js';

type Answer = BatchResult['answers'][number];

interface Request extends Rows {
  id: number;
  arrivedMs: number;
  buffer: ArrayBuffer;
}

/** Microseconds are plenty, and short numbers are quicker to write and to parse. */
const rounded = (ms: number): number => Math.round(ms * 1000) / 1000;

/** @throws InputError when the requests, which are all alike, do not fit the model. */
export async function runBatch(runner: Runner, order: BatchOrder, witness: Witness): Promise<BatchResult> {
  const messages = order.requests.map((buffer) => parseMessage<ForwardHeader>(buffer));
  const { outputs } = messages[0]!.header;
  const places = placesOfInputs(runner.model, messages[0]!.tensors, outputs);
  const requests = messages.map(({ header, tensors, bytes }, index): Request => ({
    buffer: bytes.buffer,
    id: header.id,
    count: header.rows,
    tensors: places.map((place) => tensors[place]!),
    arrivedMs: order.arrivedMs[index]!,
  }));
  const passes = await runner.passesFor(requests[0]!.tensors, outputs);

  /** Resolves to what writes the answers, after which the requests cannot be run again. */
  const run = async (together: Request[], id: string): Promise<() => Answer[]> => {
    witness.beforePass();
    const startMs = clockMs();
    const results = await passes.run(together, outputs);
    const batch = {
      id,
      rows: countRows(together),
      device: runner.order.device,
      forwardMs: rounded(clockMs() - startMs),
      evidence: witness.afterPass(runner.order.device, startMs - together[0]!.arrivedMs),
    };
    const reader = new RowReader(results);
    const answerTo = ({ id, count, arrivedMs, buffer }: Request): Answer => {
      const header = { type: 'outputs', id, batch: { ...batch, queueMs: rounded(startMs - arrivedMs) } };
      const { tensors, bytes } = createMessage(
        header,
        results[0]!.tensors.map((tensor) => withRows(tensor, count)),
        // The answer takes its request's place, so that one buffer goes round for both.
        (length) => (length <= buffer.byteLength ? buffer : new ArrayBuffer(length)),
      );
      reader.copyTo({ count, tensors }, count);
      return bytes;
    };
    return () => together.map(answerTo);
  };
  const runApart = async (): Promise<Answer[]> => {
    // A card that has been lost fails every row, and the rows are not to blame.
    if (runner.order.device !== 'cpu') {
      await checkDevice(runner.order.device).catch((error: unknown) => {
        if (error instanceof DeviceError) throw error;
      });
    }
    const answers = [];
    for (const [index, request] of requests.entries()) {
      const alone = await run([request], `${order.id}.${index}`).then(
        (write) => write(),
        (error) => failure(request, error, passes, outputs),
      );
      answers.push(...alone);
    }
    return answers;
  };
  const answers = await run(requests, order.id).then((write) => write(), runApart);
  return { answers, notes: passes.notes.splice(0) };
}

async function failure(
  request: Request,
  error: unknown,
  passes: Passes,
  outputs: readonly string[],
): Promise<Answer[]> {
  const cause = causeOf(error);
  const advice = isOutOfMemory(cause) ? ' The device has too little memory free for even the smallest pass.' : '';
  const rows = await failingRows(request, 0, (some) => passes.run([some], outputs));
  return [
    createMessage({ type: 'failed', id: request.id, message: `The model failed: ${cause}${advice}`, rows }).bytes,
  ];
}

/** Halves rows that are known to fail until it has the ones to blame. If neither half fails alone, all are blamed. */
async function failingRows(rows: Rows, first: number, run: (rows: Rows) => Promise<unknown>): Promise<number[]> {
  const half = rows.count >> 1;
  let found: number[] = [];
  for (const [start, count] of half > 0 ? [[0, half] as const, [half, rows.count - half] as const] : []) {
    const part = sliceRows(rows, start, count);
    found = found.concat(
      await run(part).then(
        () => [],
        () => failingRows(part, first + start, run),
      ),
    );
  }
  return found.length > 0 ? found : Array.from({ length: rows.count }, (_, row) => first + row);
}

/** Where in a request each of the model's inputs is. Frames may come as bytes for a model that takes float32. */
function placesOfInputs(model: Model, given: readonly Tensor[], outputs: readonly string[]): number[] {
  const places = model.inputs.map((spec) =>
    given.findIndex(
      ({ name, dtype, shape }) =>
        name === spec.name &&
        (dtype === spec.dtype || (dtype === 'uint8' && spec.dtype === 'float32')) &&
        shape.length === spec.shape.length + 1 &&
        spec.shape.every((length, axis) => length === -1 || length === shape[axis + 1]),
    ),
  );
  if (places.includes(-1) || given.length !== places.length) {
    const got = given.map((tensor) => ({ ...tensor, shape: tensor.shape.slice(1) }));
    throw new InputError(`The policy takes rows of ${describe(model.inputs)}, but a request has ${describe(got)}.`);
  }
  if (outputs.length === 0 || !outputs.every((name) => model.outputs.some((output) => output.name === name))) {
    throw new InputError(
      `The policy gives ${describe(model.outputs)}, but a request asks for [${outputs.join(', ')}].`,
    );
  }
  return places;
}

function describe(specs: readonly TensorSpec[]): string {
  return specs.map(({ name, dtype, shape }) => `"${name}" ${dtype}[${shape.join(', ')}]`).join(', ') || 'nothing';
}
