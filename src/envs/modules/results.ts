/** The parts of a result that every kind of module shares: rewards, endings, masks and metrics. */
import type { AgentColumns } from '../../core/columns.js';
import { choicesOf } from '../../core/spaces.js';
import { TERMINATED, TRUNCATED, type GroupState } from '../group-state.js';
import { show } from '../show.js';
import { Breach } from './faults.js';
import { isList, isRecord } from './values.js';

/** What `reset` or `step` gave, once it is known to be an object that has `key`. `keys` are all that it should have. */
export function resultOf(result: unknown, call: string, key: string, keys: string): Record<string, unknown> {
  if (isRecord(result) && result[key] !== undefined) return result;
  const hint = Array.isArray(result)
    ? ': where Python has a tuple, or a bare observation, a module names each part'
    : '';
  throw new Breach(`${call} must return { ${keys} }, but returned ${show(result)}${hint}`);
}

export function rewardOf(value: unknown, name: string): number {
  if (typeof value === 'number') return value;
  // A reward is often computed from an action, which is an array.
  if (hasLength(value, 1) && typeof value[0] === 'number') return value[0];
  throw new Breach(`${name} must be a number, but is ${show(value)}`);
}

function flagOf(value: unknown, name: string): boolean {
  if (value === false || value === undefined || value === 0) return false;
  if (value === true || value === 1) return true;
  throw new Breach(`${name} must be true or false, but is ${show(value)}`);
}

/** The bits of `GroupState.ended`. */
export function endingOf(terminated: unknown, truncated: unknown): number {
  return (flagOf(terminated, 'terminated') ? TERMINATED : 0) | (flagOf(truncated, 'truncated') ? TRUNCATED : 0);
}

/** One of the two may be left out. A result with neither, or with Gym's `done`, would never end, or end unexplained. */
export function requireEnding(result: Record<string, unknown>, terminated: string, truncated: string): void {
  if (result[terminated] !== undefined) return;
  const done = 'done' in result || 'dones' in result;
  if (!done && result[truncated] !== undefined) return;
  throw new Breach(
    `step must return ${terminated} (the game is over) and ${truncated} (time ran out), ` +
      (done ? "not Gym's done, which cannot tell them apart" : `but returned only ${Object.keys(result).join(', ')}`),
  );
}

export function infoOf(info: unknown): Record<string, unknown> | undefined {
  if (info === undefined || info === null) return undefined;
  if (isRecord(info)) return info;
  throw new Breach(`info must be an object, or be left out, but is ${show(info)}`);
}

export function maskIn(info: Record<string, unknown> | undefined): unknown {
  return info?.action_mask ?? info?.actionMask ?? undefined;
}

/** Keeps what `info.timings_ms` says the parts of a slot's step took. */
export function noteParts(state: GroupState, slot: number, info: Record<string, unknown> | undefined): void {
  const given = info?.timings_ms;
  if (given === undefined) {
    if (state.parts) state.parts[slot] = undefined;
    return;
  }
  if (!isRecord(given) || !Object.values(given).every((ms) => Number.isFinite(ms) && (ms as number) >= 0)) {
    throw new Breach(`timings_ms must hold milliseconds by name, such as { physics: 1.5 }, but is ${show(given)}`);
  }
  state.timeParts(slot, { ...(given as Record<string, number>) });
}

/** Writes one agent's masks, from a flat list or a list for each choice. No mask makes every option legal. */
export class MaskWriter {
  readonly #choices: readonly number[];
  readonly width: number;

  constructor(private readonly agent: AgentColumns) {
    this.#choices = agent.action.flatMap(({ field }) => choicesOf(field.space));
    this.width = this.#choices.reduce((sum, n) => sum + n, 0);
  }

  write(given: unknown, slot: number): void {
    const { width } = this;
    const choices = this.#choices;
    if (given === undefined) {
      this.agent.mask?.fill(1, slot * width, (slot + 1) * width);
    } else if (isList(given) && given.length === width && !isList(given[0])) {
      this.copy(given, 0, width, slot * width);
    } else if (isList(given) && given.length === choices.length && choices.every((n, i) => hasLength(given[i], n))) {
      let at = slot * width;
      choices.forEach((n, i) => this.copy(given[i] as ArrayLike<unknown>, 0, n, (at += n) - n));
    } else {
      throw new Breach(`action_mask must have ${width} entries, one for each discrete option, but is ${show(given)}`);
    }
  }

  copy(list: ArrayLike<unknown>, from: number, count: number, at: number): void {
    const mask = (this.agent.mask ??= new Uint8Array(this.agent.slots * this.width).fill(1));
    for (let i = 0; i < count; i++) {
      const entry = list[from + i];
      if (entry === 1 || entry === true) mask[at + i] = 1;
      else if (entry === 0 || entry === false) mask[at + i] = 0;
      else throw new Breach(`action_mask must hold 1 for a legal option and 0 for any other, but holds ${show(entry)}`);
    }
  }
}

export function hasLength(value: unknown, length: number): value is ArrayLike<unknown> {
  return isList(value) && value.length === length;
}

/** Whether the step just taken was the episode's last, be it by the environment's word or by the job's limit. */
export function isLastStep(state: GroupState, slot: number): boolean {
  return state.ended[slot] !== 0 || state.step[slot]! + 1 >= state.maxSteps;
}

/** Keeps a finite number, or a boolean as 0 or 1, among the episode's metrics, and passes over anything else. */
export function addMetric(state: GroupState, slot: number, name: string, value: unknown): void {
  if (typeof value === 'boolean' || Number.isFinite(value)) (state.metrics[slot] ??= {})[name] = Number(value);
}

export function addMetrics(
  state: GroupState,
  slot: number,
  info: Record<string, unknown> | undefined,
  prefix = '',
): void {
  for (const key in info) addMetric(state, slot, prefix + key, info[key]);
}
