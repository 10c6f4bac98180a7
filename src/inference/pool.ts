import { errorToData, messageOf } from '../core/errors.js';
import type { Log } from '../core/log.js';
import { TICK_MS, ticksFor } from '../core/ticks.js';
import { createMessage } from '../wire/message.js';
import type { Arrival } from './connection.js';
import { clockMs, type BatchEnd, type Loaded, type LoadOrder } from './lane-calls.js';
import type { Lane, Lanes } from './lane.js';
import { RequestQueue } from './queue.js';

/** Less work than this is not split between lanes: waking a second one costs about as much. */
const SHORTEST_BATCH_MS = 0.05;
/** A batch stops growing at a full pass or this much work, whichever is more, so that other policies get their turn. */
const LONGEST_BATCH_MS = 2;
/** Lanes are added when requests had to wait and those there are were busy for this share of the time. */
const BUSY_SHARE = 0.5;
/** A lane that has run a batch this recently is kept clear of loads. */
const SERVING_TICKS = 2;
const IDLE_LANE_TICKS = ticksFor(60_000);

export interface PoolOptions {
  lanes: Lanes;
  log: Log;
  nextBatch(): number;
  /** Whether memory allows one more copy of the policy. */
  hasRoomFor(policy: Resident): boolean;
}

/** A loaded policy. */
export class Resident {
  readonly queue = new RequestQueue();
  /** The lanes that have it, or are loading it. */
  readonly holders = new Set<Lane>();
  runningRows = 0;
  idleTicks = 0;
  /** Lane time that it has had, for taking turns. */
  usedMs = 0;
  /** Whether a request has had to wait for a lane since the last tick. */
  waited = false;
  /** Called whenever its last request has been answered. */
  onIdle: (() => void) | undefined;

  constructor(
    readonly order: LoadOrder,
    readonly loaded: Loaded,
    readonly pool: Pool,
    public maxLanes: number,
  ) {}

  get idle(): boolean {
    return this.queue.rows + this.runningRows === 0;
  }
}

/** Some lanes, and the policies that they serve. It forms the batches, and adds lanes as the load calls for them. */
export class Pool {
  /** Each lane, with the ticks since it last ran a batch. */
  readonly #lanes = new Map<Lane, number>();
  readonly #policies = new Set<Resident>();
  #dispatching = false;
  #busyMs = 0;
  #turnMs = 0;

  constructor(
    private readonly maxLanes: number,
    private readonly options: PoolOptions,
  ) {}

  get empty(): boolean {
    return this.#lanes.size === 0;
  }

