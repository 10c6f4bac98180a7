/** Rows of agent steps as an Arrow IPC file. Arrays that need no conversion are passed on as they are, uncopied. */
import * as arrow from '@uwdata/flechette';
import { sizeOf, type DType, type NumberArray } from '../core/tensors.js';

/** The key, in a file's schema, of the JSON that describes the run. */
const METADATA_KEY = 'stepwell';

/** One array of a table. Leaves whose paths begin alike are the fields of a struct. */
export interface Leaf {
  path: readonly string[];
  dtype: DType;
  shape: readonly number[];
  /** In the dtype that `storageOf` gives, and only of the rows that are present. It may be longer than needed. */
  data: NumberArray;
  /** The rows that have a value, in order, unless all have. */
  present?: readonly number[];
  /** The texts that the values are indices of. */
  labels?: readonly string[];
}

interface Built {
  type: arrow.DataType;
  batch: arrow.Batch<unknown>;
  metadata?: Map<string, string>;
}

const NONE = new Uint8Array(0);

/** Arrays that each file takes in turn. Megabytes of new ones for every file would bring on full garbage collections. */
const scratch = { arrays: [] as Int32Array[], next: 0 };

function scratchWords(length: number): Int32Array {
  const at = scratch.next++;
  if ((scratch.arrays[at]?.length ?? -1) < length) scratch.arrays[at] = new Int32Array(length);
  return scratch.arrays[at]!.subarray(0, length);
}

/** The file is these pieces, one after another. They view the leaves' arrays, and hold only until the next call. */
export function encodeTrajectories(leaves: readonly Leaf[], rows: number, about: object): Uint8Array[] {
  scratch.next = 0;
  const { fields, batches } = buildFields(leaves, 0, rows);
  // JSON has no infinity, and would turn an open bound into null.
  const json = JSON.stringify(about, (_key, value: unknown) =>
    value === Infinity || value === -Infinity ? `${value}` : value,
  );
  const schema = { version: arrow.Version.V5, endianness: 0, fields, metadata: new Map([[METADATA_KEY, json]]) };
  const columns = batches.map((batch) => new arrow.Column([batch]));
  const pieces: Uint8Array[] = [];
  const write = (piece: Uint8Array): void => void pieces.push(piece);
  const sink = { write, pad: (count: number) => write(new Uint8Array(count)), finish: () => null };
  arrow.tableToIPC(new arrow.Table(schema as arrow.Schema, columns), { format: 'file', sink });
  return pieces;
}

function buildFields(leaves: readonly Leaf[], depth: number, rows: number) {
  const names = [...new Set(leaves.map(({ path }) => path[depth]!))];
  const built = names.map((name) => {
    const under = leaves.filter(({ path }) => path[depth] === name);
    return under[0]!.path.length === depth + 1 ? buildLeaf(under[0]!, rows) : buildStruct(under, depth + 1, rows);
  });
  return {
    fields: built.map(({ type, metadata }, at) => arrow.field(names[at]!, type, true, metadata)),
    batches: built.map(({ batch }) => batch),
  };
}

function buildStruct(leaves: readonly Leaf[], depth: number, rows: number): Built {
  const { fields, batches } = buildFields(leaves, depth, rows);
  const lists = [...new Set(leaves.map(({ present }) => present))];
  const present = lists.includes(undefined) ? undefined : (lists as number[][]).flat();
  return assemble(arrow.struct(fields), rows, { children: batches }, present);
}

