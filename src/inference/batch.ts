/** A batch on its lane: from the requests' bytes to the answers'. */
import { createMessage, parseMessage } from '../wire/message.js';
import { DeviceError } from './errors.js';
import { clockMs, type BatchOrder, type BatchResult } from './lane-calls.js';
import type { Passes } from './passes.js';
import type { ForwardHeader } from './protocol.js';
import { modelErrorOf, placesOfInputs } from './request-checks.js';
import { countRows, RowReader, withRows, type Rows } from './rows.js';
import type { Runner } from './runner.js';
import { checkDevice } from './session.js';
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

  /** Gives what writes the answers, after which the requests cannot be run again. */
  const run = (together: Request[], id: string): (() => Answer[]) => {
    witness.beforePass();
    const startMs = clockMs();
    const results = passes.run(together, outputs);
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
    return requests.flatMap((request, index) => {
      try {
        return run([request], `${order.id}.${index}`)();
      } catch (error) {
        return failure(request, error, passes, outputs);
      }
    });
  };
  let write: () => Answer[] | Promise<Answer[]>;
  try {
    write = run(requests, order.id);
  } catch {
    write = runApart;
  }
  const answers = await write();
  return { answers, notes: passes.notes.splice(0) };
}

function failure(request: Request, error: unknown, passes: Passes, outputs: readonly string[]): Answer {
  const { message, rows } = modelErrorOf(error, request, passes, outputs);
  return createMessage({ type: 'failed', id: request.id, message, rows }).bytes;
}
