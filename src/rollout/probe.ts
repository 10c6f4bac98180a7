/** Finds what an environment's steps cost, and what it takes to make each episode a function of its seed. */
import { createHash } from 'node:crypto';
import type { Failure } from '../core/episodes.js';
import type { Inference } from '../core/inference.js';
import type { Settings } from '../core/job.js';
import type { EnvSource, Isolation } from '../envs/contract.js';
import { FAILED, TRUNCATED, type GroupState } from '../envs/group-state.js';
import { Histogram, quantileOf } from '../telemetry/histogram.js';
import { randomLineup } from './lineup.js';
import type { EnvCost } from './plan.js';
import type { Rollout } from './rollout.js';
import { trialRollout, type Observer } from './trial.js';

/** A trial episode is cut at the first of these, so that the probe takes a moment even where steps are slow. */
const MAX_STEPS = 200;
const hasRunLongEnough = (steps: number, ms: number): boolean => ms > 900 || (ms > 60 && steps >= 3);

export interface ProbeOptions extends Pick<Settings, 'env' | 'envArgs' | 'resetOptions'> {
  source: EnvSource;
  inference: Inference<unknown>;
  ticket: number;
  seed: number;
  /** The job's number of episodes. Trials use the two after its last. */
  episodes: number;
  maxSteps?: number;
  envsPerHost?: number;
}

export interface EnvFindings {
  cost: EnvCost;
  isolation: Isolation;
  reproducible: boolean;
  notes: string[];
}

const SHARED: Isolation = { freshInstance: false, ownProcess: false };
const CHEAP: EnvCost = { stepMs: 1e-4, cpuShare: 1 };

type Place = Pick<ProbeOptions, 'source' | 'envsPerHost'>;

/** Sharing shows only in an environment that repeats itself. Any other is kept apart, in case. */
function unproven({ source, envsPerHost }: Place, cost: EnvCost, why: string): EnvFindings {
  const ownProcess = source.hosted && envsPerHost === undefined && !source.fixedSlots;
  const advice =
    'So that instances cannot disturb each other, each gets a process of its own, which is slower. ' +
    'If they share no state, --envs-per-host lets them share one.';
  const copies = "So that instances cannot disturb each other, the module's top level runs once for each.";
  const isolation = { freshInstance: false, ownCopy: !source.hosted, ownProcess, ownImport: source.hosted };
  return {
    cost,
    isolation,
    reproducible: false,
    notes: [why, ...(ownProcess ? [advice] : isolation.ownCopy ? [copies] : [])],
  };
}

/** The findings for an environment that failed before it could be measured. */
export function unprobed(place: Place, { message }: Pick<Failure, 'message'>): EnvFindings {
  const why = `Whether episodes can be reproduced is not known: the environment failed in a trial (${message}).`;
  return unproven(place, CHEAP, why);
}

/** By all that decides the trials, what the last ones found that found nothing wrong. */
let lastClean: { key: string; findings: EnvFindings } | undefined;

/**
 * One checkpoint after another is usually played on the same seeds. The trials are then not repeated for one of
 * Gymnasium's own ids, whose fingerprint covers all that it reads.
 */
export async function probeEnv(options: ProbeOptions): Promise<EnvFindings> {
  const { source, env, envArgs, resetOptions, seed, episodes, maxSteps, envsPerHost } = options;
  if (source.pure) return { cost: CHEAP, isolation: SHARED, reproducible: true, notes: [] };
  const key = JSON.stringify([env, source.fingerprint, resetOptions, seed, episodes, maxSteps, envsPerHost]);
  const isStock = /^gym:[^:]+$/.test(env) && Object.keys(envArgs).length === 0;
  if (isStock && lastClean?.key === key) return lastClean.findings;
  const findings = await playTrials(options);
  if (isStock && findings.notes.length === 0) lastClean = { key, findings };
  return findings;
}

async function playTrials(options: ProbeOptions): Promise<EnvFindings> {
  const { source } = options;
  let outcome = await runTrials(options, options.episodes, SHARED);
  // An environment that picks a level or a record by seed may have none for seeds past the job's.
  const first = 'failure' in outcome && outcome.failure.phase === 'reset' ? 0 : options.episodes;
  if (first === 0) outcome = await runTrials(options, first, SHARED);
  if ('failure' in outcome) return unprobed(options, outcome.failure);

  const { cost } = outcome;
  const isolation = { ...SHARED };
  const notes: string[] = [];
  if (!outcome.repeats) {
    isolation.freshInstance = true;
    outcome = await runTrials(options, first, isolation);
    if ('failure' in outcome || !outcome.repeats) {
      const why =
        'Episodes cannot be reproduced: with the same seed and actions, the environment gave different results. ' +
        'Draw all of its randomness from the seed that reset is given.';
      return unproven(options, cost, why);
    }
    notes.push(
      "The environment's state survives a reset, so each episode gets a new instance, which is slower. " +
        "If that state is a random generator, seed it from reset's seed, or every episode will draw the same numbers.",
    );
  }
  if (outcome.keepsApart) return { cost, isolation, reproducible: true, notes };
  if ((source.fixedSlots ?? 1) > 1) {
    return unproven(
      options,
      cost,
      'Episodes cannot be reproduced: they depend on the others in the same vector environment.',
    );
  }

  isolation.ownCopy = !source.hosted;
  if (isolation.ownCopy) outcome = await runTrials(options, first, isolation);
  isolation.ownProcess = 'failure' in outcome || !outcome.keepsApart;
  const own = source.hosted ? 'process' : isolation.ownProcess ? 'thread' : 'copy of the module';
  notes.push(
    `Instances of the environment share state, such as a global random generator, so each gets a ${own} of its own, which is slower.`,
  );
  return { cost, isolation, reproducible: true, notes };
}