function buildLeaf({ dtype, shape, data, present, labels }: Leaf, rows: number): Built {
  const size = sizeOf(shape);
  const items = (values: NumberArray, count: number, at?: readonly number[]): Built =>
    assemble(arrow[dtype](), count, { values: convert(values.subarray(0, count), dtype) }, at);

  if (shape.length === 0) {
    const values = present ? new (data.constructor as new (length: number) => NumberArray)(rows) : data;
    present?.forEach((row, index) => (values[row] = data[index]!));
    const plain = items(values, rows, present);
    if (!labels) return plain;
    // An empty dictionary would be left out of the file, which readers refuse.
    const dictionary = arrow.columnFromArray(labels.length > 0 ? [...labels] : [''], arrow.utf8());
    const type = arrow.dictionary(dictionary.type, plain.type as arrow.IntType);
    return { type, batch: Object.assign(plain.batch, { type, dictionary }) };
  }
  const { type, batch } = items(data, (present?.length ?? rows) * size);
  const item = arrow.field('item', type);
  if (!present) {
    const metadata = new Map([
      ['ARROW:extension:name', 'arrow.fixed_shape_tensor'],
      ['ARROW:extension:metadata', JSON.stringify({ shape })],
    ]);
    return { ...assemble(arrow.fixedSizeList(item, size), rows, { children: [batch] }), metadata };
  }
  // A null tensor takes as much room as any other, and a null list none.
  const offsets = scratchWords(rows + 1).fill(0, 0, (present[0] ?? rows) + 1);
  present.forEach((row, index) => offsets.fill((index + 1) * size, row + 1, (present[index + 1] ?? rows) + 1));
  const metadata = new Map([['shape', JSON.stringify(shape)]]);
  return { ...assemble(arrow.list(item), rows, { offsets, children: [batch] }, present), metadata };
}

function assemble(type: arrow.DataType, length: number, buffers: object, present?: readonly number[]): Built {
  const validity = present ? new Uint8Array(Math.ceil(length / 8)) : NONE;
  for (const row of present ?? []) validity[row >> 3]! |= 1 << (row & 7);
  const nullCount = length - (present?.length ?? length);
  return { type, batch: new arrow.Batch({ type, length, nullCount, validity, ...buffers }) };
}

function convert(values: NumberArray, dtype: DType): unknown {
  if (dtype === 'bool') return packBits(values as Uint8Array);
  if (dtype === 'float16') return arrow.columnFromArray(Array.from(values), arrow.float16()).data[0]?.values ?? NONE;
  if (dtype !== 'int64' && dtype !== 'uint64') return values;
  return values instanceof Int32Array ? widen(values) : split(values as Float64Array, dtype === 'int64');
}

function packBits(flags: Uint8Array): Uint8Array {
  const bits = new Uint8Array(Math.ceil(flags.length / 8));
  const view = new DataView(flags.buffer, flags.byteOffset, flags.length);
  for (let first = 0; first < flags.length; first += 8) {
    // Endings are nearly all false, and masks often all true.
    const word = first + 8 <= flags.length ? view.getInt32(first) : -1;
    if ((word === 0 || word === 0x01010101) && view.getInt32(first + 4) === word) bits[first >> 3] = word && 0xff;
    else for (let at = first; at < first + 8; at++) if (flags[at]) bits[at >> 3]! |= 1 << (at & 7);
  }
  return bits;
}

/** This and `split` write 64-bit integers as two words each, since a BigInt would be allocated for every value. */
function widen(values: Int32Array): Int32Array {
  const words = scratchWords(2 * values.length);
  for (let at = 0; at < values.length; at++) {
    words[2 * at] = values[at]!;
    words[2 * at + 1] = values[at]! >> 31;
  }
  return words;
}

function split(values: Float64Array, signed: boolean): Int32Array {
  const words = scratchWords(2 * values.length);
  // The largest integer of the type has been rounded up to a power of two, which would wrap round.
  const highest = signed ? 2 ** 31 - 1 : 2 ** 32 - 1;
  for (let at = 0; at < values.length; at++) {
    const high = Math.floor(values[at]! / 2 ** 32);
    words[2 * at] = high > highest ? -1 : values[at]! - high * 2 ** 32;
    words[2 * at + 1] = Math.min(high, highest);
  }
  return words;
}
