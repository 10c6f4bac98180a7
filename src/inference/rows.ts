import { sizeOf, TENSOR_ARRAYS, tensorOf, type Tensor, type TensorSpec } from '../core/tensors.js';

/** Tensors with the same number of rows, on axis 0. */
export interface Rows {
  count: number;
  tensors: readonly Tensor[];
}

function withRows({ name, dtype, shape }: TensorSpec, count: number): TensorSpec {
  return { name, dtype, shape: shape.with(0, count) };
}

export function emptyRows(like: Rows, count: number): Rows {
  return { count, tensors: like.tensors.map((tensor) => tensorOf(withRows(tensor, count))) };
}

/** A view of some of the rows. */
export function sliceRows(rows: Rows, first: number, count: number): Rows {
  if (count === rows.count) return rows;
  const tensors = rows.tensors.map(({ name, dtype, shape, data }) => {
    const width = data.length / rows.count;
    return { name, dtype, shape: shape.with(0, count), data: data.subarray(first * width, (first + count) * width) };
  });
  return { count, tensors };
}

export function copyRows(source: Rows, target: Rows, targetFirst: number): void {
  source.tensors.forEach(({ data }, index) => {
    // Arrays of one type, or bytes into float32, which `set` converts. The compiler cannot see that they match.
    (target.tensors[index]!.data as Uint8Array).set(data as Uint8Array, targetFirst * (data.length / source.count));
  });
}

export function rowBytesOf({ tensors }: Rows): number {
  return tensors.reduce(
    (sum, { dtype, shape }) => sum + sizeOf(shape.slice(1)) * TENSOR_ARRAYS[dtype].BYTES_PER_ELEMENT,
    0,
  );
}

/** Reads through several pieces as if they were one. */
export class RowReader {
  #piece = 0;
  #row = 0;

  constructor(private readonly pieces: readonly Rows[]) {}

  /** The next rows without a copy, or nothing when they span two pieces. */
  view(count: number): Rows | undefined {
    return this.#row + count <= this.pieces[this.#piece]!.count ? this.#next(count) : undefined;
  }

  /** Copies the next rows to the start of `target`. */
  copyTo(target: Rows, count: number): Rows {
    for (let done = 0; done < count;) {
      const rows = this.#next(count - done);
      copyRows(rows, target, done);
      done += rows.count;
    }
    return target;
  }

  #next(most: number): Rows {
    const piece = this.pieces[this.#piece]!;
    const rows = sliceRows(piece, this.#row, Math.min(most, piece.count - this.#row));
    this.#row = (this.#row + rows.count) % piece.count;
    if (this.#row === 0) this.#piece++;
    return rows;
  }
}

export function countRows(pieces: readonly Rows[]): number {
  return pieces.reduce((sum, { count }) => sum + count, 0);
}

export function joinRows(pieces: readonly Rows[]): Rows {
  const count = countRows(pieces);
  return new RowReader(pieces).copyTo(emptyRows(pieces[0]!, count), count);
}

/** `count` rows, made by going round `rows`. */
export function repeatRows(rows: Rows, count: number): Rows {
  const rounds = Math.ceil(count / rows.count);
  return sliceRows(rounds > 1 ? joinRows(Array<Rows>(rounds).fill(rows)) : rows, 0, count);
}
