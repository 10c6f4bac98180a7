/** Reads what a simulator sends, which is what a multi-agent module returns. */
import { SlotList, type AgentSpec } from '../../core/columns.js';
import { choicesOf } from '../../core/spaces.js';
import { didYouMean } from '../../core/suggest.js';
import { Masks } from '../../policy/masks.js';
import { GroupState } from '../group-state.js';
import { AgentResults } from '../modules/agent-results.js';
import { Breach } from '../modules/faults.js';
import { endingOf } from '../modules/results.js';
import { isRecord } from '../modules/values.js';
import { show } from '../show.js';
import { Refusal } from './refusal.js';

export type Body = Record<string, unknown>;

const STEP_KEYS = ['observations', 'rewards', 'terminations', 'truncations', 'infos'];
const END_KEYS = ['observations', 'rewards', 'terminated', 'truncated', 'infos'];
/** A string, or a word that Python's `json` and C's `printf` write for a number that JSON does not have. */
const NON_FINITE = /"[^"\\]*(?:\\.[^"\\]*)*"|(-?(?:nan|inf(?:inity)?))\b/gi;

/** A NaN becomes a string, and is then refused by its field like any other value that is no number. */
export function parseBody(text: string, ending: boolean): Body {
  let body: unknown;
  try {
    body = JSON.parse(text || '{}');
  } catch (error) {
    try {
      body = JSON.parse(text.replace(NON_FINITE, (all, word?: string) => (word ? `"${word}"` : all)));
    } catch {
      throw new Refusal(400, `The body is not JSON: ${(error as Error).message}`);
    }
  }
  const keys = ending ? END_KEYS : STEP_KEYS;
  if (!isRecord(body)) throw new Refusal(400, `The body must be an object with ${keys.join(', ')}: not ${show(body)}.`);
  for (const key in body) {
    if (keys.includes(key)) continue;
    throw new Refusal(400, `The body has "${key}", but its keys are ${keys.join(', ')}.${didYouMean(key, keys)}`);
  }
  return body;
}

export function resultsOf(state: GroupState): AgentResults {
  return new AgentResults(state, "the job's agents");
}

/** Tries each call on spare columns first, so that one which is refused leaves its episode as it was. */
export class Rehearsal {
  readonly #state: GroupState;
  readonly #results: AgentResults;
  readonly #masked;
  readonly #slot = Object.assign(new SlotList(1), { count: 1 });

  constructor(agents: readonly AgentSpec[]) {
    // Every step counts as the last, so that what only a last step reads is tried too.
    this.#state = new GroupState(agents, 1, 1);
    this.#results = resultsOf(this.#state);
    this.#masked = this.#state.agents.map((agent) => ({
      agent,
      masks: new Masks(agent),
      choices: agent.action.flatMap(({ field }) => choicesOf(field.space)),
    }));
  }

  /**
   * The call as the episode's `results` will accept it. There are none before its first step.
   *
   * @throws Refusal
   */
  check(body: Body, ending: boolean, results: AgentResults | undefined): Body {
    try {
      if (body.observations === undefined && !ending) throw new Breach('observations is missing');
      const result = results
        ? this.#checkLater(ending ? this.#endAll(body, results) : body, results)
        : this.#checkFirst(body, ending);
      if (!ending) this.#checkMasksAllow();
      return result;
    } catch (error) {
      throw error instanceof Breach ? new Refusal(400, `${error.message}. Nothing has changed: send it again.`) : error;
    }
  }

  #checkFirst(body: Body, ending: boolean): Body {
    for (const key of ['rewards', 'terminations', 'truncations']) {
      const given = body[key] ?? {};
      if (isRecord(given) && Object.values(given).every((value) => value === 0 || value === false)) continue;
      throw new Breach(`${key} is ${show(given)}, but no agent has acted yet`);
    }
    endingOf(body.terminated, body.truncated);
    const { observations = {} } = body;
    const none = isRecord(observations) && Object.keys(observations).length === 0;
    if (!(ending && none)) this.#results.acceptReset(body, 0);
    return body;
  }

  #checkLater(body: Body, results: AgentResults): Body {
    if (body.rewards === undefined) throw new Breach('rewards is missing: give {} if no agent earned any');
    const result = { terminations: {}, ...body };
    this.#results.copyStanding(results, 0);
    const ended = this.#state.agents.filter(({ terminated, truncated }) => terminated[0] || truncated[0]);
    this.#results.acceptStep(result, 0);
    this.#state.metrics[0] = undefined;
    const playing = results.playing(0);
    for (const agent of this.#state.agents) {
      const { spec, reward, terminated, truncated } = agent;
      const { name } = spec;
      // A learner gets it as a float32.
      if (!Number.isFinite(Math.fround(reward[0]!))) {
        throw new Breach(`rewards.${name} must be finite as a float32, but is ${reward[0]}`);
      }
      const observed = (body.observations as Body)[name] !== undefined;
      if (reward[0] !== 0 && !playing.includes(name)) {
        const earned = `rewards.${name} is ${reward[0]}, but ${name}`;
        if (ended.includes(agent))
          throw new Breach(`${earned} has ended: give its last reward in the call that ends it`);
        if (!observed) throw new Breach(`${earned} has not joined: give it an observation`);
      }
      if (truncated[0] && !terminated[0] && playing.includes(name) && !observed) {
        throw new Breach(`observations.${name} is missing, and a truncated agent needs its final one`);
      }
    }
    return result;
  }

  #checkMasksAllow(): void {
    for (const { agent, masks, choices } of this.#masked) {
      const mask = agent.acting[0] ? masks.of(this.#slot) : undefined;
      let at = 0;
      if (!mask || choices.every((n) => mask.subarray(at, (at += n)).some((entry) => entry !== 0))) continue;
      const { name } = agent.spec;
      throw new Breach(
        `The action_mask of ${name} allows no action: allow one, end ${name}, or leave out its observation`,
      );
    }
  }

  #endAll({ terminated, truncated, ...rest }: Body, results: AgentResults): Body {
    if (!endingOf(terminated, truncated)) {
      throw new Breach('terminated (the game is over) or truncated (time ran out) must be true');
    }
    const names = [...results.playing(0), ...(isRecord(rest.observations) ? Object.keys(rest.observations) : [])];
    const forAll = (flag: unknown): Body => Object.fromEntries(names.map((name) => [name, flag]));
    return { observations: {}, ...rest, terminations: forAll(terminated), truncations: forAll(truncated) };
  }
}
