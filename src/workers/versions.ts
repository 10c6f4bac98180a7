import { isDeepStrictEqual } from 'node:util';
import { InputError } from '../core/errors.js';
import type { Inference, Request, ServedPolicy } from '../core/inference.js';
import { Pending } from '../core/promises.js';
import type { PolicyDescription } from '../policy/model.js';
import type { Player } from '../rollout/cast.js';

type Served = ServedPolicy<PolicyDescription>;

export interface VersionedInference extends Inference<PolicyDescription> {
  /** `like` names a loaded policy with the same graph and other weights. */
  load(hash: string, device: string, like?: string): Promise<Served>;
  unload(hash: string, device: string): void;
}

/** Swaps the policy under running episodes, which keep their frames and recurrent state. */
export class LiveVersions implements Inference<PolicyDescription> {
  #current: Served;
  #prepared: Served | undefined;
  /** Requests that await their replies. */
  readonly #out = new Pending();

  constructor(
    private readonly inference: VersionedInference,
    private readonly players: readonly Player[],
    version: number,
  ) {
    this.#current = players[0]!.served as Served;
    for (const player of players) player.version = version;
  }

  load(hash: string, device: string): Promise<Served> {
    return this.inference.load(hash, device);
  }

  request(...args: Parameters<VersionedInference['request']>): Request {
    const request = this.inference.request(...args);
    const send: Request['send'] = () => {
      const reply = request.send();
      return reply instanceof Promise ? this.#out.add(reply) : reply;
    };
    return { inputs: request.inputs, send };
  }

  /** @throws InputError when it cannot be loaded, or is not read and fed as the current version is. */
  async prepare(hash: string): Promise<void> {
    const { device, description } = this.#current;
    const served = await this.inference.load(hash, device, this.#current.hash);
    // A file that says nothing of masks is played as the stream's first version is.
    const { masks } = description.sidecar;
    const sidecar = { ...(masks && { masks }), ...served.description.sidecar };
    if (!isDeepStrictEqual({ ...served.description, sidecar }, description)) {
      throw new InputError(
        "The published model's inputs, outputs or settings differ from those that the stream began with. " +
          'Publish the same network with other weights, or open a new stream.',
      );
    }
    this.#prepared = served;
  }

  /** Every later request is for this version. Resolves when all the earlier ones have been answered. */
  async switchTo(hash: string, version: number): Promise<void> {
    if (this.#prepared?.hash !== hash) await this.prepare(hash);
    this.#current = this.#prepared!;
    for (const player of this.players) Object.assign(player, { served: this.#current, version });
    await this.#out.settled();
  }

  retire(hash: string): void {
    this.inference.unload(hash, this.#current.device);
  }
}
