/**
 * The usual request and reply, in a fixed layout. All is little-endian, and each part starts on a multiple of 8 bytes.
 *
 *   request   0        4   8     16      20     24          32      36      40
 *             | length | 0 | id  | form  | rows | arrivedMs | shelf | start | inputs …
 *             | u32    |   | f64 | u32   | u32  | f64       | u32   | u32   |
 *
 *   reply     0        4   8     16      24        32          40     44     48        52         56
 *             | length | 0 | id  | batch | queueMs | forwardMs | rows | part | outline | evidence | outline, outputs …,
 *             | u32    |   | f64 | f64   | f64     | f64       | u32  | u32  | u32     | u32      | evidence
 *
 * `form` is a place on the connection. Unless `shelf` is 0, the frame ends before its inputs, which lie at `start` on the
 * client's shelf. For its lane, the server fills in `arrivedMs`, puts the shelf's descriptor in `shelf`, and writes where
 * the answer goes over the 0 and `form`.
 *
 * A reply's `rows` are its batch's, and `part` counts from 1 where a batch was run again request by request. The outline
 * and the evidence are JSON, of the lengths given. The outline hardly ever changes, so a client compares its bytes and
 * seldom parses them.
 */
import type { Batch } from '../core/inference.js';
import { byteLengthOf, sizeOf, TENSOR_ARRAYS, type Tensor, type TensorSpec } from '../core/tensors.js';
import { aligned, isTensorSpec, MAX_MESSAGE_BYTES, WireError } from '../wire/message.js';
import { giveBack, takeFrame } from '../wire/spares.js';

export type Frame = Uint8Array<ArrayBuffer>;

export const ID = 8;
export const REQUEST = { fd: 4, form: 16, ticket: 16, rows: 20, arrivedMs: 24, shelf: 32, start: 36, end: 40 } as const;
const REPLY = {
  batch: 16,
  queueMs: 24,
  forwardMs: 32,
  rows: 40,
  part: 44,
  outline: 48,
  evidence: 52,
  end: 56,
} as const;

export const fieldsOf = (frame: Frame): DataView => new DataView(frame.buffer, 0, frame.length);
export const encodeJson = (value: unknown): Frame => new TextEncoder().encode(JSON.stringify(value));
export const decodeJson = (bytes: Uint8Array): unknown => JSON.parse(new TextDecoder().decode(bytes));

/** Where the tensors of any number of rows lie in a frame. */
export class Layout {
  readonly #parts: (TensorSpec & { rowSize: number; rowBytes: number })[];

  /** The shapes leave the row axis out. */
  constructor(
    specs: readonly TensorSpec[],
    private readonly start: number = REQUEST.end,
  ) {
    this.#parts = specs.map((spec) => ({ ...spec, rowSize: sizeOf(spec.shape), rowBytes: byteLengthOf(spec) }));
  }

