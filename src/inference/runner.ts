import { createHash } from 'node:crypto';
import type { Tensor } from '../core/tensors.js';
import { narrowTo, readModel, type GraphSource, type Model } from '../policy/model.js';
import { decodeModel, ELEMENT_TYPES, encodeModel, tensorsIn } from '../policy/onnx.js';
import { CacheEntry } from './cache.js';
import { kindOf } from './devices.js';
import { examine, graphFor, planFor, type Findings } from './examine.js';
import { timed, type Loaded, type LoadOrder, type Plan } from './lane-calls.js';
import { PAD_ROWS, Passes } from './passes.js';
import { givesSameBits } from './probe.js';
import { joinRows, repeatRows } from './rows.js';
import { areIdentical, sampleRows } from './samples.js';
import { causeOf, RUNTIME_VERSION, type Session } from './session.js';
import { Sessions } from './sessions.js';

/** A smaller model is optimised in less time than a copy of it takes to write. */
const CACHED_BYTES = 2 ** 24;
/** From here on, reading the weights is much of a pass, and it pays for all cores to share one reading. */
const THREADED_BYTES = 2 ** 26;
const MAX_SHAPES = 32;
const MAX_NARROWED = 4;

/** One policy on one lane. */
export class Runner {
  model!: Model;
  readonly #sessions = new Sessions();
  readonly #warnings: string[] = [];
  /** Set unless the model leaves some of its dimensions to the requests. */
  #whole: { passes: Passes; passRows: number } | undefined;
  readonly #byOutputs = new Map<string, Passes>();
  readonly #byShape = new Map<string, Passes>();

  constructor(readonly order: LoadOrder) {}

