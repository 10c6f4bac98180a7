/** Reads what a simulator sends, which is what a multi-agent module returns. */
import type { AgentSpec } from '../../core/columns.js';
import { didYouMean } from '../../core/suggest.js';
import { GroupState } from '../group-state.js';
import { AgentResults } from '../modules/multi-agent.js';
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

  constructor(agents: readonly AgentSpec[]) {
    // Every step counts as the last, so that what only a last step reads is tried too.
    this.#state = new GroupState(agents, 1, 1);
    this.#results = resultsOf(this.#state);
  }

  /**
   * The call as the episode's `results` will accept it. There are none before its first step.
   *
   * @throws Refusal
   */
  check(body: Body, ending: boolean, results: AgentResults | undefined): Body {
    try {
      if (body.observations === undefined && !ending) throw new Breach('observations is missing');
      if (!results) return this.#checkFirst(body, ending);
      return this.#checkLater(ending ? this.#endAll(body, results) : body, results);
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
    if (!ending) this.#results.acceptReset(body, 0);
    return body;
  }

  #checkLater(body: Body, results: AgentResults): Body {
    if (body.rewards === undefined) throw new Breach('rewards is missing: give {} if no agent earned any');
    const result = { terminations: {}, ...body };
    this.#results.copyStanding(results, 0);
    this.#results.acceptStep(result, 0);
    this.#state.metrics[0] = undefined;
    for (const { spec, reward, terminated, truncated } of this.#state.agents) {
      const { name } = spec;
      if (!Number.isFinite(reward[0])) throw new Breach(`rewards.${name} must be finite, but is ${reward[0]}`);
      const cutOff = truncated[0] && !terminated[0] && results.playing(0).includes(name);
      if (cutOff && (body.observations as Body)[name] === undefined) {
        throw new Breach(`observations.${name} is missing, and a truncated agent needs its final one`);
      }
    }
    return result;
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