  /** A new version of `like` takes its plan and its lanes: that costs them little, and starts no thread. */
  async load(order: LoadOrder, like?: Resident): Promise<Resident> {
    this.collect();
    const inherited = [...(like?.holders ?? [])].sort((a, b) => Number(a.busy) - Number(b.busy));
    const lane = inherited.shift() ?? this.#laneForLoading();
    try {
      const loaded = await lane.call('load', like ? withPlanOf(like, order) : order);
      // Threads that share a pass already use the cores that further lanes would.
      const policy = new Resident(order, loaded, this, loaded.plan.threads > 1 ? 1 : this.maxLanes);
      policy.holders.add(lane);
      this.#policies.add(policy);
      for (const other of inherited.slice(0, policy.maxLanes - 1))
        if (this.#lanes.has(other)) this.#copy(policy, other);
      return policy;
    } finally {
      this.#shed();
      this.#dispatch();
    }
  }

  /** Only for a policy with no request waiting or running. */
  async release(policy: Resident): Promise<void> {
    this.#policies.delete(policy);
    await Promise.all([...policy.holders].map((lane) => this.#drop(policy, lane)));
  }

  push(policy: Resident, request: Arrival): void {
    policy.queue.push(request);
    policy.idleTicks = 0;
    // A policy that was idle has saved up no turns.
    policy.usedMs = Math.max(policy.usedMs, this.#turnMs);
    if (this.#dispatching) return;
    this.#dispatching = true;
    // Waits for the rest of what the sockets already hold, so that requests that came together run together.
    setImmediate(() => {
      this.#dispatching = false;
      this.#dispatch();
    });
  }

  /** Learns of the batches that have ended without waking this thread. */
  collect(): void {
    for (const lane of this.#lanes.keys()) lane.collect();
  }

  tick(): void {
    this.collect();
    let serving = 0;
    for (const [lane, idleTicks] of this.#lanes) {
      this.#lanes.set(lane, idleTicks + 1);
      if (idleTicks === 0) serving++;
    }
    const busy = this.#busyMs >= BUSY_SHARE * TICK_MS * serving;
    this.#busyMs = 0;
    for (const policy of this.#policies) {
      if (busy && policy.waited) this.#spread(policy);
      policy.waited = policy.queue.rows > 0;
      policy.idleTicks = policy.idle ? policy.idleTicks + 1 : 0;
      for (const lane of policy.holders) {
        if (policy.holders.size > 1 && !lane.busy && this.#lanes.get(lane)! > IDLE_LANE_TICKS)
          void this.#drop(policy, lane);
      }
    }
    this.#shed();
  }

  #addLane(): Lane {
    const lane = this.options.lanes.take();
    this.#lanes.set(lane, SERVING_TICKS + 1);
    return lane;
  }

  /** Creating a session blocks its thread, so loads get one lane beyond the limit when all the others are serving. */
  #laneForLoading(): Lane {
    const [idlest] = [...this.#lanes].sort(([, a], [, b]) => b - a);
    return idlest && (idlest[1] > SERVING_TICKS || this.#lanes.size > this.maxLanes) ? idlest[0] : this.#addLane();
  }

  /** Doubles the lanes that have the policy, as far as the limits allow. */
  #spread(policy: Resident): void {
    const wanted = Math.min(policy.holders.size * 2, policy.maxLanes);
    while (policy.holders.size < wanted && this.options.hasRoomFor(policy)) {
      const others = [...this.#lanes.keys()].filter((lane) => !policy.holders.has(lane));
      const lane =
        others.find(({ busy }) => !busy) ?? (this.#lanes.size < this.maxLanes ? this.#addLane() : others[0]!);
      this.#copy(policy, lane);
    }
  }

  #copy(policy: Resident, lane: Lane): void {
    policy.holders.add(lane);
    void lane.call('load', withPlanOf(policy, policy.order)).then(
      () => this.#dispatch(),
      (error) => {
        policy.holders.delete(lane);
        policy.maxLanes = policy.holders.size;
        this.options.log.warn({ hash: policy.order.hash, reason: messageOf(error) }, 'A policy gets no further lane');
        this.#dispatch();
      },
    );
  }

  #drop(policy: Resident, lane: Lane): Promise<void> {
    policy.holders.delete(lane);
    const dispatch = (): void => this.#dispatch();
    return lane.call('release', policy.order.key).then(dispatch, dispatch);
  }

  /** Gives back the lanes that hold nothing. */
  #shed(): void {
    for (const lane of this.#lanes.keys()) {
      const holding = [...this.#policies].some(({ holders }) => holders.has(lane));
      if (holding || lane.busy) continue;
      this.#lanes.delete(lane);
      this.options.lanes.giveBack(lane);
    }
  }

  #dispatch(): void {
    this.collect();
    for (const lane of this.#lanes.keys()) {
      while (!lane.busy) {
        let next: Resident | undefined;
        for (const policy of this.#policies) {
          if (policy.queue.rows > 0 && policy.holders.has(lane) && (!next || policy.usedMs < next.usedMs))
            next = policy;
        }
        if (!next) break;
        this.#run(next, lane, rowsForOneLane(next));
      }
    }
    for (const policy of this.#policies) {
      if (policy.queue.rows === 0) continue;
      policy.waited = true;
      for (const lane of policy.holders) lane.watch();
    }
  }

  #run(policy: Resident, lane: Lane, enoughRows: number): void {
    const batch = policy.queue.take(enoughRows);
    if (batch.length === 0) return;
    const { key, hash } = policy.order;
    const rows = batch.reduce((sum, request) => sum + request.rows, 0);
    const frames = [batch[0]!.route.headingFor(key, this.options.nextBatch())];
    for (const { frame } of batch) frames.push(frame);
    const startMs = clockMs();
    policy.runningRows += rows;
    this.#turnMs = policy.usedMs;
    this.#lanes.set(lane, 0);
    const end = (endMs: number): void => {
      policy.runningRows -= rows;
      policy.usedMs += endMs - startMs;
      this.#busyMs += endMs - startMs;
      this.#lanes.set(lane, 0);
      if (policy.idle) policy.onIdle?.();
      this.#dispatch();
    };
    const onEnd = ({ endMs, notes, answers }: BatchEnd): void => {
      for (const note of notes) {
        if (policy.loaded.plan.notes.includes(note)) continue;
        policy.loaded.plan.notes.push(note);
        this.options.log.warn({ hash }, note);
      }
      end(endMs);
      batch.forEach(({ asker }, index) => asker.answer(answers[index] && { bytes: answers[index] }));
    };
    lane.forward(frames, onEnd, (error) => {
      for (const { id, asker } of batch) asker.answer(createMessage({ type: 'error', id, error: errorToData(error) }));
      end(clockMs());
    });
    if (batch.some(({ asker }) => asker.heldUp())) lane.watch();
  }
}

function withPlanOf({ loaded: { plan, structure } }: Resident, order: LoadOrder): LoadOrder {
  return { ...order, known: { plan, structure } };
}

/** An even share of all the policy's work, so that no lane takes everything just before another frees up. */
function rowsForOneLane({ queue, runningRows, holders, loaded: { plan } }: Resident): number {
  const share = Math.max((queue.rows + runningRows) / holders.size, SHORTEST_BATCH_MS / plan.rowMs);
  return Math.min(share, Math.max(plan.passRows, LONGEST_BATCH_MS / plan.rowMs));
}
