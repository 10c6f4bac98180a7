/**
 * One job's trajectories on one thread. Nothing leaves before its episode has ended well, and all earlier episodes of
 * its shard have ended, so what is written is in order and never has to be taken back.
 *
 *   running ──▶ ended, and waiting for earlier ones ──▶ ready ──▶ in a part ──▶ written
 *      └──▶ failed, and forgotten
 */
import { tmpdir } from 'node:os';
import type { EpisodeBlock, EpisodeRange } from '../core/episodes.js';
import type { PolicyRef, Settings } from '../core/job.js';
import { fieldsOf } from '../core/spaces.js';
import type { EnvSource } from '../envs/contract.js';
import { DirectWriter } from '../runs/direct-writer.js';
import { packPart, stagedPath, unwritable } from '../runs/parts.js';
import { encodeTrajectories } from '../runs/trajectory-file.js';
import type { OpenShard } from './backlog.js';
import { GroupRecording, type TrailKeeper } from './group-recording.js';
import type { GroupView, Output } from './group.js';
import { Part } from './part.js';
import type { GroupPlan } from './plan.js';
import { SpillFile } from './spill.js';
import { ROLES, stepLayout } from './step-columns.js';
import { PagePool, type Trail } from './trails.js';

/** Memory for waiting rows. It grows with the slots, so that what moves to disk does so in pieces worth a write. */
const POOL_BYTES = { least: 32 * 2 ** 20, most: 192 * 2 ** 20, perSlot: 48 * 2 ** 10 };
/** An episode holds a page however short it is, so this many are written without waiting for a part's worth of rows. */
const MAX_READY_EPISODES = 4096;

export interface RecordedShard extends EpisodeRange {
  /** The task's. */
  id: string;
  ticket: number;
  reruns: number;
  policy: PolicyRef;
}

export interface RecordingOptions {
  source: Pick<EnvSource, 'agents' | 'multiAgent'>;
  settings: Settings;
  plan: GroupPlan;
  /** The run folder, if it is on this machine. Parts are then staged from here, which saves five copies of each. */
  dir?: string;
  deliver(parcel: { kind: 'trajectories'; ticket: number; bytes: Uint8Array }): Promise<void>;
}

interface Ended {
  episode: number;
  rows: number;
  trails: (Trail | undefined)[];
}

interface ShardLog {
  shard: RecordedShard;
  spill: SpillFile;
  waiting: Map<number, Ended>;
  /** The first episode that is not yet ready. */
  next: number;
  ready: Ended[];
  readyRows: number;
  parts: number;
  queued: boolean;
}

export class Recording implements TrailKeeper {
  readonly pools: readonly PagePool[];
  readonly multiAgent: boolean;
  readonly #part: Part;
  readonly #writer = new DirectWriter();
  readonly #about: object;
  readonly #logs = new Map<number, ShardLog>();
  /** The writes that are queued. They take turns, as they share the part. After a failure it stays rejected. */
  #writing: Promise<void> = Promise.resolve();
  readonly #maxUnwrittenRows: number;
  #unwrittenRows = 0;
  #unwrittenEpisodes = 0;
  #failed = false;

  constructor(private readonly options: RecordingOptions) {
    const { plan } = options;
    const { agents, multiAgent } = options.source;
    const { env, envArgs, resetOptions, maxSteps, seed } = options.settings;
    // A discrete action is applied as it was sampled.
    const boxes = agents.some(({ actionSpace }) => fieldsOf(actionSpace).some(({ space }) => space.type === 'box'));
    const roles = ROLES.filter((role) => boxes || role !== 'sampled_action');
    const slots = plan.groups * plan.slotsPerGroup;
    const bytes = Math.min(POOL_BYTES.most, Math.max(POOL_BYTES.least, slots * POOL_BYTES.perSlot));
    this.multiAgent = multiAgent;
    this.pools = agents.map((agent) => new PagePool(stepLayout(agent, roles), slots, bytes / agents.length));
    this.#part = new Part(this.pools, multiAgent ? agents.map(({ name }) => name) : undefined);
    this.#maxUnwrittenRows = Math.max(2 * this.#part.capacity, this.pools[0]!.step.length / 2);
    this.#about = { env, envArgs, resetOptions, maxSteps, seed, multiAgent, agents, byAgent: this.#part.byAgent };
  }