  async load(): Promise<Loaded> {
    const { timings } = this.#sessions;
    try {
      this.model = await timed(timings, 'read', () => readModel(this.order.dir));
      const structure = structureOf(this.model);
      const { known } = this.order;
      const plan = await this.#prepare(known?.structure === structure ? known.plan : undefined);
      const { description } = this.model;
      const outputs = description.outputs.map((output, i) => ({ ...output, shape: plan.shapes?.[i] ?? output.shape }));
      return { description: { ...description, outputs }, plan, structure, timings, warnings: this.#warnings };
    } catch (error) {
      this.release();
      throw error;
    }
  }

  /** What `passesFor` has given before, without the wait for a promise. */
  knownPassesFor(inputs: readonly Tensor[], outputs: readonly string[]): Passes | undefined {
    if (!this.#whole) return this.#byShape.get(shapeKeyOf(inputs));
    return outputs.length === this.model.outputs.length ? this.#whole.passes : this.#byOutputs.get(outputs.join('\n'));
  }

  /** `inputs` are in the model's order. A shape that the model left open is examined when it is first seen. */
  async passesFor(inputs: readonly Tensor[], outputs: readonly string[]): Promise<Passes> {
    const known = this.knownPassesFor(inputs, outputs);
    if (known) return known;
    if (this.#whole) {
      const narrowed = await this.#narrowed(outputs);
      this.#byOutputs.set(outputs.join('\n'), narrowed);
      return narrowed;
    }
    const specs = inputs.map(({ shape }, i) => ({ ...this.model.inputs[i]!, shape: shape.slice(1) }));
    this.#sessions.timings.length = 0;
    const { session, plan } = await examine(this.model, specs, this.order, this.#sessions);
    const passes = new Passes(session, plan.batching, plan.passRows);
    passes.notes.push(...plan.notes);
    if (this.#byShape.size >= MAX_SHAPES) this.#byShape.clear();
    this.#byShape.set(shapeKeyOf(inputs), passes);
    return passes;
  }

  release(): void {
    this.#sessions.release();
  }

  async #prepare(known: Plan | undefined): Promise<Plan> {
    const { model, order } = this;
    const { device, cacheDir } = order;
    if (model.inputs.some(({ shape }) => shape.includes(-1))) {
      await this.#sessions.of(model.single, device);
      return planFor(model, device, { batching: model.batched ? 'padded' : 'single', reason: model.unbatchable });
    }
    const identity = [RUNTIME_VERSION, order.hash, `${order.threads}`, model.single.bytes, model.batched?.bytes ?? ''];
    const cacheable = cacheDir && device === 'cpu' && order.bytes >= CACHED_BYTES;
    const cache = cacheable ? new CacheEntry<Plan>(cacheDir, identity) : undefined;
    try {
      const cached = cache?.read();
      if (cached) return await this.#reopen('open cached', cache!.modelPath, cached);
    } catch (error) {
      this.#warnings.push(`A cached model could not be read, and is made again: ${causeOf(error)}`);
    }
    if (known) return this.#reopen('create', graphFor(model, known.batching), known);

    const findings = await examine(model, model.inputs, order, this.#sessions);
    this.#sessions.release(findings.session);
    const graph = graphFor(model, findings.plan.batching);
    const best =
      (cache && (await this.#save(cache, graph, findings))) ?? (await this.#withThreads(graph, findings)) ?? findings;
    await this.#serve(best.session, best.plan);
    return best.plan;
  }

  async #serve(session: Session, { batching, passRows }: Plan): Promise<Passes> {
    this.#sessions.release(session);
    this.#whole = { passes: new Passes(session, batching, passRows), passRows };
    // TensorRT builds its engine again for a pass that is larger than any before.
    if (kindOf(session.device) === 'tensorrt') await this.#warmUp(this.#whole.passes, passRows);
    return this.#whole.passes;
  }

  /**
   * ONNX Runtime runs every node whichever outputs it is asked for, so fewer outputs get a session of their own. A pass
   * waits while it is created, which rules out large models and GPUs.
   */
  async #narrowed(outputs: readonly string[]): Promise<Passes> {
    const { passes: whole, passRows } = this.#whole!;
    const { device, bytes } = this.order;
    const graph = device === 'cpu' && bytes < CACHED_BYTES && narrowTo(graphFor(this.model, whole.batching), outputs);
    if (!graph || this.#byOutputs.size >= MAX_NARROWED) return whole;
    const narrow = new Passes(await this.#sessions.create('create', graph, { device }), whole.batching, passRows);
    const rows = [sampleRows(this.model.inputs, PAD_ROWS, 'positive')];
    try {
      const same = areIdentical(joinRows(narrow.run(rows, outputs)), joinRows(whole.run(rows, outputs)));
      return same ? narrow : whole;
    } catch {
      // A model that fails on these rows may well run on real ones.
      return whole;
    }
  }

  /** Opens a graph that has been examined before. */
  async #reopen(timingName: string, source: GraphSource | string, plan: Plan): Promise<Plan> {
    const session = await this.#sessions.create(timingName, source, {
      device: this.order.device,
      threads: plan.threads,
    });
    const passes = await this.#serve(session, plan);
    await this.#warmUp(passes, 1);
    return plan;
  }

  async #warmUp(passes: Passes, count: number): Promise<void> {
    const names = this.model.outputs.map(({ name }) => name);
    const rows = repeatRows(sampleRows(this.model.inputs, 1, 'binary'), count);
    // A model that fails on these rows may well run on real ones.
    await timed(this.#sessions.timings, 'warm-up', () => passes.run([rows], names)).catch(() => undefined);
  }

  /** Caches the optimised model and changes to that copy. A cache that fails only makes the next load slower. */
  async #save(cache: CacheEntry<Plan>, graph: GraphSource, findings: Findings): Promise<Findings | undefined> {
    let copy: Findings | undefined;
    try {
      await cache.write(async (saveAs) => {
        await this.#sessions.create('write cache', graph, { device: 'cpu', saveAs });
        this.#sessions.release(findings.session);
        copy = (await this.#withThreads(saveAs, findings)) ?? (await this.#ifSame(saveAs, 1, findings));
        if (!copy) throw new Error('its copy could not be shown to give the same results');
        return copy.plan;
      });
    } catch (error) {
      this.#warnings.push(`The optimised model could not be cached: ${causeOf(error)}`);
    }
    return copy;
  }

  async #withThreads(source: GraphSource | string, findings: Findings): Promise<Findings | undefined> {
    const { device, bytes, threads } = this.order;
    return device === 'cpu' && bytes >= THREADED_BYTES && threads > 1
      ? this.#ifSame(source, threads, findings)
      : undefined;
  }

  /** Another session for the same graph, provided that it changes no bit of any result. */
  async #ifSame(source: GraphSource | string, threads: number, findings: Findings): Promise<Findings | undefined> {
    const { plan, reference } = findings;
    if (!reference) return undefined;
    const session = await this.#sessions.create('create', source, { device: 'cpu', threads });
    const same = await timed(this.#sessions.timings, 'verify', () =>
      givesSameBits(session, findings.session, plan, reference),
    );
    return same ? { session, plan: { ...plan, threads }, reference } : undefined;
  }
}

function shapeKeyOf(inputs: readonly Tensor[]): string {
  return inputs.map(({ shape }) => shape.slice(1).join()).join(' ');
}

/** Integer constants stay in, as they hold shapes and axes. */
function structureOf({ single, batched }: Model): string {
  const model = decodeModel((batched ?? single).bytes);
  for (const tensor of tensorsIn(model)) {
    if (tensor.dataType !== ELEMENT_TYPES.float32 && tensor.dataType !== ELEMENT_TYPES.float16) continue;
    delete tensor.rawData;
    delete tensor.floatData;
    delete tensor.externalData;
  }
  const outline = encodeModel({ ...model, metadataProps: [] });
  return createHash('sha256')
    .update(batched ? 'many' : 'one')
    .update(outline)
    .digest('hex');
}
