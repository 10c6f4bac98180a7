/** Runs forward passes on the calling thread, with the engine that a server's lanes use. */
import { randomBytes } from 'node:crypto';
import { InputError } from '../core/errors.js';
import {
  allowsCpu,
  type Inference,
  type Reply,
  type Request,
  type ServedPolicy,
  type Timing,
} from '../core/inference.js';
import { Turns } from '../core/promises.js';
import { sizeOf, tensorOf, type Tensor, type TensorSpec } from '../core/tensors.js';
import { bytesIn, type PolicyFolders } from '../policy/folders.js';
import type { PolicyDescription } from '../policy/model.js';
import { clockMs, timed, type Loaded, type Plan } from './lane-calls.js';
import type { Passes } from './passes.js';
import { modelErrorOf, placesOfInputs } from './request-checks.js';
import { joinRows, type Rows } from './rows.js';
import { Runner } from './runner.js';

/** Policies stay loaded for the next job. Past these limits, those that were not used since the last sweep go, all but one. */
const KEPT = { policies: 64, bytes: 2 ** 26, sweeps: 300 };
const SWEEP_MS = 1000;

type Served = ServedPolicy<PolicyDescription>;

interface Resident {
  runner: Runner;
  loaded: Loaded;
  /** Of a load that nobody has been told of yet. */
  untold?: Pick<Served, 'load' | 'loadedAhead'>;
  idleSweeps: number;
}

export class LocalInference implements Inference<PolicyDescription> {
  readonly #residents = new Map<string, Resident>();
  readonly #loads = new Turns();
  /** Requests whose replies have been released, by their inputs. Most steps fill the last one again. */
  readonly #spares = new WeakMap<readonly TensorSpec[], LocalRequest>();
  readonly #sweeper = setInterval(() => this.#sweep(), SWEEP_MS).unref();
  readonly #id = randomBytes(4).toString('hex');
  #passes = 0;

  constructor(private readonly folders: PolicyFolders) {}

  /** `like` names a loaded policy with the same graph and other weights, whose checks are then not repeated. */
  async load(hash: string, device: string, like?: string): Promise<Served> {
    if (!allowsCpu(device)) {
      throw new InputError(`--inference local runs on the CPU, and the job is for ${device}. Use --inference shared.`);
    }
    const resident = await this.#ensure(hash, like);
    const { loaded, untold = { load: [] } } = resident;
    resident.untold = undefined;
    const { batching, reproducible, notes, rowMs } = loaded.plan;
    const { description } = loaded;
    return { hash, description, device: 'cpu', batching, reproducible, notes, rowMs, ...untold };
  }

