/**
 * Bare messages, which have no header. One has the tensors of the last full message of its kind, in any number of rows.
 *
 *   0        4        8          12       16            8n
 *   | length | 0      | 0: reset | rows   | tensor 0    | tensor 1 …
 *   | uint32 | uint32 | 1: step  | uint32 |             |
 */
import type { Tensor, TensorSpec } from '../../core/tensors.js';
import { messageLength, viewTensors, WireError } from '../../wire/message.js';

export type Call = 'reset' | 'step';

const KINDS = { reset: 0, step: 1 };
/** The kind and the rows, which stand where a header would. */
const FIELD_BYTES = 8;

export const isBare = (bytes: Buffer): boolean => bytes.readUInt32LE(4) === 0;

/** `specs` with another number of rows. A tensor with no axis has no rows. */
export function withRows(specs: readonly TensorSpec[], rows: number): TensorSpec[] {
  return specs.map(({ name, dtype, shape }) => ({ name, dtype, shape: shape.map((n, axis) => (axis ? n : rows)) }));
}

export function bareLength(specs: readonly TensorSpec[]): number {
  return messageLength(FIELD_BYTES, specs);
}

/** The tensors of the bare message that `buffer` starts with. */
export function viewBare(buffer: ArrayBuffer, specs: readonly TensorSpec[]): Tensor[] {
  return viewTensors(buffer, FIELD_BYTES, specs);
}

export function beginBare(bytes: Buffer, call: Call, rows: number): void {
  bytes.writeUInt32LE(bytes.length, 0);
  bytes.writeUInt32LE(KINDS[call], 8);
  bytes.writeUInt32LE(rows, 12);
}

/** @throws WireError unless `bytes` starts with a bare answer to that request, of that length. */
export function checkBare(bytes: Buffer, call: Call, rows: number, length: number): void {
  if (bytes.readUInt32LE(0) !== length) {
    throw new WireError(`its bare result has ${bytes.readUInt32LE(0)} bytes, where ${rows} rows take ${length}`);
  }
  if (bytes.readUInt32LE(8) !== KINDS[call] || bytes.readUInt32LE(12) !== rows) {
    throw new WireError('its bare result does not repeat the kind and the rows of the request');
  }
}