type Outcome = { failure: Failure } | { cost: EnvCost; repeats: boolean; keepsApart: boolean };

/** Plays episodes A, B and A again in one slot, and then A and B side by side. */
async function runTrials(options: ProbeOptions, first: number, isolation: Isolation): Promise<Outcome> {
  const { source, ticket } = options;
  const slots = source.hosted && options.envsPerHost === 1 ? 1 : 2;
  const trials = new Trials(source.hosted, () => rollout.usage('cpuMs'));
  const forTrial: EnvSource = { ...source, create: (state, apart) => source.create(state, apart, { trial: true }) };
  const rollout: Rollout = trialRollout({ ...options, source: forTrial, isolation }, slots, trials.observe);
  const lineup = randomLineup(source);
  const play = async (episode: number, count: number): Promise<Failure | undefined> => {
    const { details } = await rollout.run({ ticket, lineup, first: episode, count });
    return [...details.values()].find(({ failure }) => failure)?.failure;
  };
  try {
    const failure = (await play(first, 1)) ?? (await play(first + 1, 1));
    if (failure) return { failure };
    const cost = trials.cost();
    const repeats = !(await play(first, 1)) && !trials.diverged;
    const keepsApart = repeats && (slots === 1 || (!(await play(first, 2)) && !trials.diverged));
    return { cost, repeats, keepsApart };
  } finally {
    await rollout.close();
  }
}

/** Remembers each episode the first time it is played, and compares it every time after. */
class Trials {
  diverged = false;
  /** By episode: a digest for the reset and for each step. */
  readonly #digests = new Map<number, string[]>();
  readonly #complete = new Set<number>();
  readonly #stepMs = new Histogram();
  #episodeStartMs = 0;
  #last = { wallMs: 0, cpuMs: 0 };
  #spent = { wallMs: 0, cpuMs: 0 };

  constructor(
    private readonly hosted: boolean,
    private readonly hostCpuMs: () => number,
  ) {}

  readonly observe: Observer = (phase, state, { slots, count }) => {
    const now = this.#clocks();
    if (phase === 'reset') this.#episodeStartMs = now.wallMs;
    else {
      // A round trip to a host can take a millisecond on a busy machine, and is no reason to give each instance its own.
      const [{ clock }, slot] = [state, slots[0]!];
      const ms = clock && this.hosted ? clock.endMs[slot]! - clock.startMs[slot]! : now.wallMs - this.#last.wallMs;
      this.#stepMs.add(ms);
      this.#spent.wallMs += ms;
      this.#spent.cpuMs += now.cpuMs - this.#last.cpuMs;
    }
    for (const slot of slots.subarray(0, count)) if (state.ended[slot] !== FAILED) this.#see(state, slot, now.wallMs);
    this.#last = this.#clocks();
  };

  cost(): EnvCost {
    const cpuShare = this.#spent.cpuMs / this.#spent.wallMs;
    return {
      stepMs: Math.max(CHEAP.stepMs, quantileOf(this.#stepMs.take(), 0.5)),
      cpuShare: Math.max(0.01, cpuShare || 0),
    };
  }

  #see(state: GroupState, slot: number, nowMs: number): void {
    const episode = state.episode[slot]!;
    const steps = state.step[slot]!;
    const digests = this.#digests.get(episode) ?? [];
    const digest = digestOf(state, slot);
    let cut: boolean;
    if (this.#complete.has(episode)) {
      this.diverged ||= digest !== digests[steps];
      cut = this.diverged || steps + 1 >= digests.length;
    } else {
      this.#digests.set(episode, [...digests, digest]);
      cut = steps >= MAX_STEPS || hasRunLongEnough(steps, nowMs - this.#episodeStartMs);
      if (cut || state.ended[slot]) this.#complete.add(episode);
    }
    if (cut) state.ended[slot]! |= TRUNCATED;
  }

  #clocks(): { wallMs: number; cpuMs: number } {
    const wallMs = performance.now();
    return { wallMs, cpuMs: wallMs - performance.nodeTiming.idleTime + this.hostCpuMs() };
  }
}

/** All that the last reset or step gave in one slot. */
function digestOf(state: GroupState, slot: number): string {
  const hash = createHash('sha1').update(`${state.ended[slot]}`);
  for (const { acting, reward, observation } of state.agents) {
    hash.update(` ${acting[slot]} ${state.step[slot] === 0 ? 0 : reward[slot]}`);
    if (!acting[slot]) continue;
    for (const { field, data } of observation) hash.update(data.subarray(slot * field.size, (slot + 1) * field.size));
  }
  return hash.digest('base64');
}
