import { HEARTBEAT_MS } from '../api/contract.js';
import type { JobStatus } from '../api/schemas.js';
import { counted, whole } from '../telemetry/phrases.js';

const LEAST_QUIET_MS = 4000;
/** Once episodes have ended, a wait must also be this many times the longest so far, so long episodes are told of once. */
const TIMES_LONGEST = 3;

/** Notices that steps are taken and no episode ends. Only the user knows whether one ever will, so nothing is cut. */
export class EndingWatch {
  /** Stands, unchanged, until an episode ends. */
  hint: string | undefined;
  #done: number | undefined;
  #steps = 0;
  #quietMs = 0;
  #longestQuietMs = 0;

  /** Call once in each heartbeat of a running job. */
  sweep({ episodes: { done, total }, steps }: Pick<JobStatus, 'episodes' | 'steps'>): void {
    const stepped = steps > this.#steps;
    this.#steps = steps;
    if (done !== (this.#done ?? done)) {
      this.#longestQuietMs = Math.max(this.#longestQuietMs, this.#quietMs);
      this.#quietMs = 0;
      this.hint = undefined;
    } else if (stepped || this.#quietMs > 0) {
      this.#quietMs += HEARTBEAT_MS;
    }
    this.#done = done;
    if (!stepped || this.#quietMs < Math.max(LEAST_QUIET_MS, TIMES_LONGEST * this.#longestQuietMs)) return;
    const seconds = `${Math.round(this.#quietMs / 1000)} s`;
    const since =
      done === 0
        ? `in ${seconds} and ${counted(steps, 'step')}`
        : `in the last ${seconds}, with ${whole(total - done)} of ${whole(total)} to go`;
    this.hint ??=
      `No episode has ended ${since}. If an episode can go on for ever, stop the job and set a limit with ` +
      '--max-steps (maxSteps in a job, max_steps in Python). If episodes are just long, let it run.';
  }
}