  readonly createOutput = (group: GroupView): Output => new GroupRecording(group, this);

  /** Records what `play` plays, and resolves once all is written. A shard has a file even if it has no rows. */
  async record(shard: RecordedShard, play: () => Promise<EpisodeBlock>): Promise<EpisodeBlock> {
    const log: ShardLog = {
      ...{ shard, spill: new SpillFile(this.options.dir ?? tmpdir()), waiting: new Map(), next: shard.first },
      ...{ ready: [], readyRows: 0, parts: 0, queued: false },
    };
    this.#logs.set(shard.ticket, log);
    try {
      const block = await play();
      this.#advance(log, block);
      await this.#enqueue(() => this.#write(log, true));
      return block;
    } finally {
      this.#logs.delete(shard.ticket);
      await this.#writing.catch(() => undefined);
      log.spill.close();
    }
  }

  ready(): Promise<unknown> | undefined {
    const behind = this.#unwrittenRows > this.#maxUnwrittenRows || this.#unwrittenEpisodes > MAX_READY_EPISODES;
    return this.#failed || behind ? this.#writing : undefined;
  }

  spillOf({ shard }: OpenShard): SpillFile {
    return this.#logs.get(shard.ticket)!.spill;
  }

  keep({ shard, block }: OpenShard, episode: number, trails: (Trail | undefined)[]): void {
    const log = this.#logs.get(shard.ticket)!;
    const rows = trails.reduce((sum, trail) => sum + (trail ? trail.rows - 1 : 0), 0);
    log.waiting.set(episode, { episode, rows, trails });
    this.#advance(log, block);
    if (log.queued || !this.#fillsPart(log)) return;
    log.queued = true;
    void this.#enqueue(() => this.#write(log, false));
  }

  #advance(log: ShardLog, { first, seeds, details }: EpisodeBlock): void {
    for (; log.next < first + seeds.length; log.next++) {
      const ended = log.waiting.get(log.next);
      if (!ended && !details.get(log.next - first)?.failure) return;
      if (!ended) continue;
      log.waiting.delete(log.next);
      log.ready.push(ended);
      log.readyRows += ended.rows;
      this.#unwrittenRows += ended.rows;
      this.#unwrittenEpisodes++;
    }
  }

  #fillsPart({ ready, readyRows }: ShardLog): boolean {
    return readyRows >= this.#part.capacity || ready.length >= MAX_READY_EPISODES;
  }

  #enqueue(write: () => Promise<void>): Promise<void> {
    this.#writing = this.#writing.then(write);
    this.#writing.catch(() => (this.#failed = true));
    return this.#writing;
  }

  /** An episode is cut only if it is longer than a part. */
  async #write(log: ShardLog, last: boolean): Promise<void> {
    const part = this.#part;
    while (this.#fillsPart(log) || (last && (log.ready.length > 0 || log.parts === 0))) {
      let taken = 0;
      for (const { episode, rows, trails } of log.ready) {
        if (taken > 0 && part.rows + rows > part.capacity) break;
        part.begin(episode, trails);
        while (!part.fill()) await this.#flush(log);
        log.readyRows -= rows;
        taken++;
      }
      log.ready.splice(0, taken);
      this.#unwrittenEpisodes -= taken;
      await this.#flush(log);
    }
    log.queued = false;
  }

  async #flush(log: ShardLog): Promise<void> {
    const { dir } = this.options;
    const { id, ticket, reruns, policy } = log.shard;
    const part = this.#part;
    const pieces = encodeTrajectories(part.leaves(policy), part.rows, this.#about);
    const partId = { rerun: reruns, part: log.parts++ };
    if (dir === undefined) {
      await this.options.deliver({ kind: 'trajectories', ticket, bytes: packPart(partId, pieces) });
    } else {
      await this.#writer.write(stagedPath(dir, id, partId), pieces).catch((error: unknown) => {
        throw unwritable(dir, error);
      });
    }
    this.#unwrittenRows -= part.rows;
    part.clear();
  }
}
