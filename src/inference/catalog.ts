import { InputError, messageOf, StepwellError } from '../core/errors.js';
import { SMALL_PASS_MS, type ServedPolicy, type Timing } from '../core/inference.js';
import type { Log } from '../core/log.js';
import { freeMemoryBytes } from '../core/memory.js';
import { ticksFor } from '../core/ticks.js';
import { bytesIn } from '../policy/folders.js';
import type { PolicyDescription } from '../policy/model.js';
import { checkDeviceName, isOutOfMemory, kindOf } from './devices.js';
import { clockMs, timed, type Plan } from './lane-calls.js';
import type { Lanes } from './lane.js';
import { Pool, type PoolOptions, type Resident } from './pool.js';
import { keyOf } from './protocol.js';

/** Smaller policies share the CPU's lanes. Any other gets lanes of its own, where it can hold up nobody. */
const SHARED_BYTES = 2 ** 21;
/** While one lane's batch is on the card, the other gathers and uploads the next. */
const GPU_LANES = 2;
/** Past this, all the copies of one policy together get no further lane. */
const COPIES_BYTES = 2 ** 30;
/** A session holds the weights, a packed copy of some, and working memory. */
const footprintOf = (bytes: number): number => 2 * bytes + 2 ** 22;
const MAX_POLICIES = 64;
const MAX_OWN_POOLS = 4;
/** A policy used this recently is in use, and is released for no limit: it would only be loaded again at once. */
const IN_USE_TICKS = ticksFor(500);

export interface CatalogOptions {
  /** The server's: `auto`, or the only one that it uses. */
  device: string;
  /** What `auto` tries, the CPU first. */
  candidates: readonly string[];
  cpuLanes: number;
  memoryBytes: number;
  idleMs: number;
  cacheDir: string | undefined;
  lanes: Lanes;
  log: Log;
  locate(hash: string): Promise<string>;
  release: ((hash: string) => void) | undefined;
  nextBatch(): number;
}

/** The policies that a server has loaded: on which device, on which lanes, and for how long. */
export class Catalog {
  readonly #residents = new Map<string, Resident>();
  readonly #loading = new Map<string, Promise<Resident>>();
  readonly #releasing = new Set<Promise<void>>();
  readonly #onTick: (() => void)[] = [];
  /** What `auto` chose, by hash, for as long as the policy stays loaded there. */
  readonly #choices = new Map<string, Resident>();
  readonly #poolOptions: PoolOptions;
  readonly #shared: Pool;
  readonly #ownPools = new Set<Pool>();

