/** A shard's episodes as an Arrow IPC file, which pandas, Polars and DuckDB open as it is. */
import type * as Flechette from '@uwdata/flechette';
import type { EpisodeBlock, EpisodeDetails } from '../core/episodes.js';
import { require } from '../core/require.js';

const { bool, columnFromArray, tableFromColumns, tableFromIPC, tableToIPC, utf8 } =
  require('@uwdata/flechette') as typeof Flechette;

export function encodeEpisodes(block: EpisodeBlock): Uint8Array {
  const details = Array<string | null>(block.seeds.length).fill(null);
  for (const [index, value] of block.details) details[index] = JSON.stringify(value);
  const table = tableFromColumns({
    episode: columnFromArray(block.seeds.map((_, index) => block.first + index)),
    seed: columnFromArray(block.seeds),
    return: columnFromArray(block.returns),
    length: columnFromArray(block.lengths),
    terminated: columnFromArray(block.terminated, bool()),
    truncated: columnFromArray(block.truncated, bool()),
    details: columnFromArray(details, utf8()),
  });
  return tableToIPC(table, { format: 'file' })!;
}

export function decodeEpisodes(bytes: Uint8Array): EpisodeBlock {
  // Columns are views of the bytes, so these must start on a multiple of 8.
  const table = tableFromIPC(bytes.byteOffset % 8 === 0 ? bytes : new Uint8Array(bytes));
  const column = <T>(name: string): T => table.getChild(name).toArray() as T;
  const details = new Map<number, EpisodeDetails>();
  column<(string | null)[]>('details').forEach((json, index) => {
    if (json !== null) details.set(index, JSON.parse(json) as EpisodeDetails);
  });
  return {
    first: column<Int32Array>('episode')[0]!,
    seeds: column('seed'),
    returns: column('return'),
    lengths: column('length'),
    terminated: new Uint8Array(column<number[]>('terminated')),
    truncated: new Uint8Array(column<number[]>('truncated')),
    details,
  };
}
