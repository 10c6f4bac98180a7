/** A learner's end of a training stream. */
import { readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import type { Incident, ToLearner } from '../api/stream-protocol.js';
import { openUpgraded } from '../api/upgrade.js';
import type { AgentSpec } from '../core/columns.js';
import { errorFromData, InputError } from '../core/errors.js';
import { expandHome, expandHomeInEnv } from '../core/home-path.js';
import { streamJobSchema, type StreamJob } from '../core/job.js';
import { sizeOf, type Tensor, type TensorSpec } from '../core/tensors.js';
import { validate } from '../core/validate.js';
import { parseSpace } from '../envs/space-schema.js';
import { readBundle } from '../policy/bundle.js';
import { WIRE_VERSION } from '../wire/channel.js';
import type { ConnectOptions } from './connect.js';
import { LearnerLink } from './learner-link.js';
import { startLocalServer, type LocalServerOptions } from './local-server.js';
import { Owner } from './owner.js';
import { readOpponents } from './prepare.js';
import { upload } from './upload.js';

/** Without `scheduler`, a server is started on this machine, and lasts as long as the stream. */
export type StreamOptions = Partial<ConnectOptions> & LocalServerOptions;

/** By column name. docs/training.md lists them. */
export type FragmentColumns = Record<string, Tensor>;

export interface Fragment {
  round: number;
  /** The columns of the first learning agent, which is usually the only one. */
  columns: FragmentColumns;
  seats: Record<string, FragmentColumns>;
  /** Environments whose worker was lost since the last fragment. They have started new episodes. */
  lost: Incident[];
  failures: Incident[];
  /** For the learner's own spans to join this round's trace. */
  traceparent: string;
}

/** @throws InputError when the settings are not valid, or the environment and the policy do not fit. */
export async function openStream(
  { policy, opponents, ...given }: StreamJob,
  options: StreamOptions = {},
): Promise<TrainingStream> {
  validate(streamJobSchema, given, 'The stream');
  const bundle = policy === 'random' ? undefined : await readBundle(expandHome(policy));
  const bundles = new Map(bundle && [[bundle.hash, bundle]]);
  const settings = { ...given, env: expandHomeInEnv(given.env), opponents: await readOpponents(opponents, bundles) };
  const owner = new Owner();
  try {
    const { scheduler } = options;
    const access = scheduler ? { ...options, scheduler } : owner.own(await startLocalServer(options));
    const { client, token } = await upload(bundles.values(), access);
    const link = owner.own(new LearnerLink(await openUpgraded(client.url, token, 'streams')));
    const named = { name: basename(policy, '.onnx'), hash: bundle?.hash ?? policy };
    const { header } = await link.ask({ type: 'open', wire: WIRE_VERSION, settings, policy: named });
    return new TrainingStream(link, header as ToLearner & { type: 'opened' }, owner);
  } catch (error) {
    await owner.close();
    throw error;
  }
}

/** Iterating over it gives fragments for ever. Close it to free its environments. */
export class TrainingStream implements AsyncIterable<Fragment> {
  /** Its job's id. */
  readonly id: string;
  readonly seats: AgentSpec[];
  /** What `publish` can replace. */
  readonly parameters: TensorSpec[];
  readonly notes: string[];

  constructor(
    private readonly link: LearnerLink,
    opened: ToLearner & { type: 'opened' },
    private readonly owner: Owner,
  ) {
    ({ id: this.id, parameters: this.parameters, notes: this.notes } = opened);
    this.seats = opened.seats.map(({ name, observationSpace, actionSpace }) => ({
      name,
      observationSpace: parseSpace(observationSpace, 'observationSpace'),
      actionSpace: parseSpace(actionSpace, 'actionSpace'),
    }));
  }

  async next(): Promise<Fragment> {
    const { header, tensors } = await this.link.ask({ type: 'next' });
    const { round, lost, failures, traceparent } = header as ToLearner & { type: 'fragment' };
    const columns = this.seats.map((): FragmentColumns => ({}));
    for (const tensor of tensors) {
      const name = tensor.name.slice(tensor.name.indexOf('/') + 1);
      columns[parseInt(tensor.name)]![name] = { ...tensor, name };
    }
    const seats = Object.fromEntries(this.seats.map(({ name }, index) => [name, columns[index]!]));
    return { round, columns: columns[0]!, seats, lost, failures, traceparent };
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Fragment> {
    for (;;) yield await this.next();
  }

  /**
   * Publishes new values for some of `parameters`, or a whole ONNX file. Resolves to the version's number once every
   * environment acts on it.
   *
   * @throws InputError when it is refused, which leaves the stream as it was.
   */
  async publish(update: string | Record<string, Tensor['data']>): Promise<number> {
    const { header } = await (typeof update === 'string'
      ? this.link.ask({ type: 'model' }, await filesOf(expandHome(update)))
      : this.link.ask(
          { type: 'weights' },
          Object.entries(update).map(([name, data]) => this.#parameter(name, data)),
        ));
    if (header.type === 'refused') throw errorFromData(header.error);
    return (header as ToLearner & { type: 'published' }).version;
  }

  /** Runs a training step, and adds it to the trace of the last fragment. */
  async train<T>(step: () => T | Promise<T>): Promise<T> {
    const startMs = performance.now();
    const result = await step();
    this.link.tell({ type: 'trained', ms: performance.now() - startMs });
    return result;
  }

  close(): Promise<void> {
    return this.owner.close();
  }

  /** The scheduler judges names. A flat array takes its parameter's shape if it has that many values. */
  #parameter(name: string, data: Tensor['data']): Tensor {
    const dtype = /^(?:Big)?(\w+)Array$/.exec(data.constructor.name)?.[1]!.toLowerCase() as Tensor['dtype'] | undefined;
    if (!dtype) throw new InputError(`The weights of ${name} should be a typed array, such as a Float32Array.`);
    const known = this.parameters.find(
      (parameter) => parameter.name === name && sizeOf(parameter.shape) === data.length,
    );
    return { name, dtype, shape: known?.shape ?? [data.length], data };
  }
}

async function filesOf(path: string): Promise<Tensor[]> {
  const { files, sidecarPath } = await readBundle(path);
  const named = files.map((file, index) => ({ ...file, name: index === 0 ? 'model.onnx' : file.name }));
  return Promise.all(
    [...named, ...(sidecarPath ? [{ name: 'model.onnx.yaml', path: sidecarPath }] : [])].map(async ({ name, path }) => {
      const data = await readFile(path);
      return { name, dtype: 'uint8', shape: [data.length], data };
    }),
  );
}