  constructor(private readonly options: CatalogOptions) {
    this.#poolOptions = {
      ...options,
      hasRoomFor: ({ order, holders }) =>
        order.bytes * (holders.size + 1) <= COPIES_BYTES &&
        this.#heldBytes() + footprintOf(order.bytes) <= options.memoryBytes,
    };
    this.#shared = new Pool(options.cpuLanes, this.#poolOptions);
  }

  /** The policy, if it is loaded. */
  find(hash: string, device: string): Resident | undefined {
    const actual = this.#actualDevice(device);
    return actual === undefined ? undefined : this.#residents.get(keyOf(hash, actual));
  }

  async load(hash: string, device: string, like?: string): Promise<ServedPolicy<PolicyDescription>> {
    checkDeviceName(device);
    const actual = this.#actualDevice(device);
    if (actual === undefined) {
      throw new InputError(
        `The job asks for the device ${device}, but the inference server was started with --device ` +
          `${this.options.device}. Leave --device out of the job, or start a server with --device ${device}.`,
      );
    }
    const startMs = clockMs();
    const timings: Timing[] = [];
    const policy = await (actual === 'auto' ? this.#choose(hash, timings) : this.#ensure(hash, actual, timings, like));
    policy.idleTicks = 0;
    policy.onIdle = undefined;
    const { batching, reproducible, notes, rowMs } = policy.loaded.plan;
    return {
      hash,
      description: policy.loaded.description,
      // Without the card's number, so that a job that is pinned to it can use every server of the kind.
      device: device === 'auto' ? kindOf(policy.order.device) : device,
      batching,
      reproducible,
      notes,
      rowMs,
      load: timings.map((timing) => ({ ...timing, startMs: timing.startMs - startMs })),
    };
  }

  /** Releases the policy as soon as no request waits for it. */
  async unload(hash: string, device: string): Promise<void> {
    await this.#loading.get(keyOf(hash, this.#actualDevice(device) ?? device))?.catch(() => undefined);
    this.find(hash, device)?.pool.collect();
    const policy = this.find(hash, device);
    if (!policy) return;
    if (policy.idle) this.#release(policy);
    else policy.onIdle = () => this.#release(policy);
  }

  tick(): void {
    this.#shared.tick();
    for (const pool of this.#ownPools) {
      pool.tick();
      if (pool.empty) this.#ownPools.delete(pool);
    }
    this.#makeRoom(0);
    for (const resume of this.#onTick.splice(0)) resume();
  }

  #actualDevice(asked: string): string | undefined {
    const { device } = this.options;
    if (device === 'auto') return asked;
    return asked === 'auto' || asked === device || asked === kindOf(device) ? device : undefined;
  }

  async #choose(hash: string, timings: Timing[]): Promise<Resident> {
    const known = this.#choices.get(hash);
    if (known) return known;
    return this.#once(keyOf(hash, 'auto'), async () => {
      let chosen = await this.#ensure(hash, 'cpu', timings);
      const { plan } = chosen.loaded;
      const { maxLanes } = chosen;
      const worthTrying = plan.batching !== 'single' && plan.oneRowMs > SMALL_PASS_MS;
      for (const device of worthTrying ? this.options.candidates.slice(1) : []) {
        try {
          const onTrial = !this.#residents.has(keyOf(hash, device));
          const gpu = await timed(timings, `try ${device}`, () => this.#ensure(hash, device, []));
          if (beats(gpu.loaded.plan, plan, maxLanes)) {
            chosen = gpu;
            break;
          }
          // A learner may need the card's memory.
          if (onTrial) await this.unload(hash, device);
        } catch (error) {
          this.options.log.warn({ hash, device, reason: messageOf(error) }, 'A device was passed over');
        }
      }
      // The trials may have lasted long enough for it to be released.
      chosen = await this.#ensure(hash, chosen.order.device, timings);
      this.#choices.set(hash, chosen);
      return chosen;
    });
  }

  async #ensure(hash: string, device: string, timings: Timing[], like?: string): Promise<Resident> {
    const key = keyOf(hash, device);
    try {
      return this.#residents.get(key) ?? (await this.#once(key, () => this.#loadNow(hash, device, timings, like)));
    } catch (error) {
      this.#releaseFolder(hash);
      throw error;
    }
  }

  #once(key: string, load: () => Promise<Resident>): Promise<Resident> {
    const loading = this.#loading.get(key) ?? load().finally(() => this.#loading.delete(key));
    this.#loading.set(key, loading);
    return loading;
  }

  async #loadNow(hash: string, device: string, timings: Timing[], like: string | undefined): Promise<Resident> {
    const { cpuLanes, cacheDir, log } = this.options;
    const dir = await timed(timings, 'fetch', () => this.options.locate(hash));
    const bytes = await bytesIn(dir);
    this.#makeRoom(footprintOf(bytes));
    if (footprintOf(bytes) > freeMemoryBytes()) await this.#releaseAllIdle();
    if (footprintOf(bytes) > freeMemoryBytes()) {
      const [needed, free] = [footprintOf(bytes), freeMemoryBytes()].map((size) => Math.ceil(size / 1e6));
      throw new StepwellError(`Loading this policy takes about ${needed} MB, but the inference server has ${free} MB.`);
    }
    const order = { key: keyOf(hash, device), hash, dir, bytes, device, threads: cpuLanes, cacheDir };
    const load = (): Promise<Resident> => {
      const earlier = like === undefined ? undefined : this.#residents.get(keyOf(like, device));
      if (earlier && bytes < 2 * earlier.order.bytes) return earlier.pool.load(order, earlier);
      if (device === 'cpu' && bytes < SHARED_BYTES) return this.#shared.load(order);
      const pool = new Pool(device === 'cpu' ? cpuLanes : GPU_LANES, this.#poolOptions);
      this.#ownPools.add(pool);
      return pool.load(order);
    };
    const policy = await load().catch(async (error: unknown) => {
      if (!isOutOfMemory(messageOf(error))) throw error;
      await this.#releaseAllIdle();
      return load();
    });
    this.#residents.set(order.key, policy);
    timings.push(...policy.loaded.timings);
    for (const warning of policy.loaded.warnings) log.warn({ hash }, warning);
    const { batching, notes } = policy.loaded.plan;
    log.info({ hash, device, batching, notes }, 'Loaded a policy');
    return policy;
  }

  #heldBytes(): number {
    let bytes = 0;
    for (const { order, holders } of this.#residents.values()) bytes += footprintOf(order.bytes) * holders.size;
    return bytes;
  }

  /** Releases policies, the longest idle first, that have been idle too long or stand in the way of a limit. */
  #makeRoom(neededBytes: number): void {
    const all = [...this.#residents.values()];
    let ownPools = all.filter(({ pool }) => pool !== this.#shared).length;
    for (const policy of all.sort((a, b) => b.idleTicks - a.idleTicks)) {
      const expired = policy.idleTicks >= ticksFor(this.options.idleMs);
      if (!expired && policy.idleTicks < IN_USE_TICKS) return;
      const own = policy.pool !== this.#shared;
      const crowded = this.#residents.size > MAX_POLICIES || (own && ownPools > MAX_OWN_POOLS);
      if (!expired && !crowded && this.#heldBytes() + neededBytes <= this.options.memoryBytes) continue;
      if (own) ownPools--;
      this.#release(policy);
    }
  }

  /** Waits to see which are in use, as the last job's may have been until just now, and then for the others to go. */
  async #releaseAllIdle(): Promise<void> {
    for (let tick = 0; tick < IN_USE_TICKS; tick++) await new Promise<void>((resolve) => this.#onTick.push(resolve));
    this.#makeRoom(Infinity);
    await Promise.all(this.#releasing);
  }

  #release(policy: Resident): void {
    const { key, hash, device } = policy.order;
    this.#residents.delete(key);
    if (this.#choices.get(hash) === policy) this.#choices.delete(hash);
    const releasing = policy.pool.release(policy).then(() => {
      this.#releasing.delete(releasing);
      this.#releaseFolder(hash);
    });
    this.#releasing.add(releasing);
    this.options.log.info({ hash, device }, 'Released a policy');
  }

  #releaseFolder(hash: string): void {
    const keys = [...this.#residents.keys(), ...this.#loading.keys()];
    if (!keys.some((key) => key.startsWith(keyOf(hash, '')))) this.options.release?.(hash);
  }
}

/** A pass costs a fixed part and a part for each row, so a GPU that wins on both is slower at no batch size. */
export function beats(gpu: Plan, cpu: Plan, cpuLanes: number): boolean {
  if (gpu.imprecise) return false;
  return gpu.batching !== 'single' && gpu.oneRowMs < cpu.oneRowMs && gpu.rowMs < cpu.rowMs / cpuLanes;
}
