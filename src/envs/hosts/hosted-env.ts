/**
 * A group whose environments are in a host. It has no host until its first reset, and none again once that host is
 * lost. Each episode that was in it then fails: at once if it is in the pending call, or else at its next step.
 */
import { SlotList } from '../../core/columns.js';
import { createMessage, WireError } from '../../wire/message.js';
import type { Frame, Isolation, VectorEnv } from '../contract.js';
import type { Fault, GroupState } from '../group-state.js';
import type { Call } from './bare.js';
import { Exchange } from './exchange.js';
import { Loss, type Answer, type Host } from './host.js';
import type { Description, Notes } from './protocol.js';
import { Rows } from './rows.js';

/** A host, which can be closed at once. `ready` gives the fault that kept it from starting, if there was one. */
export type StartHost = () => { host: Host; ready: Promise<Fault | undefined> };

export class HostedEnv implements VectorEnv {
  #counters: Record<string, number> | undefined;
  readonly #rows: Rows;
  /** For each slot whose episode went with its host, the fault that it is owed. */
  readonly #owed: (Fault | undefined)[];
  readonly #survivors: SlotList;
  /** Those of the present host, and that of the pending call. */
  #exchanges: Record<Call, Exchange> | undefined;
  #exchange: Exchange | undefined;
  #done: (() => void) | undefined;
  #sentMs = 0;
  #host: Host | undefined;
  #closed = false;
  #cpuMs = { lostHosts: 0, host: 0 };

  constructor(
    private readonly state: GroupState,
    private readonly isolation: Isolation,
    private readonly description: Pick<Description, 'multiAgent' | 'bare'>,
    private readonly startHost: StartHost,
    /** Is offered the host at the end, unless something has gone wrong in it, and says whether it has taken it. */
    private keep?: (host: Host) => boolean,
  ) {
    this.#rows = new Rows(state, description.multiAgent);
    this.#owed = Array<Fault | undefined>(state.slots).fill(undefined);
    this.#survivors = new SlotList(state.slots);
  }

