/** A learner's connection. The stream lasts exactly as long as it does. */
import type { Duplex } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { SIMULATION_PREFIX } from '../api/simulation-protocol.js';
import { WAITING_MS, type FromLearner, type ToLearner } from '../api/stream-protocol.js';
import { errorFromData, errorToData, InputError, StepwellError } from '../core/errors.js';
import { policyRefSchema, streamJobSchema, timeoutsOf, toStreamSettings } from '../core/job.js';
import { validate } from '../core/validate.js';
import { packBundle } from '../policy/bundle.js';
import { Weights } from '../policy/weights.js';
import { Channel, WIRE_VERSION } from '../wire/channel.js';
import { createMessage, WireError, type Header, type Message } from '../wire/message.js';
import type { Dispatch } from './dispatch.js';
import { newJobId } from './job-id.js';
import type { RouteContext } from './route-context.js';
import { SimulationLearner } from './simulation-learner.js';
import { findSimulation } from './simulation-routes.js';
import { StreamTrace } from './stream-trace.js';
import { Stream } from './stream.js';
import { withUploadedFiles } from './uploads.js';

export class Learner {
  readonly #channel: Channel<FromLearner>;
  /** A learner that has joined a simulation has no job of its own. */
  #open:
    { stream: Stream | SimulationLearner; dispatch?: Dispatch; trace: StreamTrace | SimulationLearner } | undefined;
  /** Opening and publishing happen in the order in which they were asked for. */
  #queue: Promise<unknown> = Promise.resolve();
  /** Questions that have no answer yet, and for how long they have waited for a role that the cluster lacks. */
  #owed = 0;
  #starvedMs = 0;

  constructor(
    socket: Duplex,
    private readonly context: RouteContext,
  ) {
    this.#channel = new Channel<FromLearner>(socket, {
      onMessage: (message) => this.#receive(message),
      onClose: (reason) => void this.#queue.then(() => this.#open?.dispatch?.end(reason ? 'cancelled' : 'completed')),
    });
    const timer = setInterval(() => this.#tick(), WAITING_MS);
    socket.once('close', () => {
      clearInterval(timer);
      // A publish that waits for a lease must not keep a stream whose learner has gone.
      this.#open?.stream.close();
    });
  }

  #receive(message: Message<FromLearner>): void {
    const { header } = message;
    if (header.type !== 'trained') this.#owed++;
    if (header.type === 'open') {
      this.#queue = this.#queue.then(() => this.#start(header)).catch((error: unknown) => this.#end(error));
    } else if (!this.#open) {
      this.#end(new WireError(`Expected "open", and its answer, before "${header.type}".`));
    } else if (header.type === 'next') {
      this.#open.trace.asked();
      this.#open.stream.next();
    } else if (header.type === 'trained') {
      this.#open.trace.trained(Number(header.ms) || 0);
    } else if (header.type === 'weights' || header.type === 'model') {
      this.#queue = this.#queue.then(() => this.#publish(message));
    } else {
      this.#end(new WireError(`A learner sends no "${(header as Header).type}".`));
    }
  }

  /** A job can wait for a worker all night. A learner that did would look hung, and hold its own hardware idle. */
  #tick(): void {
    const dispatch = this.#open?.dispatch;
    const lacking = this.#owed > 0 ? dispatch?.status.waitingFor : undefined;
    this.#starvedMs = lacking ? this.#starvedMs + WAITING_MS : 0;
    if (this.#owed > 0) this.#channel.send(createMessage<ToLearner>({ type: 'waiting', for: lacking }));
    if (!dispatch || this.#starvedMs <= timeoutsOf(dispatch.job.settings).start) return;
    const waited = `The stream has waited ${dispatch.job.settings.startTimeout} for ${lacking}, and the cluster has none.`;
    void dispatch.end('failed', new StepwellError(`${waited} Start one, or give the stream a longer startTimeout.`));
  }

  async #start({ wire, settings: given, policy }: FromLearner & { type: 'open' }): Promise<void> {
    const { scheduler, data, log } = this.context;
    if (wire !== WIRE_VERSION || this.#open) {
      throw new InputError(
        `The scheduler speaks version ${WIRE_VERSION} of the wire format, and the learner ${wire}. Install the same Stepwell on both.`,
      );
    }
    const settings = toStreamSettings(validate(streamJobSchema, given, 'The stream'));
    const { name, hash } = validate(policyRefSchema, policy, "The stream's policy");
    const policies = [{ name, hash }];
    await data.assertUploaded({ settings, policies });
    const weights = hash === 'random' ? undefined : Weights.of(await buffer(data.policies.open(hash)));
    if (settings.env.startsWith(SIMULATION_PREFIX)) {
      const simulation = findSimulation(scheduler, settings.env.slice(SIMULATION_PREFIX.length));
      const learner = new SimulationLearner(simulation, settings, name, weights, (message) => this.#answer(message));
      this.#open = { stream: learner, trace: learner };
      void simulation.dispatch.ended.then(() => this.#end(new StepwellError('The simulation has ended.')));
      return learner.join();
    }
    const id = newJobId();
    const stream = new Stream(id, settings.stream!, weights, {
      send: (message) => this.#answer(message),
      onFragment: (round) => trace.delivered(round),
      fail: (error) => void dispatch.end('failed', error),
    });
    const dispatch = await scheduler.start({ id, settings, policies }, data.runDir(id), stream);
    const { traces } = dispatch.job;
    const trace = new StreamTrace({ id, settings, trace: traces.ids, keep: (kept) => traces.keep(kept) }, log);
    this.#open = { stream, dispatch, trace };
    dispatch.onEnding(() => trace.close());
    void dispatch.ended.then(() => {
      const { error } = dispatch.status;
      this.#end(
        error ? errorFromData(error) : new StepwellError('The stream was cancelled, or its scheduler stopped.'),
      );
    });
  }

  async #publish({ header, tensors }: Message<FromLearner>): Promise<void> {
    const { stream, trace } = this.#open!;
    const startMs = performance.now();
    try {
      if (!stream.current) throw new InputError('A stream of the random policy has no weights to replace.');
      const weights =
        header.type === 'weights'
          ? stream.current.with(tensors)
          : Weights.of(await withUploadedFiles(tensors, (bundle) => buffer(packBundle(bundle))));
      const version = await stream.publish(weights);
      this.#send({ type: 'published', version });
      trace.published(performance.now() - startMs, version);
    } catch (error) {
      // A stream that has ended says so itself, with the reason.
      if (!this.#open!.dispatch?.over) this.#send({ type: 'refused', error: errorToData(error) });
    }
  }

  #end(error: unknown): void {
    this.#send({ type: 'ended', error: errorToData(error) });
    this.#channel.end();
  }

  #send(header: ToLearner): void {
    this.#answer(createMessage(header));
  }

  #answer(message: Pick<Message, 'bytes'>): void {
    this.#owed--;
    this.#channel.send(message);
  }
}
