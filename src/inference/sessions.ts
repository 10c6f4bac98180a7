import { InputError } from '../core/errors.js';
import type { Timing } from '../core/inference.js';
import type { GraphSource } from '../policy/model.js';
import { fixFor } from './devices.js';
import { timed } from './lane-calls.js';
import { causeOf, checkDevice, RUNTIME_VERSION, Session, type SessionOptions } from './session.js';

/** Owns the sessions of one policy on one lane, and times their creation. */
export class Sessions {
  readonly timings: Timing[] = [];
  readonly #open = new Map<Session, GraphSource | undefined>();

  /** The session of a graph on a device, with one thread, created if need be. */
  async of(graph: GraphSource, device: string): Promise<Session> {
    for (const [session, source] of this.#open) {
      if (source && session.device === device && Buffer.compare(source.bytes, graph.bytes) === 0) return session;
    }
    try {
      const session = await this.create('create', graph, { device });
      this.#open.set(session, graph);
      return session;
    } catch (error) {
      if (device !== 'cpu') await checkDevice(device);
      const cause = causeOf(error).replace(/\.$/, '');
      const fix = device === 'cpu' ? 'Export it again, with standard operators and opset 17.' : fixFor(cause);
      throw new InputError(`ONNX Runtime ${RUNTIME_VERSION} cannot load the policy on ${device}: ${cause}. ${fix}`);
    }
  }

  async create(timingName: string, source: GraphSource | string, options: SessionOptions): Promise<Session> {
    const session = await timed(this.timings, timingName, () => Session.open(source, options));
    this.#open.set(session, undefined);
    return session;
  }

  /** Releases all but `kept`. */
  release(kept?: Session): void {
    for (const session of this.#open.keys()) {
      if (session === kept) continue;
      this.#open.delete(session);
      session.release();
    }
  }
}
