import { Compression, Table, transformParquetStream, WriterPropertiesBuilder, type RecordBatch } from 'parquet-wasm';
import { InputError, messageOf } from '../core/errors.js';

/** A row group is held in memory until it is full. */
const ROW_GROUP = { rows: 2 ** 20, bytes: 32 * 2 ** 20 };
/** The writer needs about ten times the memory of a batch of pixels. */
const BATCH_BYTES = 2 * 2 ** 20;
const FILE_MAGIC_BYTES = 8;

export interface ArrowFile {
  name: string;
  bytes: Uint8Array;
}

/** Turns Arrow IPC files with one schema into one Parquet file, which keeps that schema for readers that know Arrow. */
export async function* toParquet(files: AsyncIterable<ArrowFile>): AsyncGenerator<Uint8Array> {
  const properties = new WriterPropertiesBuilder()
    .setCompression(Compression.SNAPPY)
    .setMaxRowGroupSize(ROW_GROUP.rows)
    .setMaxRowGroupBytes(ROW_GROUP.bytes)
    // Looking every number up in a dictionary doubles the time, and saves little that compression does not.
    .setDictionaryEnabled(false)
    .setColumnDictionaryEnabled('policy', true)
    .setColumnDictionaryEnabled('policy_hash', true)
    .setColumnDictionaryEnabled('agent', true)
    .setColumnDictionaryEnabled('opponent', true)
    .build();
  // An error would lose its class on its way through WebAssembly.
  let failure: Error | undefined;
  async function* batches(): AsyncGenerator<RecordBatch> {
    try {
      for await (const file of files) yield* batchesOf(file);
    } catch (error) {
      throw (failure = error as Error);
    }
  }
  try {
    yield* (await transformParquetStream(ReadableStream.from(batches()), properties)) as ReadableStream<Uint8Array>;
  } catch (error) {
    throw failure ?? error;
  }
  if (failure) throw failure;
}

function* batchesOf({ name, bytes }: ArrowFile): Generator<RecordBatch> {
  let table: Table;
  try {
    table = Table.fromIPCStream(bytes.subarray(FILE_MAGIC_BYTES));
    if (table.numBatches !== 1) throw new Error('it is cut short');
  } catch (error) {
    throw new InputError(`${name} is damaged (${messageOf(error)}). Delete it, and run the job again to redo it.`);
  }
  const whole = table.recordBatch(0)!;
  const rows = Math.max(1, Math.ceil((whole.numRows * BATCH_BYTES) / bytes.length));
  for (let first = 0; first === 0 || first < whole.numRows; first += rows) {
    yield whole.slice(first, Math.min(rows, whole.numRows - first));
  }
  whole.free();
  table.free();
}
