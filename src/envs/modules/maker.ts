import { CLOSE_TIMEOUT_MS, CLOSING, type Cursor } from '../../core/cursor.js';
import type { EnvRequest } from '../contract.js';
import { show } from '../show.js';
import { isThenable, withDeadline } from './deadline.js';
import { Breach, causeOf, lateMessage } from './faults.js';
import type { SpaceCheck } from './spaces.js';
import { isRecord } from './values.js';

/** An object made by a user's code. Nothing about what its methods take and give is trusted. */
export interface Instance {
  reset(request: unknown): unknown;
  step(action: unknown): unknown;
  render?(): unknown;
  close?(): unknown;
}

/** The ticket of a call that belongs to no episode. */
export const NO_TICKET = -1;

export function instanceOf(value: unknown): Instance {
  if (isRecord(value) && typeof value.reset === 'function' && typeof value.step === 'function') {
    return value as unknown as Instance;
  }
  throw new Breach(`an environment must be an object with the methods reset and step, but is ${show(value)}`);
}

/** Makes and closes a module's instances for one job. */
export class Maker {
  #warned = false;

  /** `make` gives an instance, or a promise of one, for that many slots. */
  constructor(
    readonly make: (slots: number) => unknown,
    readonly request: EnvRequest,
    readonly cursor: Cursor,
    readonly spaces?: SpaceCheck,
  ) {}

  /** A copy for each reset, since an environment may change what it is given. */
  resetOptions(): unknown {
    const { resetOptions } = this.request;
    return resetOptions && structuredClone(resetOptions);
  }

  /** Never throws or rejects: the instance's episodes are over, so a failure here is worth one warning and no more. */
  close(instance: unknown, timeoutMs = CLOSE_TIMEOUT_MS): Promise<void> | undefined {
    const warn = (error: unknown): void => {
      if (!this.#warned) console.error(`${this.request.env} failed in close: ${causeOf(error).message}`);
      this.#warned = true;
    };
    if (this.request.skipClose) return undefined;
    this.cursor.enter('start', CLOSING, 0, 0);
    try {
      const closing = (instance as Partial<Instance> | undefined)?.close?.();
      if (isThenable(closing)) {
        return withDeadline(closing, timeoutMs, () => new Breach(lateMessage(timeoutMs))).then(() => undefined, warn);
      }
    } catch (error) {
      warn(error);
    } finally {
      this.cursor.leave();
    }
    return undefined;
  }
}
