/**
 * One thread's checks of one job. It notes some of the job's episodes as they are played, and replays them on an
 * instance of its own before their shard is handed in:
 *
 *   a policy's first episodes    over and over, to age the instance. The very first is followed a step behind
 *   those of later shards        as a share of the time allows, and then an early episode again
 *   one that failed for good     on a new instance, in case its neighbours were the cause
 */
import type { Doubt, ReplayReport, TranscriptData, Verdict } from '../../core/checks.js';
import { InputError } from '../../core/errors.js';
import { Turns } from '../../core/promises.js';
import { fitting, MAX_REFERENCE_BYTES } from '../../core/references.js';
import { seedAt } from '../../core/seeds.js';
import type { Isolation } from '../../envs/contract.js';
import type { Shard } from '../backlog.js';
import type { GroupView, Output } from '../group.js';
import type { EnvCost } from '../plan.js';
import { age, AGEING_MS, unproven, type Ageing, type Replayed } from './ageing.js';
import { harmless, noiseIn, type Subject } from './examine.js';
import { Player, withPlayer } from './player.js';
import { findMismatch } from './references.js';
import { Transcriber } from './transcriber.js';
import { isMetric, Transcript } from './transcript.js';

/** Later shards' checks take this share of a thread's time. */
const SHARE_OF_TIME = 0.01;
/** Where steps are this cheap they start with some time in hand, so that a small job is replayed whole. */
const CHEAP = { stepMs: 0.05, inHandMs: 100 };
/** A later check waits until it has at least this much, and twice what the last one needed if that was too little. */
const LEAST_MS = { hosted: 60, inThread: 10 };
/** Of one shard. */
const MAX_EPISODES = 64;
/** For the references, on a worker that joins. */
const JOINING_MS = 1000;
/** This many failed episodes are replayed however long that takes. */
const FIRST_FAILURES = 3;

export interface ReplayOptions {
  subject: Subject;
  verdict: Verdict;
  cost: EnvCost;
  /** They share the time for ageing. */
  policies: number;
}

/** Ends a shard early: what it would give cannot be trusted. */
class Doubted extends Error {
  constructor(readonly doubt: Doubt) {
    super('A replay went differently.');
  }
}

export class Replays {
  readonly #transcriber: Transcriber;
  readonly #isolation: Isolation;
  readonly #ignored: Set<string>;
  readonly #player: Player;
  readonly #turns = new Turns();
  readonly #startMs = performance.now();
  /** An episode that has passed. Should it ever differ, the environment has changed or the instance has. */
  #early: Transcript | undefined;
  #joined: Promise<void> = Promise.resolve();
  #seenReferences = 0;
  #hasFollowed = false;
  #spentMs: number;
  #neededMs: number;
  #episodes: number;
  #failures = 0;

