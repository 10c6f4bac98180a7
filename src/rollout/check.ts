/** Plays a few episodes in several ways, through the one loop, and says where an environment breaks the contract. */
import { describeFailure, type Failure } from '../core/episodes.js';
import { episodeSeed } from '../core/seeds.js';
import { describeSpace } from '../core/spaces.js';
import type { Isolation } from '../envs/contract.js';
import { FAILED, TRUNCATED, type GroupState } from '../envs/group-state.js';
import type { Lineup } from './cast.js';
import { randomLineup } from './lineup.js';
import { examine } from './checks/examine.js';
import type { ProbeOptions } from './probe.js';
import { BoundsAudit, differenceOf, snapshotOf, type Snapshot } from './snapshot.js';
import { trialRollout } from './trial.js';

/** Unless the user sets a limit, an episode is cut at the first of these, though never before its third step. */
const MAX_STEPS = 2000;
const MAX_EPISODE_MS = 1000;
const MAX_SIDE_BY_SIDE = 4;
const REPRODUCIBILITY: readonly Finding['check'][] = ['seeding', 'reset', 'instances'];

export interface Finding {
  check: 'episodes' | 'seeding' | 'reset' | 'instances' | 'policy' | 'bounds';
  status: 'passed' | 'warning' | 'failed' | 'skipped';
  message: string;
  /** Where the problem first showed. `step` is left out when that was before the first step. */
  episode?: number;
  seed?: number;
  step?: number;
}

export interface CheckReport {
  /** False when any check failed. */
  ok: boolean;
  agents: { name: string; observationSpace: string; actionSpace: string }[];
  checks: Finding[];
  /** What a run would say, and do, about this environment. */
  notes: string[];
}

export interface CheckOptions extends ProbeOptions {
  /** The user's policy. Everything else is played with random actions. */
  lineup?: Lineup;
}

type Problem = Omit<Finding, 'check' | 'status'>;

interface Pass {
  lineup: Lineup;
  episodes: readonly number[];
  /** `record` keeps each episode's transcript; a function names the episode whose transcript it must equal. */
  transcript?: 'record' | ((episode: number) => number);
  freshInstance?: boolean;
  sideBySide?: boolean;
}

export function problemOf(failure: Failure, episode: number, seed: number): Problem {
  const step = failure.phase === 'step' || failure.phase === 'policy' ? failure.step : undefined;
  return { message: describeFailure(failure, seed), episode, seed, step };
}

export async function checkEnv(options: CheckOptions): Promise<CheckReport> {
  const checks = await new Checker(options).run();
  const agents = options.source.agents.map(({ name, observationSpace, actionSpace }) => ({
    name,
    observationSpace: describeSpace(observationSpace),
    actionSpace: describeSpace(actionSpace),
  }));
  const notes = checks[0]!.status === 'failed' ? [] : (await examine(options, { thorough: true })).notes;
  const leaks = checks.some(({ check, status }) => status === 'failed' && REPRODUCIBILITY.includes(check));
  if (leaks && notes.length === 0)
    notes.push('Replays would look for this, and the job would start over in a slower way on finding it.');
  return { ok: checks.every(({ status }) => status !== 'failed'), agents, checks, notes };
}

class Checker {
  readonly #findings: Finding[] = [];
  readonly #transcripts = new Map<number, Snapshot[]>();
  readonly #audit = new BoundsAudit();
  #outOfBounds: Problem | undefined;
  /** Of the episodes whose transcripts were recorded. */
  #steps = 0;
  #ended = 0;

  constructor(private readonly options: CheckOptions) {}

  async run(): Promise<Finding[]> {
    const { source, lineup: policy } = this.options;
    const lineup = randomLineup(source);
    const episodes = [...Array(this.options.episodes).keys()];
    const failure = await this.#play({ lineup, episodes, transcript: 'record', freshInstance: true });
    const played = `${episodes.length} episodes of random actions ran for ${this.#steps} steps in all`;
    if (failure) this.#add('episodes', 'failed', failure);
    else if (this.#ended > 0) this.#add('episodes', 'passed', `${played}.`);
    else this.#add('episodes', 'warning', `${played}, and none ended. If they never do, a run needs --max-steps.`);

    if (failure) this.#skip('The episodes must run first.', 'seeding', 'reset', 'instances');
    else if (await this.#checkSeeding(lineup, episodes)) await this.#checkState(lineup, episodes);
    else this.#skip('A seed must give the same episode first.', 'reset', 'instances');
    if (policy) {
      const problem = await this.#play({ lineup: policy, episodes });
      this.#judge('policy', problem, `${policy.name} fits the spaces, and played ${episodes.length} episodes.`);
    }
    const advice = 'Widen the space, or clip the observation.';
    if (failure && !this.#outOfBounds) this.#skip('The episodes must run first.', 'bounds');
    else this.#judge('bounds', this.#outOfBounds, 'Every observation was inside its space.', advice);
    return this.#findings;
  }

  /** True when a seed gives the same episode each time. */
  async #checkSeeding(lineup: Lineup, episodes: number[]): Promise<boolean> {
    const problem = await this.#play({ lineup, episodes, transcript: (episode) => episode, freshInstance: true });
    if (problem) {
      const advice =
        'A new instance was given the same seed and actions. ' +
        'Draw all randomness from the seed that reset is given, and keep no state outside the instance.';
      this.#judge('seeding', problem, '', advice);
      return false;
    }
    const sameActions = withNoiseOf(lineup, episodeSeed(this.options.seed, 0));
    const others = { lineup: sameActions, episodes: episodes.slice(1), transcript: () => 0, freshInstance: true };
    if (episodes.length === 1 || (await this.#play(others))) {
      this.#add('seeding', 'passed', 'The same seed and actions give the same episode.');
    } else {
      const message =
        'Every seed gave the same episode for the same actions. If there should be chance in it, reset ignores its seed.';
      this.#add('seeding', 'warning', message);
    }
    return true;
  }

  async #checkState(lineup: Lineup, episodes: number[]): Promise<void> {
    const transcript = (episode: number): number => episode;
    this.#judge(
      'reset',
      await this.#play({ lineup, episodes: [...episodes, 0], transcript }),
      'A used instance plays as a new one does.',
      'A used instance differs from a new one, so state survives reset. Set all of it there.',
    );
    if (episodes.length === 1 || (this.options.source.hosted && this.options.envsPerHost === 1)) {
      return this.#skip('Only one instance runs at a time.', 'instances');
    }
    this.#judge(
      'instances',
      await this.#play({ lineup, episodes: episodes.slice(0, MAX_SIDE_BY_SIDE), transcript, sideBySide: true }),
      'Instances side by side play as they do alone.',
      'An instance among others differs from one alone, so they share state, ' +
        'such as a global random generator or a variable at the top of the file. Give each its own.',
    );
  }