  async reset(slots: SlotList): Promise<void> {
    if (this.#host?.loss) this.#lose(this.#host.loss, []);
    const used = this.#host;
    const fault = used ? undefined : await this.#start();
    for (let row = 0; row < slots.count; row++) this.#owed[slots.slots[row]!] = fault;
    await this.#call('reset', slots);

    // Some simulators start only once in a process, so a host of one's own is replaced when it cannot make another.
    const { state } = this;
    if (used && state.slots === 1 && state.faults[0]?.phase === 'start' && state.faults[0].kind === 'error') {
      state.faults[0] = undefined;
      state.ended[0] = 0;
      await used.close();
      await this.reset(slots);
    }
  }

  step(slots: SlotList): Promise<void> {
    return this.#call('step', slots);
  }

  /** Only the Python host knows this message. */
  async render(slot: number): Promise<Frame | undefined> {
    const answer = await this.#host!.ask({ type: 'render', slot }, 'step');
    if (answer instanceof Loss) throw new Error(`the environment ${answer.cause}`);
    const { error, fps } = answer.header as { error?: string; fps?: number };
    if (error !== undefined) throw new Error(error);
    const [pixels] = answer.tensors;
    return pixels && { height: pixels.shape[0]!, width: pixels.shape[1]!, data: pixels.data as Uint8Array, fps };
  }

  counters(): Record<string, number> | undefined {
    return this.#counters;
  }

  get pid(): number | undefined {
    return this.#host?.pid;
  }

  usage(): { cpuMs: number; memoryBytes: number } {
    return { cpuMs: this.#cpuMs.lostHosts + this.#cpuMs.host, memoryBytes: this.#host?.memoryBytes ?? 0 };
  }

  async close(): Promise<void> {
    this.#closed = true;
    if (this.#host?.idle && this.keep?.(this.#host)) this.#host = undefined;
    await this.#host?.close();
  }

  async #start(): Promise<Fault | undefined> {
    if (this.#closed) return CLOSED;
    const { host, ready } = this.startHost();
    this.#host = host;
    const fault = await ready;
    if (this.#closed && !fault) return CLOSED;
    if (fault) {
      await host.close();
      this.#host = undefined;
      return this.#closed ? CLOSED : fault;
    }
    const { freshInstance, ownProcess, pinned, counters } = this.isolation;
    const { slots } = this.state;
    const exchange = (call: Call): Exchange => new Exchange(call, this.#rows, this.description.bare);
    this.#exchanges = { reset: exchange('reset'), step: exchange('step') };
    host.send(
      createMessage({ type: 'start', slots, freshInstance, ownProcess, pinned, counters, dtypes: this.#rows.dtypes })
        .bytes,
    );
    return undefined;
  }

  /** The usual call makes one promise, and no closure: the call's state is kept here, as calls never overlap. */
  #call(call: Call, asked: SlotList): Promise<void> {
    if (this.#settle(asked).count === 0 || !this.#host) return Promise.resolve();
    this.#exchange = this.#exchanges![call];
    return new Promise(this.#send);
  }

  readonly #send = (done: () => void): void => {
    const exchange = this.#exchange!;
    const request = exchange.request(this.#survivors, exchange.call === 'step' ? this.#final() : undefined);
    this.#done = done;
    this.#sentMs = performance.now();
    this.#host!.call(request, exchange.call, this.#receive);
  };

  readonly #receive = (answer: Answer | Loss): void => {
    const slots = this.#survivors;
    const exchange = this.#exchange!;
    if (answer instanceof Loss) {
      this.#lose(answer, [...slots.slots.subarray(0, slots.count)]);
      this.#settle(slots);
      return this.#done!();
    }
    try {
      const result = exchange.read(answer, slots.count);
      this.#rows.store(result, slots, this.#sentMs);
      if (exchange.call === 'step') this.state.parts?.fill(undefined);
      if (exchange.call === 'reset') this.#counters = exchange.notes?.counters;
      if (exchange.notes) this.#note(exchange.notes, exchange.call, slots);
      const cpuSeconds = result.cpuSeconds?.[0];
      // A host that does not report its CPU time is taken to have been busy throughout.
      if (cpuSeconds === undefined) this.#cpuMs.host += performance.now() - this.#sentMs;
      else this.#cpuMs.host = Number(cpuSeconds) * 1000;
      this.#done!();
    } catch (error) {
      void this.#host!.reject(error as Error, exchange.call).then(this.#receive);
    }
  };

  /** Fails the slots that are owed a fault, and returns the rest. */
  #settle({ slots, count }: SlotList): SlotList {
    const survivors = this.#survivors;
    survivors.count = 0;
    for (let row = 0; row < count; row++) {
      const slot = slots[row]!;
      const fault = this.#owed[slot];
      if (fault) this.state.fail(slot, fault);
      else survivors.push(slot);
    }
    return survivors;
  }

  /** The slots whose episodes the loop will cut after this step, if there are any. */
  #final(): number[] | undefined {
    const { step, maxSteps } = this.state;
    if (maxSteps === Infinity) return undefined;
    const { slots, count } = this.#survivors;
    let final: number[] | undefined;
    for (let row = 0; row < count; row++) if (step[slots[row]!]! + 1 >= maxSteps) (final ??= []).push(slots[row]!);
    return final;
  }

  #note({ errors, endings, timings }: Notes, call: Call, { slots, count }: SlotList): void {
    const asked = slots.subarray(0, count);
    const stray = [...errors, ...endings, ...timings].find(({ slot }) => !asked.includes(slot));
    if (stray) throw new WireError(`its result speaks of slot ${stray.slot}, which was not in the request`);
    for (const { slot, ms } of timings) this.state.timeParts(slot, ms);
    for (const { slot, metrics, score } of endings) {
      if (metrics && Object.keys(metrics).length > 0) this.state.metrics[slot] = metrics;
      this.state.score[slot] = score ?? NaN;
    }
    if (errors.length > 0) this.keep = undefined;
    for (const { slot, starting, suspect, setback, message, detail } of errors) {
      const kind = setback ? 'setback' : suspect ? 'fatal' : 'error';
      this.state.fail(slot, { kind, phase: starting ? 'start' : call, message, detail });
    }
  }

  /** Blames the slot that the host was in; failing that, those that it was working on; and if it was idle, all. */
  #lose({ cause, detail, phase, slot, setback }: Loss, working: number[]): void {
    const suspects = phase && (working.includes(slot) ? [slot] : working);
    const kind = setback ? 'setback' : 'fatal';
    const fault: Fault = { kind, phase: phase ?? 'step', message: `The environment ${cause}.`, detail };
    const bystander: Fault = { kind: 'bystander', phase: fault.phase, message: `Another environment ${cause}.` };
    for (let each = 0; each < this.state.slots; each++) {
      this.#owed[each] ??= this.#closed ? CLOSED : !suspects || suspects.includes(each) ? fault : bystander;
    }
    this.#host = undefined;
    this.#cpuMs = { lostHosts: this.#cpuMs.lostHosts + this.#cpuMs.host, host: 0 };
  }
}

const CLOSED: Fault = { kind: 'bystander', phase: 'step', message: 'The environment was closed.' };
