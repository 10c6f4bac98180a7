/**
 * A client's connection to one server.
 *
 *   idle ──offer──▶ connecting ──welcome──▶ ready
 *    ▲                  │                     │
 *    └─── resting ◀─────┴──── lost, refused or silent
 */
import type { Socket } from 'node:net';
import { errorFromData, InputError, messageOf } from '../core/errors.js';
import type { ServedPolicy } from '../core/inference.js';
import { ticksFor } from '../core/ticks.js';
import { Channel, connectForChannel, WIRE_VERSION } from '../wire/channel.js';
import { createMessage, type Message } from '../wire/message.js';
import { keyOf, parseAddress, type AnswerHeader, type ClientHeader, type ServerHeader } from './protocol.js';

const FIRST_REST_MS = 5;
const LONGEST_REST_MS = 500;
/** A training stream goes through policies without end. One that is forgotten costs a round trip to ask again. */
const REMEMBERED_POLICIES = 256;

/** Where a policy stands on one server. An error is the server's refusal. */
export type Offer<D> = ServedPolicy<D> | Error | 'loading' | 'connecting' | 'down';

export interface LinkOptions {
  token: string;
  silenceMs: number;
  nextId: () => number;
  /** Some offer may have changed. */
  onChange: () => void;
}

/** Called with nothing when the server is lost first. */
export type OnAnswer<D> = (answer?: Message<AnswerHeader<D>>) => void;

export class Link<D> {
  /** Rows sent and not yet answered. */
  rows = 0;
  /** Why the last connection ended, to complete a sentence about the server. Empty until one has. */
  trouble = '';
  #state: 'idle' | 'connecting' | 'ready' | 'resting' = 'idle';
  #socket: Socket | undefined;
  #channel: Channel<ServerHeader<D>> | undefined;
  #refusal: Error | undefined;
  #restMs = FIRST_REST_MS;
  #silentTicks = 0;
  #bytesRead = 0;
  readonly #offers = new Map<string, Offer<D>>();
  readonly #pending = new Map<number, OnAnswer<D>>();

  constructor(
    readonly address: string,
    private readonly options: LinkOptions,
  ) {}

  get busy(): boolean {
    return this.#state === 'connecting' || this.#pending.size > 0;
  }

  /** Says where the policy stands, and takes the next step towards having it loaded. */
  offer(hash: string, device: string, like?: string): Offer<D> {
    if (this.#state === 'ready') return this.#offers.get(keyOf(hash, device)) ?? this.#load(hash, device, like);
    if (this.#refusal) return this.#refusal;
    if (this.#state === 'idle') this.#connect();
    return this.trouble ? 'down' : 'connecting';
  }

  /** Makes the next `offer` ask the server again. */
  forget(hash: string, device: string): void {
    const key = keyOf(hash, device);
    if (this.#offers.get(key) !== 'loading') this.#offers.delete(key);
  }

  unload(hash: string, device: string): void {
    this.forget(hash, device);
    if (this.#state !== 'ready') return;
    this.#channel!.send(createMessage({ type: 'unload', id: this.options.nextId(), hash, device }));
  }

  forgetRefusals(): void {
    this.#refusal = undefined;
    for (const [key, offer] of this.#offers) if (offer instanceof Error) this.#offers.delete(key);
  }

  /** Only for a link that has just offered a policy. */
  ask(message: Message<ClientHeader & { id: number }>, onAnswer: OnAnswer<D>): void {
    this.#pending.set(message.header.id, onAnswer);
    this.#channel!.send(message);
  }

  tick(): void {
    const bytesRead = this.#socket?.bytesRead ?? 0;
    this.#silentTicks = this.busy && bytesRead === this.#bytesRead ? this.#silentTicks + 1 : 0;
    this.#bytesRead = bytesRead;
    if (this.#silentTicks < ticksFor(this.options.silenceMs)) return;
    this.#channel?.close(new Error(`silent for ${this.options.silenceMs / 1000} s: frozen, or cut off`));
  }

  close(): void {
    this.#channel?.close(new Error('no longer in use'));
  }

  #connect(): void {
    this.#state = 'connecting';
    this.#silentTicks = 0;
    // The client's ticks keep the thread alive while something is awaited; an idle connection must not.
    this.#socket = connectForChannel({ ...parseAddress(this.address), noDelay: true }).unref();
    this.#channel = new Channel(this.#socket, {
      onMessage: (message) => this.#receive(message),
      onClose: (reason) => this.#rest(reason),
    });
    this.#channel.send(createMessage({ type: 'hello', version: WIRE_VERSION, token: this.options.token }));
  }

  #load(hash: string, device: string, like: string | undefined): 'loading' {
    const key = keyOf(hash, device);
    if (this.#offers.size >= REMEMBERED_POLICIES) this.#offers.delete(this.#offers.keys().next().value!);
    this.#offers.set(key, 'loading');
    this.ask(createMessage({ type: 'load', id: this.options.nextId(), hash, device, like }), (answer) => {
      if (answer?.header.type === 'error') {
        this.#offers.set(key, errorFromData(answer.header.error));
      } else if (answer?.header.type === 'loaded') {
        const { policy } = answer.header;
        this.#offers.set(key, policy).set(keyOf(hash, policy.device), policy);
      }
      this.options.onChange();
    });
    return 'loading';
  }

  #receive(message: Message<ServerHeader<D>>): void {
    const { header } = message;
    if (header.type === 'alive') return;
    if (header.type === 'refused') {
      this.#refusal = new InputError(`The inference server at ${this.address} refused this client. ${header.message}`);
      this.#channel!.close(this.#refusal);
    } else if (header.type === 'welcome') {
      this.#state = 'ready';
      this.#restMs = FIRST_REST_MS;
      this.options.onChange();
    } else {
      const onAnswer = this.#pending.get(header.id);
      this.#pending.delete(header.id);
      onAnswer?.(message as Message<AnswerHeader<D>>);
    }
  }

  #rest(reason: Error | undefined): void {
    this.#state = 'resting';
    this.trouble = reason ? messageOf(reason) : 'it closed the connection';
    this.#offers.clear();
    const lost = [...this.#pending.values()];
    this.#pending.clear();
    for (const onAnswer of lost) onAnswer();
    setTimeout(() => {
      this.#state = 'idle';
      this.options.onChange();
    }, this.#restMs).unref();
    // Gently, so that a server that is still starting is reached soon after it listens.
    this.#restMs = Math.min(this.#restMs * 1.2, LONGEST_REST_MS);
    this.options.onChange();
  }
}