  /** Returns the first failure, or the first difference from a transcript. */
  async #play(pass: Pass): Promise<Problem | undefined> {
    const { ticket, seed } = this.options;
    const { lineup, episodes, freshInstance = false } = pass;
    const slots = pass.sideBySide ? episodes.length : 1;
    const isolation: Isolation = { freshInstance, ownProcess: false };
    let problem: Problem | undefined;
    let startMs = 0;
    const rollout = trialRollout({ ...this.options, isolation }, slots, (phase, state, list) => {
      if (phase === 'reset') startMs = performance.now();
      for (const slot of list.slots.subarray(0, list.count)) {
        if (state.ended[slot] === FAILED) continue;
        problem ??= this.#see(pass, state, slot, performance.now() - startMs);
        if (problem) state.ended[slot]! |= TRUNCATED;
      }
    });
    try {
      for (let next = 0; next < episodes.length && !problem; next += slots) {
        const first = episodes[next]!;
        const { details } = await rollout.run({ ticket, lineup, first, count: slots });
        for (const [index, { failure }] of details) {
          if (failure) problem ??= problemOf(failure, first + index, episodeSeed(seed, first + index));
        }
      }
      return problem;
    } finally {
      await rollout.close();
    }
  }

  /** Looks at one reset or step, and cuts the episode once it has been seen for long enough. */
  #see({ transcript }: Pass, state: GroupState, slot: number, elapsedMs: number): Problem | undefined {
    const episode = state.episode[slot]!;
    const seed = state.seed[slot]!;
    const steps = state.step[slot]!;
    const here = (what: string | undefined): Problem | undefined => {
      if (what === undefined) return undefined;
      const step = steps > 0 ? steps - 1 : undefined;
      return {
        message: `At ${step === undefined ? 'reset' : `step ${step}`} with seed ${seed}, ${what}.`,
        episode,
        seed,
        step,
      };
    };
    this.#outOfBounds ??= here(this.#audit.breachIn(state, slot));

    if (typeof transcript === 'function') {
      const expected = this.#transcripts.get(transcript(episode))!;
      const problem = here(differenceOf(expected[steps]!, snapshotOf(state, slot)));
      if (steps + 1 === expected.length) state.ended[slot]! |= TRUNCATED;
      return problem;
    }
    if (transcript === 'record') {
      if (steps === 0) this.#transcripts.set(episode, []);
      else this.#steps++;
      this.#transcripts.get(episode)!.push(snapshotOf(state, slot));
      if (state.ended[slot]) this.#ended++;
    }
    const long = steps >= MAX_STEPS || (elapsedMs > MAX_EPISODE_MS && steps >= 3);
    if (long && this.options.maxSteps === undefined) state.ended[slot]! |= TRUNCATED;
    return undefined;
  }

  #add(check: Finding['check'], status: Finding['status'], about: string | Problem): void {
    this.#findings.push({ check, status, ...(typeof about === 'string' ? { message: about } : about) });
  }

  #skip(why: string, ...checks: Finding['check'][]): void {
    for (const check of checks) this.#add(check, 'skipped', why);
  }

  #judge(check: Finding['check'], problem: Problem | undefined, passed: string, advice?: string): void {
    if (!problem) return this.#add(check, 'passed', passed);
    this.#add(check, 'failed', { ...problem, message: advice ? `${problem.message}\n${advice}` : problem.message });
  }
}

/** The line-up with the action noise of one seed in every episode, so that only the environment's seed varies. */
function withNoiseOf({ name, players }: Lineup, seed: number): Lineup {
  return {
    name,
    players: players.map(({ binding }) => ({
      binding: {
        inputs: binding.inputs,
        outputs: binding.outputs,
        createActor(...args) {
          const actor = binding.createActor(...args);
          const begin = actor.begin.bind(actor);
          actor.begin = (slot) => begin(slot, seed);
          return actor;
        },
      },
    })),
  };
}