  endOf(rows: number): number {
    let end = this.start;
    for (const { rowBytes } of this.#parts) end += aligned(rows * rowBytes);
    return end;
  }

  view({ buffer }: Frame, rows: number): Tensor[] {
    const tensors: Tensor[] = [];
    let offset = this.start;
    for (const { name, dtype, shape, rowSize, rowBytes } of this.#parts) {
      const data = new TENSOR_ARRAYS[dtype](buffer, offset, rows * rowSize);
      tensors.push({ name, dtype, shape: [rows, ...shape], data });
      offset += aligned(rows * rowBytes);
    }
    return tensors;
  }

  /** Writes how a frame starts. Its gaps must not carry bytes of an earlier one, which may have been another client's. */
  begin(frame: Frame, id: number, rows: number): DataView {
    const fields = fieldsOf(frame);
    fields.setUint32(0, frame.length, true);
    fields.setUint32(4, 0, true);
    fields.setFloat64(ID, id, true);
    let at = this.start;
    for (const { rowBytes } of this.#parts) for (at += rows * rowBytes; at % 8 !== 0; at++) frame[at] = 0;
    return fields;
  }
}

/** What replies to the same form have in common. */
interface OutlineData {
  /** Starts the id of each batch. */
  server: string;
  device: string;
  /** Without the row axis. */
  outputs: TensorSpec[];
}

export interface Pass extends Pick<Batch, 'rows' | 'forwardMs'> {
  batch: number;
  part: number;
  evidence: Frame | undefined;
}

/** Writes and reads the replies that have one outline. */
export class Outline {
  readonly layout: Layout;

  constructor(
    readonly data: OutlineData,
    private readonly bytes = encodeJson(data),
  ) {
    this.layout = new Layout(data.outputs, REPLY.end + aligned(bytes.length));
  }

  /** The outline of a reply, which is `last` if it has not changed. */
  static of(reply: Frame, last: Outline | undefined): Outline {
    const length = fieldsOf(reply).getUint32(REPLY.outline, true);
    if (last?.bytes.length === length) {
      let same = 0;
      while (same < length && last.bytes[same] === reply[REPLY.end + same]) same++;
      if (same === length) return last;
    }
    const bytes = reply.slice(REPLY.end, REPLY.end + length);
    const data = decodeJson(bytes) as OutlineData;
    if (!data.outputs.every(isTensorSpec))
      throw new WireError('A reply needs a name, dtype and shape for each output.');
    return new Outline(data, bytes);
  }

  /** A reply with its outputs still to fill. It takes its request's place if it can, so that one buffer goes round. */
  write({ buffer }: Frame, id: number, rows: number, queueMs: number, pass: Pass): Frame {
    const end = this.layout.endOf(rows);
    const length = end + (pass.evidence?.length ?? 0);
    if (length > MAX_MESSAGE_BYTES) {
      throw new WireError(`A reply of ${length} bytes is past the limit of ${MAX_MESSAGE_BYTES}.`);
    }
    const reply = length <= buffer.byteLength ? new Uint8Array(buffer, 0, length) : takeFrame(length);
    if (length > buffer.byteLength) giveBack(buffer);
    const fields = this.layout.begin(reply, id, rows);
    fields.setFloat64(REPLY.batch, pass.batch, true);
    fields.setFloat64(REPLY.queueMs, queueMs, true);
    fields.setFloat64(REPLY.forwardMs, pass.forwardMs, true);
    fields.setUint32(REPLY.rows, pass.rows, true);
    fields.setUint32(REPLY.part, pass.part, true);
    fields.setUint32(REPLY.outline, this.bytes.length, true);
    fields.setUint32(REPLY.evidence, length - end, true);
    reply.set(this.bytes, REPLY.end);
    for (let at = REPLY.end + this.bytes.length; at % 8 !== 0; at++) reply[at] = 0;
    if (pass.evidence) reply.set(pass.evidence, end);
    return reply;
  }

  /** `rows` are the request's. */
  read(reply: Frame, rows: number): { outputs: Tensor[]; batch: Batch } {
    const fields = fieldsOf(reply);
    const end = this.layout.endOf(rows);
    const expected = end + fields.getUint32(REPLY.evidence, true);
    if (reply.length !== expected) throw new WireError(`A reply has ${reply.length} bytes, but describes ${expected}.`);
    const part = fields.getUint32(REPLY.part, true);
    const batch: Batch = {
      id: `${this.data.server}-${fields.getFloat64(REPLY.batch, true)}${part > 0 ? `.${part - 1}` : ''}`,
      rows: fields.getUint32(REPLY.rows, true),
      device: this.data.device,
      queueMs: fields.getFloat64(REPLY.queueMs, true),
      forwardMs: fields.getFloat64(REPLY.forwardMs, true),
      evidence: end < expected ? (decodeJson(reply.subarray(end)) as Batch['evidence']) : undefined,
    };
    return { outputs: this.layout.view(reply, rows), batch };
  }
}

/** Whether tensors have these specs, but for any `leadingAxes` before the shapes given. */
export function haveSpecs(tensors: readonly TensorSpec[], specs: readonly TensorSpec[], leadingAxes = 0): boolean {
  if (tensors.length !== specs.length) return false;
  for (let index = 0; index < specs.length; index++) {
    const { name, dtype, shape } = specs[index]!;
    const tensor = tensors[index]!;
    if (tensor.name !== name || tensor.dtype !== dtype || tensor.shape.length !== leadingAxes + shape.length)
      return false;
    for (let axis = 0; axis < shape.length; axis++) if (tensor.shape[leadingAxes + axis] !== shape[axis]) return false;
  }
  return true;
}