  /** Loads the policy, and gives what its passes took in warm-up. */
  async costOf(hash: string): Promise<Pick<Plan, 'oneRowMs' | 'rowMs'>> {
    return (await this.#ensure(hash)).loaded.plan;
  }

  /** A later request loads it anew. */
  unload(hash: string): void {
    void this.#loads.take(() => {
      this.#residents.get(hash)?.runner.release();
      this.#residents.delete(hash);
      // What is left goes with the worker's scratch folder.
      this.folders.release(hash).catch(() => undefined);
    });
  }

  /** Its `send` throws a ModelError when the model fails on its rows. */
  request(
    { hash }: ServedPolicy<unknown>,
    rows: number,
    inputs: readonly TensorSpec[],
    outputs: readonly string[],
  ): Request {
    const spare = this.#spares.get(inputs);
    const request = spare && !spare.inUse ? spare : new LocalRequest(inputs, this.#send);
    if (!spare) this.#spares.set(inputs, request);
    return request.begin(hash, rows, outputs);
  }

  close(): void {
    clearInterval(this.#sweeper);
  }

  readonly #send = (request: LocalRequest): Reply | Promise<Reply> => {
    const resident = this.#residents.get(request.hash);
    const rows = resident && request.rowsFor(resident.runner);
    const passes = rows && resident.runner.knownPassesFor(rows.tensors, request.outputs);
    if (passes) return this.#run(request, resident, rows, passes);
    // In turn with loading, so that the policy is not released while a session is made for this request.
    return this.#loads.take(async () => {
      const resident = await this.#loadUnlessResident(request.hash);
      const rows = request.rowsFor(resident.runner);
      return this.#run(request, resident, rows, await resident.runner.passesFor(rows.tensors, request.outputs));
    });
  };

  #run({ outputs, release }: LocalRequest, resident: Resident, rows: Rows, passes: Passes): Reply {
    resident.idleSweeps = 0;
    const startMs = performance.now();
    let results: Rows[];
    try {
      results = passes.run([rows], outputs);
    } catch (error) {
      release();
      throw modelErrorOf(error, rows, passes, outputs);
    }
    const { tensors } = results.length === 1 ? results[0]! : joinRows(results);
    const receivedMs = performance.now();
    const id = `${this.#id}-${++this.#passes}`;
    const batch = { id, rows: rows.count, device: 'cpu', queueMs: 0, forwardMs: receivedMs - startMs, local: true };
    return { outputs: tensors, batch, receivedMs, release };
  }

  async #ensure(hash: string, like?: string): Promise<Resident> {
    const resident = await this.#loads.take(() => this.#loadUnlessResident(hash, like));
    resident.idleSweeps = 0;
    return resident;
  }

  async #loadUnlessResident(hash: string, like?: string): Promise<Resident> {
    const known = this.#residents.get(hash);
    if (known) return known;
    const startMs = clockMs();
    const fetching: Timing[] = [];
    try {
      const dir = await timed(fetching, 'fetch', () => this.folders.locate(hash));
      const order = { key: hash, hash, dir, bytes: await bytesIn(dir), device: 'cpu', threads: 1, cacheDir: undefined };
      const runner = new Runner({ ...order, known: this.#residents.get(like ?? '')?.loaded });
      const loaded = await runner.load();
      const load = [...fetching, ...loaded.timings].map((part) => ({ ...part, startMs: part.startMs - startMs }));
      const durationMs = clockMs() - startMs;
      const loadedAhead = { startMs: performance.now() - durationMs, durationMs };
      const resident = { runner, loaded, untold: { load, loadedAhead }, idleSweeps: 0 };
      this.#residents.set(hash, resident);
      return resident;
    } catch (error) {
      await this.folders.release(hash);
      throw error;
    }
  }

  #sweep(): void {
    let [count, bytes] = [0, 0];
    for (const [hash, resident] of [...this.#residents].sort(([, a], [, b]) => a.idleSweeps - b.idleSweeps)) {
      bytes += resident.runner.order.bytes;
      const crowded = ++count > KEPT.policies || (count > 1 && bytes > KEPT.bytes);
      if (resident.idleSweeps++ >= (crowded ? 1 : KEPT.sweeps)) this.unload(hash);
    }
  }
}

/** A request whose memory serves one step after another. */
class LocalRequest implements Request {
  inputs: readonly Tensor[] = [];
  outputs: readonly string[] = [];
  hash = '';
  inUse = false;
  #count = 0;
  /** Room for `count` rows, of which `inputs` are views. */
  #memory: Rows = { count: 0, tensors: [] };
  #places: number[] | undefined;

  constructor(
    private readonly specs: readonly TensorSpec[],
    private readonly onSend: (request: LocalRequest) => Reply | Promise<Reply>,
  ) {}

  readonly release = (): void => void (this.inUse = false);

  begin(hash: string, count: number, outputs: readonly string[]): this {
    if (hash !== this.hash || outputs !== this.outputs) this.#places = undefined;
    this.hash = hash;
    this.outputs = outputs;
    this.inUse = true;
    if (count === this.#count) return this;
    const specs = this.specs.map(({ name, dtype, shape }) => ({ name, dtype, shape: [count, ...shape] }));
    if (count > this.#memory.count) this.#memory = { count, tensors: specs.map((spec) => tensorOf(spec)) };
    this.inputs = specs.map((spec, index) => ({
      ...spec,
      data: this.#memory.tensors[index]!.data.subarray(0, sizeOf(spec.shape)),
    }));
    this.#count = count;
    return this;
  }

  send(): Reply | Promise<Reply> {
    return this.onSend(this);
  }

  /** The inputs in the model's order. @throws InputError when they do not fit it. */
  rowsFor({ model }: Runner): Rows {
    this.#places ??= placesOfInputs(model, this.inputs, this.outputs);
    return { count: this.#count, tensors: this.#places.map((place) => this.inputs[place]!) };
  }
}
