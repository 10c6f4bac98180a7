import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import type { WorkerApi } from '../../api/contract.js';
import type { Assignment, Task } from '../../api/schemas.js';
import { listFiles } from '../../core/env-files.js';
import { errorToData, messageOf, StepwellError } from '../../core/errors.js';
import { Turns } from '../../core/promises.js';
import { differentJob } from '../../runs/manifest.js';
import type { Outcome } from '../supervisor.js';
import { FileWatch } from './watch.js';

/** Keeps a worker from handing in episodes that were played with other files than the rest of their job. */
export class FileGuard {
  readonly #watch: FileWatch;
  readonly #turns = new Turns();
  #begun = false;

  /** `log` is where the job's environments list their files. Those that read none of the user's never make it. */
  constructor(
    private readonly job: Assignment['job'],
    private readonly api: WorkerApi,
    private readonly log: string,
    root: string,
  ) {
    this.#watch = new FileWatch(log, root);
  }

  /** Gives the outcome back or, if a file differs, a refusal that names it. So it goes for the rest of the job. */
  async vet(task: Task, outcome: Outcome): Promise<Outcome> {
    if (outcome.type === 'released' || !existsSync(this.log)) return outcome;
    const refusal = (error: unknown): Outcome => ({
      type: 'refused',
      ticket: outcome.ticket,
      error: errorToData(error),
    });
    const { env } = this.job.settings;
    if (task.kind === 'probe' && outcome.type === 'refused') return outcome;
    try {
      const differing = await this.#turns.take(() => this.#compare(outcome));
      if (differing.length === 0) return outcome;
      const names = listFiles(differing);
      if (outcome.type === 'probed')
        return refusal(differentJob([`the code or version of ${env} has changed, in ${names}`]));
      const message =
        `${names}, which ${env} reads, ${differing.length > 1 ? 'differ' : 'differs'} from what the job began with. ` +
        'Restore what was there, on every worker, and run the same command to go on. Or choose another --out.';
      return refusal(new StepwellError(outcome.type === 'refused' ? `${message}\n${outcome.error.message}` : message));
    } catch (error) {
      // A scheduler that does not answer gives the task to another by itself.
      if (error instanceof StepwellError) throw error;
      return refusal(new StepwellError(`The files of ${env} cannot be checked: ${messageOf(error)}`));
    }
  }

  close(): Promise<void> {
    return this.#turns.take(() => rm(this.log, { force: true }));
  }

  async #compare(outcome: Outcome): Promise<string[]> {
    const watch = this.#watch;
    const played = outcome.type === 'played';
    await watch.follow();
    const { disturbed } = watch;
    if (!this.#begun || disturbed) {
      const recorded = await this.api.recordedFiles(this.job.key);
      watch.expect(recorded);
      this.#begun = true;
      if (outcome.type === 'probed' && Object.keys(recorded).length === 0) {
        // There is nothing to compare with, so the job need not wait for the hashes.
        this.#turns.take(() => watch.look(false)).catch(() => undefined);
        return [];
      }
    }
    // A failure may come from a file that is gone, and so was never opened.
    await watch.look(disturbed || !played || (outcome.block?.returns.includes(NaN) ?? true));
    if (watch.read.size + watch.written.size === 0) return [];
    const report = { read: Object.fromEntries(watch.read), written: [...watch.written], played };
    const differing = await this.api.reportFiles(this.job.key, report);
    watch.written.clear();
    if (played && differing.length === 0) watch.read.clear();
    return differing;
  }
}
