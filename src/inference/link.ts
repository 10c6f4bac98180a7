/**
 * A client's connection to one server.
 *
 *   idle ──offer──▶ connecting ──welcome──▶ ready
 *    ▲                  │                     │
 *    └─── resting ◀─────┴──── lost, refused or silent
 */
import { connect, type Socket } from 'node:net';
import { errorFromData, InputError, messageOf } from '../core/errors.js';
import type { Reply, ServedPolicy } from '../core/inference.js';
import { ticksFor } from '../core/ticks.js';
import { Channel } from '../wire/channel.js';
import { createMessage } from '../wire/message.js';
import type { Forward } from './forward.js';
import { fieldsOf, ID, type Frame } from './frames.js';
import {
  keyOf,
  MAX_FORMS,
  parseAddress,
  PROTOCOL_VERSION,
  type AnswerHeader,
  type Form,
  type ServerHeader,
} from './protocol.js';
import { LEAST_SHELVED_BYTES, Shelf } from './shelf.js';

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
export type OnAnswer<D> = (answer?: AnswerHeader<D>) => void;

interface Question<D> {
  onAnswer: OnAnswer<D>;
  forward?: Forward;
  onReply?: (reply: Reply) => void;
}

export class Link<D> {
  /** Rows sent and not yet answered. */
  rows = 0;
  /** Why the last connection ended, to complete a sentence about the server. Empty until one has. */
  trouble = '';
  #state: 'idle' | 'connecting' | 'ready' | 'resting' = 'idle';
  #socket: Socket | undefined;
  #channel: Channel<ServerHeader<D>> | undefined;
  #refusal: Error | undefined;
  /** Offered with a connection's first large request, and set once the server has opened it. */
  #shelf: Shelf | undefined;
  #shelfOffered = false;
  #restMs = FIRST_REST_MS;
  #silentTicks = 0;
  #bytesRead = 0;
  readonly #offers = new Map<string, Offer<D>>();
  readonly #pending = new Map<number, Question<D>>();
  /** The forms that the server knows, with their places. */
  readonly #places = new Map<Form, number>();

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

  /** Only for a link that has just offered the policy. Anything but a reply goes to `onAnswer`. */
  forward(forward: Forward, onReply: (reply: Reply) => void, onAnswer: OnAnswer<D>): void {
    this.#pending.set(forward.id, { onAnswer, forward, onReply });
    this.rows += forward.rows;
    const place = this.#places.get(forward.form) ?? this.#declare(forward.form);
    const large = forward.inputBytes >= LEAST_SHELVED_BYTES;
    if (large && !this.#shelfOffered) this.#offerShelf();
    this.#channel!.send({ bytes: forward.frameFor(place, large ? this.#shelf : undefined) });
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
    const address = parseAddress(this.address);
    // The client's ticks keep the thread alive while something is awaited; an idle connection must not.
    this.#channel = new Channel<ServerHeader<D>>(
      (onread) => (this.#socket = connect({ ...address, noDelay: true, onread }).unref()),
      {
        onMessage: ({ header }) => this.#receive(header),
        onFrame: (frame) => this.#receiveReply(frame),
        onClose: (reason) => this.#rest(reason),
      },
    );
    this.#channel.send(createMessage({ type: 'hello', version: PROTOCOL_VERSION, token: this.options.token }));
  }

  #declare(form: Form): number {
    if (this.#places.size === MAX_FORMS) this.#places.clear();
    const place = this.#places.size;
    this.#places.set(form, place);
    this.#channel!.send(createMessage({ type: 'form', place, ...form }));
    return place;
  }

  #offerShelf(): void {
    this.#shelfOffered = true;
    const shelf = Shelf.create();
    if (!shelf) return;
    const onAnswer: OnAnswer<D> = (answer) => {
      shelf.removeName();
      if (answer?.type === 'shelf' && answer.opened) this.#shelf = shelf;
      else shelf.close();
    };
    const id = this.options.nextId();
    this.#pending.set(id, { onAnswer });
    this.#channel!.send(createMessage({ type: 'shelf', id, name: shelf.name }));
  }

  #load(hash: string, device: string, like: string | undefined): 'loading' {
    const key = keyOf(hash, device);
    if (this.#offers.size >= REMEMBERED_POLICIES) this.#offers.delete(this.#offers.keys().next().value!);
    this.#offers.set(key, 'loading');
    const onAnswer: OnAnswer<D> = (answer) => {
      if (answer?.type === 'error') {
        this.#offers.set(key, errorFromData(answer.error));
      } else if (answer?.type === 'loaded') {
        const { policy } = answer;
        this.#offers.set(key, policy).set(keyOf(hash, policy.device), policy);
      }
      this.options.onChange();
    };
    const id = this.options.nextId();
    this.#pending.set(id, { onAnswer });
    this.#channel!.send(createMessage({ type: 'load', id, hash, device, like }));
    return 'loading';
  }

  #receive(header: ServerHeader<D>): void {
    if (header.type === 'alive') return;
    if (header.type === 'refused') {
      this.#refusal = new InputError(`The inference server at ${this.address} refused this client. ${header.message}`);
      this.#channel!.close(this.#refusal);
    } else if (header.type === 'welcome') {
      this.#state = 'ready';
      this.#restMs = FIRST_REST_MS;
      this.options.onChange();
    } else {
      this.#take(header.id)?.onAnswer(header);
    }
  }

  #receiveReply(frame: Frame): void {
    const id = fieldsOf(frame).getFloat64(ID, true);
    // It is read first: a corrupt one ends the connection, and its request must then be among those that were lost.
    const reply = this.#pending.get(id)?.forward?.read(frame);
    if (reply) this.#take(id)!.onReply!(reply);
  }

  #take(id: number): Question<D> | undefined {
    const question = this.#pending.get(id);
    this.#pending.delete(id);
    this.#shelf?.free(id);
    this.rows -= question?.forward?.rows ?? 0;
    return question;
  }

  #rest(reason: Error | undefined): void {
    this.#state = 'resting';
    this.trouble = reason ? messageOf(reason) : 'it closed the connection';
    this.#offers.clear();
    this.#places.clear();
    this.#shelf?.close();
    this.#shelf = undefined;
    this.#shelfOffered = false;
    const lost = [...this.#pending.keys()].map((id) => this.#take(id)!);
    for (const { onAnswer } of lost) onAnswer();
    setTimeout(() => {
      this.#state = 'idle';
      this.options.onChange();
    }, this.#restMs).unref();
    // Gently, so that a server that is still starting is reached soon after it listens.
    this.#restMs = Math.min(this.#restMs * 1.2, LONGEST_REST_MS);
    this.options.onChange();
  }
}
