/** A run's episodes as a flat table, in which each metric, and each agent's return and length, is a column. */
import { bool, float64, int32, tableFromArrays, tableToIPC, utf8, type DataType } from '@uwdata/flechette';
import { stringify } from 'csv-stringify/sync';
import { InputError } from '../core/errors.js';
import type { PolicyRef } from '../core/job.js';
import { isSuccessMetric } from '../core/metrics.js';
import type { ArrowFile } from './parquet.js';
import { episodesOf, readBlocks, type Episode } from './read.js';

/** As many as a spreadsheet takes. */
const MAX_COLUMNS = 16_384;
const CELLS_AT_ONCE = 2 ** 14;
/** Each slice of a wide table pays for all its columns. */
const LEAST_ROWS_AT_ONCE = 16;

interface TableColumn {
  name: string;
  type: DataType;
  of(episode: Episode): unknown;
}

const TYPES = {
  ...{ policy: utf8(), episode: int32(), seed: int32(), status: utf8(), return: float64(), length: int32() },
  ...{ terminated: bool(), truncated: bool(), error: utf8(), phase: utf8(), step: int32() },
};

const AGENT_KEYS = ['return', 'length', 'opponent'] as const;

export class EpisodeTable {
  #columns: TableColumn[] = [];
  /** The shards that the columns were found in. A run that is going on has more by the time it is read again. */
  readonly #shards = new Set<string>();
  #ascii = true;

  private constructor(
    private readonly dir: string,
    private readonly policies: readonly PolicyRef[],
  ) {}

  static async open(dir: string, policies: readonly PolicyRef[]): Promise<EpisodeTable> {
    const table = new EpisodeTable(dir, policies);
    await table.#survey();
    return table;
  }

  /** A cell that would start a formula gets an apostrophe. Excel needs a byte order mark to read more than ASCII. */
  async *csv(): AsyncGenerator<string> {
    const options = { escape_formulas: true, cast: { boolean: String } };
    yield stringify([this.#columns.map(({ name }) => name)], { ...options, bom: !this.#ascii });
    for await (const episodes of this.#slices()) {
      yield stringify(
        episodes.map((episode) => this.#columns.map((column) => column.of(episode))),
        options,
      );
    }
  }

  async *arrow(): AsyncGenerator<ArrowFile> {
    const types = Object.fromEntries(this.#columns.map(({ name, type }) => [name, type]));
    for await (const episodes of this.#slices()) {
      const arrays = this.#columns.map((column) => [column.name, episodes.map((e) => column.of(e) ?? null)] as const);
      const table = tableFromArrays(Object.fromEntries(arrays), { types });
      yield { name: this.dir, bytes: tableToIPC(table, { format: 'file' })! };
    }
  }

  async #survey(): Promise<void> {
    const metrics = new Set<string>();
    const agents = new Set<string>();
    const opposed = new Set<string>();
    const note = (text: string): void => void (this.#ascii &&= Buffer.byteLength(text) === text.length);
    for await (const [policy, block] of readBlocks(this.dir, this.policies)) {
      this.#shards.add(`${policy.hash} ${block.first}`);
      for (const details of block.details.values()) {
        for (const name in details.metrics) metrics.add(name);
        for (const [name, { opponent }] of Object.entries(details.agents ?? {})) {
          agents.add(name);
          if (opponent === undefined) continue;
          opposed.add(name);
          note(opponent);
        }
        if (details.failure) note(JSON.stringify(details.failure));
      }
      if (Object.keys(TYPES).length + metrics.size + 2 * agents.size + opposed.size <= MAX_COLUMNS) continue;
      throw new InputError(
        `The episodes have ${metrics.size} or more different metrics and ${agents.size} agents, and a table may have ` +
          `${MAX_COLUMNS} columns. "stepwell episodes" prints them all as JSON.`,
      );
    }
    [...metrics, ...agents, ...this.policies.map(({ name }) => name)].forEach(note);
    this.#columns = [
      ...Object.entries(TYPES).map(([name, type]) => ({ name, type, of: (e: Episode) => e[name as keyof Episode] })),
      ...[...metrics].sort().map((name) => ({
        name: `metrics.${name}`,
        type: float64(),
        of: ({ metrics, status }: Episode) => {
          if (metrics && Object.hasOwn(metrics, name)) return metrics[name];
          return status === 'ok' && isSuccessMetric(name) ? 0 : null;
        },
      })),
      ...[...agents].flatMap((name) =>
        AGENT_KEYS.slice(0, opposed.has(name) ? 3 : 2).map((key) => ({
          name: `agents.${name}.${key}`,
          type: key === 'opponent' ? utf8() : TYPES[key],
          of: ({ agents }: Episode) => agents?.[name]?.[key],
        })),
      ),
    ];
  }

  async *#slices(): AsyncGenerator<Episode[]> {
    const rows = Math.max(LEAST_ROWS_AT_ONCE, Math.ceil(CELLS_AT_ONCE / this.#columns.length));
    for await (const [policy, block] of readBlocks(this.dir, this.policies)) {
      if (this.#shards.has(`${policy.hash} ${block.first}`)) yield* episodesOf(policy, block, rows);
    }
  }
}
