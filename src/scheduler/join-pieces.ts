import { layoutOf, type FromLease } from '../api/stream-protocol.js';
import type { NumberArray, Tensor } from '../core/tensors.js';
import { createMessage, type Header, type Message } from '../wire/message.js';

export type Piece = Message<FromLease & { type: 'piece' }>;

/** One fragment from the pieces that cover its `envs` environments, side by side. */
export function joinPieces<H extends Header>(header: H, unordered: readonly Piece[], envs: number): Message<H> {
  const pieces = unordered.toSorted((a, b) => a.header.firstEnv - b.header.firstEnv);
  const specs = pieces[0]!.tensors.map(({ name, dtype, shape }, at) => {
    const axis = layoutOf(name) === 'steps' ? 1 : 0;
    return {
      name,
      dtype,
      shape: shape.with(
        axis,
        pieces.reduce((sum, { tensors }) => sum + tensors[at]!.shape[axis]!, 0),
      ),
    };
  });
  const fragment = createMessage(header, specs);
  for (const [at, whole] of fragment.tensors.entries()) {
    let offset = 0;
    for (const { header: piece, tensors } of pieces) offset += place(tensors[at]!, whole, offset, piece, envs);
  }
  return fragment;
}

/** Returns how far the next piece lies along. */
function place(part: Tensor, whole: Tensor, offset: number, piece: Piece['header'], envs: number): number {
  const from = part.data as NumberArray;
  const to = whole.data as NumberArray;
  const steps = layoutOf(part.name) === 'steps' ? part.shape[0]! : 1;
  const run = from.length / steps;
  for (let step = 0; step < steps; step++)
    to.set(from.subarray(step * run, (step + 1) * run), (step * to.length) / steps + offset);
  if (/^\d+\/final_index$/.test(part.name)) {
    for (const [at, row] of from.entries())
      to[offset + at] = Math.floor(row / piece.envs) * envs + piece.firstEnv + (row % piece.envs);
  }
  return run;
}