  constructor(private readonly options: ReplayOptions) {
    const { subject, verdict, cost } = options;
    const isCheap = cost.stepMs < CHEAP.stepMs;
    this.#isolation = { ...verdict.isolation, ownCopy: true };
    // Among the job's own instances, a module's replay also meets what they have left in its top level.
    this.#player = new Player(subject, {
      ...(subject.source.hosted ? this.#isolation : verdict.isolation),
      counters: subject.instances !== 'new',
    });
    this.#transcriber = new Transcriber({ retries: !verdict.isolation.ownProcess });
    this.#ignored = new Set(verdict.ignored);
    this.#spentMs = isCheap ? -CHEAP.inHandMs : 0;
    this.#neededMs = LEAST_MS[subject.source.hosted ? 'hosted' : 'inThread'];
    this.#episodes = isCheap ? MAX_EPISODES : 1;
  }

  readonly watch = (group: GroupView): Output => this.#transcriber.watch(group);

  /** Replays the references that are new to this thread. No shard is handed in until they have passed. */
  async join(references: readonly TranscriptData[]): Promise<void> {
    const { subject } = this.options;
    const unseen = references.slice(this.#seenReferences);
    const isNewcomer = this.#seenReferences === 0;
    this.#seenReferences += unseen.length;
    this.#joined = this.#joined.then(async () => {
      const mismatch = await findMismatch(subject, unseen, JOINING_MS);
      if (!mismatch) return;
      if (!mismatch.change || !isNewcomer) throw new Doubted(mismatch.doubt);
      throw new InputError(
        `This worker's environment differs from the one that the job began with: ${mismatch.change}. ` +
          'Give every worker the same files, data and packages.',
      );
    });
    const settled = this.#joined.catch(() => undefined);
    // In one thread, the job's episodes might disturb the replay.
    if (subject.exclusive || (isNewcomer && !subject.source.hosted)) await settled;
  }

  /**
   * Plays a shard with its checks. `references` are the job's so far. There is no `result` if a
   * replay went differently.
   */
  async play<T>(
    shard: Shard,
    references: readonly TranscriptData[],
    play: () => Promise<T>,
  ): Promise<{ result?: T; report?: ReplayReport }> {
    const { subject, verdict } = this.options;
    const isFirst = shard.first === 0;
    const wanted = isFirst ? MAX_EPISODES : this.#inHandMs > this.#neededMs ? this.#episodes : 0;
    const length = verdict.checked ? Math.min(wanted, shard.count) : 0;
    const scripts = Array.from({ length }, (_, index) => new Transcript(seedAt(subject, shard.first + index)));
    const follows = isFirst && !this.#hasFollowed;
    this.#hasFollowed ||= follows;
    const retries = this.#transcriber.open(shard, scripts);
    const playing = play().finally(() => this.#transcriber.close(shard));
    const check = async (): Promise<Transcript[]> => {
      if (subject.exclusive || !follows) await playing;
      const begun = await fromFirstBegun(scripts);
      if (begun.length === 0) return [];
      return this.#turns.take(() =>
        isFirst ? this.#checkFirst(begun, references[0], follows) : this.#checkLater(begun),
      );
    };
    try {
      const [result, passed] = await Promise.all([playing, check(), this.#joined]);
      await this.#checkFailures(retries.filter(({ failed }) => failed));
      if (passed.length === 0) return { result };
      return {
        result,
        report: {
          outcome: 'passed',
          references: fitting(references, dataOf(passed.filter((one) => scripts.includes(one)))),
        },
      };
    } catch (error) {
      if (error instanceof Doubted) return { report: { outcome: 'doubted', doubt: error.doubt } };
      throw error;
    }
  }

  close(): Promise<void> {
    return this.#player.close();
  }

  get #inHandMs(): number {
    return SHARE_OF_TIME * (performance.now() - this.#startMs) - this.#spentMs;
  }

  #checkFirst(
    [first, ...others]: Transcript[],
    reference: TranscriptData | undefined,
    whole: boolean,
  ): Promise<Transcript[]> {
    const ms = AGEING_MS / Math.sqrt(this.options.policies);
    // The reference has another seed, and so shows an instance that holds on to something from its first episode.
    const scripts = [first!, ...(reference ? [Transcript.from(reference)] : []), ...others];
    return this.#replay(scripts, { ms, first: { ms: whole ? undefined : ms } });
  }

  async #checkLater(scripts: Transcript[]): Promise<Transcript[]> {
    const [ms, player] = [this.#inHandMs / 2, this.#player];
    if (2 * ms < this.#neededMs) return [];
    const before = { ms: player.ms, steps: player.steps };
    const passed = await this.#replay(scripts, { once: true, ms, first: { ms } });
    const tookMs = player.ms - before.ms;
    this.#spentMs += tookMs;
    const share = (player.steps - before.steps + 1) / scripts.reduce((steps, { results }) => steps + results, 0);
    // Fewer episodes are noted if they could not all be replayed, and more time is saved up if not even one could.
    if (share < 1 && scripts.length === 1) this.#neededMs = Math.max(this.#neededMs, 2 * tookMs);
    this.#episodes = Math.ceil(Math.min(1, share) * scripts.length);
    return passed;
  }

  /** Gives the scripts that were replayed. Gives none where that cannot be done. */
  async #replay(scripts: Transcript[], ageing: Ageing): Promise<Transcript[]> {
    const [{ subject }, player] = [this.options, this.#player];
    const first = { ...ageing.first, untilDifferent: true };
    const passed = new Set<Transcript>();
    for await (const replayed of age(player, scripts, subject, { ...ageing, first, last: this.#early })) {
      if (player.gaveUp) {
        this.#neededMs = Infinity;
        return [];
      }
      await this.#compare(replayed);
      if (replayed.script.results > 0) passed.add(replayed.script);
    }
    const counter = unproven(player, subject);
    if (counter) throw new Doubted({ transcript: scripts[0]!.toData(), differences: [], counter });
    this.#early ??= scripts[0];
    return [...passed];
  }

  async #checkFailures(scripts: Transcript[]): Promise<void> {
    for (const script of scripts) {
      if (this.#failures++ >= FIRST_FAILURES && this.#inHandMs < this.#neededMs) return;
      await withPlayer([this.options.subject, this.#isolation], async (player) => {
        const played = await player.play(script);
        this.#spentMs += player.ms;
        await this.#compare({ script, played });
      });
    }
  }

  async #compare({ script, played }: Replayed): Promise<void> {
    const { subject } = this.options;
    for (const part of harmless(subject, script)) this.#ignored.add(part);
    const find = (): Doubt['differences'] =>
      played.differencesFrom(script).filter(({ part }) => !this.#ignored.has(part));
    // A metric such as a time taken never repeats. Only hosts are far enough from the job to tell that from a shared count.
    if (subject.source.hosted && find().length > 0 && find().every(({ part }) => isMetric(part))) {
      for (const part of (await noiseIn(subject, script, this.#isolation)).filter(isMetric)) this.#ignored.add(part);
    }
    const differences = find();
    if (differences.length > 0) throw new Doubted({ transcript: script.toData(), differences });
  }
}

/** Leaves out those at the head whose reset failed. */
async function fromFirstBegun(scripts: Transcript[]): Promise<Transcript[]> {
  for (const [index, script] of scripts.entries()) {
    await script.reach(1);
    if (script.results > 0) return scripts.slice(index);
  }
  return [];
}

function* dataOf(scripts: Transcript[]): Generator<TranscriptData> {
  for (const script of scripts) yield script.toData(MAX_REFERENCE_BYTES);
}
