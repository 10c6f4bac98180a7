/** What one job's replays have shown so far, and which of its shards they vouch for. */
import type { ProbeReport } from '../api/schemas.js';
import type { CheckRecord, Doubt, History, TranscriptData } from '../core/checks.js';
import { fitting } from '../core/references.js';
import type { RunFolder } from '../runs/folder.js';
import { stemOf, type ShardName } from '../runs/layout.js';
import { epochMs } from '../telemetry/span-tree.js';

export class JobChecks {
  #record: CheckRecord | undefined;
  #doubt: History['doubt'];
  #restarts = 0;
  /** The shards that were committed after the last replay that passed began. */
  #unvouched: { stem: string; committedMs: number }[] = [];

  constructor(private readonly folder: RunFolder) {
    this.#record = folder.checks;
  }

  get history(): History | undefined {
    if (!this.#record) return this.folder.hasEpisodes ? { references: [] } : undefined;
    return { verdict: this.#record.verdict, references: this.#record.references, doubt: this.#doubt };
  }

  /** False while nothing has borne the verdict out. */
  get confirmed(): boolean {
    return this.#record !== undefined && (this.#record.passed || !this.#record.verdict.checked);
  }

  get inDoubt(): boolean {
    return this.#doubt !== undefined;
  }

  /** After a doubt, every episode goes, since all were played in the way that has proved wrong. */
  async accept({ verdict, reference }: ProbeReport): Promise<void> {
    if (this.#record && !this.#doubt) return;
    if (this.#doubt) await this.folder.withdraw(() => true);
    this.#doubt = undefined;
    this.#record = { verdict, references: reference ? [reference] : [], passed: false };
    const isKnownToRepeat = verdict.reproducible && !verdict.checked && !verdict.isolation.kept;
    if (!isKnownToRepeat) await this.folder.saveChecks(this.#record);
  }

  noteCommit(shard: ShardName): void {
    if (this.#record?.verdict.checked) this.#unvouched.push({ stem: stemOf(shard), committedMs: epochMs() });
  }

  /** The replay began no earlier than `sinceMs`. */
  async notePassed(references: TranscriptData[], sinceMs: number): Promise<void> {
    const record = this.#record!;
    this.#unvouched = this.#unvouched.filter(({ committedMs }) => committedMs >= sinceMs);
    const more = fitting(record.references, references);
    if (record.passed && more.length === 0) return;
    this.#record = { ...record, references: [...record.references, ...more], passed: true };
    await this.folder.saveChecks(this.#record);
  }

  /** Takes back the shards that a change of the environment may have reached. The next probe decides on the rest. */
  async noteDoubt(doubt: Doubt): Promise<void> {
    this.#doubt = { ...doubt, restarts: ++this.#restarts };
    const stems = new Set(this.#unvouched.splice(0).map(({ stem }) => stem));
    await this.folder.withdraw((shard) => stems.has(stemOf(shard)));
  }
}
