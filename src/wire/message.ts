/**
 * One binary message: a JSON header, then raw tensors. JSON, because a simulator in any language can write it with
 * what it already has, and a header is a few dozen bytes beside the tensors.
 *
 *   0        4         8             8n             8m
 *   | length | header  | header,     | tensor 0,    | tensor 1 …
 *   | uint32 | length  | UTF-8 JSON  | row-major    |
 *
 * All is little-endian. `length` covers the whole message. Each tensor starts, and the message ends, on a multiple of
 * 8 bytes. The header is an object with a `type`; its `tensors` lists each tensor's `name`, `dtype` and `shape`.
 *
 * A header length of 0 marks a frame: what follows has a fixed layout, which a protocol that has frames defines.
 */
import { StepwellError } from '../core/errors.js';
import { byteLengthOf, TENSOR_ARRAYS, tensorOf, type Tensor, type TensorSpec } from '../core/tensors.js';

export const PREFIX_BYTES = 8;
export const MAX_MESSAGE_BYTES = 2 ** 30;

/** The other end sent something that is not this protocol. The connection cannot be used further. */
export class WireError extends StepwellError {}

export interface Header {
  type: string;
}

export interface Message<H extends Header = Header> {
  header: H;
  /** Views of `bytes`: writing to them writes the message. */
  tensors: Tensor[];
  /** The whole message, at the start of an ArrayBuffer that holds no other, so that it can be transferred to another thread. */
  bytes: Uint8Array<ArrayBuffer>;
}

export const aligned = (bytes: number): number => Math.ceil(bytes / 8) * 8;

/** The length of a message whose tensors follow `headerLength` bytes of header, or of fixed fields. */
export function messageLength(headerLength: number, specs: readonly TensorSpec[]): number {
  return specs.reduce((length, spec) => length + aligned(byteLengthOf(spec)), aligned(PREFIX_BYTES + headerLength));
}

/** The tensors of such a message, which `buffer` starts with. */
export function viewTensors(buffer: ArrayBuffer, headerLength: number, specs: readonly TensorSpec[]): Tensor[] {
  let offset = aligned(PREFIX_BYTES + headerLength);
  return specs.map((spec) => {
    const tensor = tensorOf(spec, buffer, offset);
    offset += aligned(tensor.data.byteLength);
    return tensor;
  });
}

/** Lays out a message for the caller to fill in place. Its tensors are zeros, or whatever `memory` gives for a length. */
export function createMessage<H extends Header>(
  header: H,
  specs: readonly TensorSpec[] = [],
  memory = (length: number): ArrayBuffer => new ArrayBuffer(length),
): Message<H> {
  const json = JSON.stringify({ ...header, tensors: specs.map(({ name, dtype, shape }) => ({ name, dtype, shape })) });
  const headerLength = Buffer.byteLength(json);
  const length = messageLength(headerLength, specs);
  if (length > MAX_MESSAGE_BYTES) {
    throw new WireError(`A message of ${length} bytes is past the limit of ${MAX_MESSAGE_BYTES}.`);
  }
  const bytes = Buffer.from(memory(length), 0, length);
  bytes.writeUInt32LE(length, 0);
  bytes.writeUInt32LE(headerLength, 4);
  bytes.write(json, PREFIX_BYTES);
  const tensors = viewTensors(bytes.buffer, headerLength, specs);
  // The gaps must not carry bytes of an earlier message, which may have been another client's.
  for (let at = PREFIX_BYTES + headerLength; at % 8 !== 0; at++) bytes[at] = 0;
  for (const { data } of tensors) for (let at = data.byteOffset + data.byteLength; at % 8 !== 0; at++) bytes[at] = 0;
  return { header, tensors, bytes };
}

/** A message that holds copies of the tensors. */
export function packMessage<H extends Header>(header: H, tensors: readonly Tensor[]): Message<H> {
  const message = createMessage(header, tensors);
  for (const [at, { data }] of tensors.entries()) {
    message.bytes.set(
      new Uint8Array(data.buffer, data.byteOffset, data.byteLength),
      message.tensors[at]!.data.byteOffset,
    );
  }
  return message;
}

/** Reads the message that a buffer starts with, without copying it. The header's own fields are the caller's to check. */
export function parseMessage<H extends Header>(buffer: ArrayBuffer): Message<H> {
  const bytes = Buffer.from(buffer, 0, new DataView(buffer).getUint32(0, true));
  const headerLength = bytes.readUInt32LE(4);
  let header: { type?: unknown; tensors?: unknown } | null;
  try {
    header = JSON.parse(bytes.toString('utf8', PREFIX_BYTES, PREFIX_BYTES + headerLength)) as typeof header;
  } catch {
    throw new WireError("A message's header is not JSON.");
  }
  const specs = header?.tensors ?? [];
  // Checked by hand: this runs for every request, and a schema library would also load in every thread.
  if (typeof header?.type !== 'string' || !Array.isArray(specs) || !specs.every(isTensorSpec)) {
    throw new WireError("A message's header needs a type, and a name, dtype and shape for each tensor.");
  }
  const expected = messageLength(headerLength, specs);
  if (expected !== bytes.length) {
    throw new WireError(`A "${header.type}" message has ${bytes.length} bytes, but its header describes ${expected}.`);
  }
  return { header: header as H, tensors: viewTensors(buffer, headerLength, specs), bytes };
}

export function isTensorSpec(spec: Partial<TensorSpec> | null): spec is TensorSpec {
  return (
    typeof spec?.name === 'string' &&
    typeof spec.dtype === 'string' &&
    Object.hasOwn(TENSOR_ARRAYS, spec.dtype) &&
    Array.isArray(spec.shape) &&
    spec.shape.every((length) => Number.isSafeInteger(length) && length >= 0)
  );
}
