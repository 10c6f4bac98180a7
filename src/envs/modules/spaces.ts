/** The spaces that a module declares, and may go on to set in `reset` or `step`. */
import { isDeepStrictEqual } from 'node:util';
import type { AgentSpec } from '../../core/columns.js';
import { InputError } from '../../core/errors.js';
import { show } from '../show.js';
import { parseSpace } from '../space-schema.js';
import { Breach } from './faults.js';

const MAX_AGENTS = 1024;
const KEYS = ['observationSpace', 'actionSpace'] as const;

/** An assignment to a space or to a part of one, such as `env.actionSpace = …` or `box.high[0] = …`. */
const WRITE =
  /(?:\.(?:actionSpace|observationSpace|low|high|nvec)\b|\b(?:action|observation)Space(?=[.[]))[\w.[\]]*\s*[-+*/]?=(?![=>])/g;

/** What the default export gives. Its keys say which of the three kinds of module it is. */
export type Declared = Record<string, unknown>;

export function agentsOf(declared: Declared, env: string): AgentSpec[] {
  for (const [python, own] of [
    ['possible_agents', 'possibleAgents'],
    ['observation_space', 'observationSpace'],
    ['action_space', 'actionSpace'],
  ] as const) {
    if (python in declared && !(own in declared))
      throw new InputError(`${env} has ${python}. In a module, name it ${own}.`);
  }
  const names = declared.possibleAgents;
  const specOf = (name: string, owner: string): AgentSpec => {
    const spaceOf = (key: string) => parseSpace(declaredSpace(declared, key, name), `The ${key} of ${owner}`);
    return { name, observationSpace: spaceOf('observationSpace'), actionSpace: spaceOf('actionSpace') };
  };
  if (names === undefined) return [specOf('agent', env)];

  // A name that every object inherits, such as "constructor", would seem to be in every record.
  const isName = (name: unknown): name is string => typeof name === 'string' && name !== '' && !(name in {});
  const valid = Array.isArray(names) && names.length > 0 && names.length <= MAX_AGENTS && names.every(isName);
  if (!valid || new Set(names).size < names.length) {
    throw new InputError(
      `The possibleAgents of ${env} must be an array of 1 to ${MAX_AGENTS} different names, but is ${show(names)}.`,
    );
  }
  return names.map((name) => specOf(name, `${name} in ${env}`));
}

function declaredSpace(declared: Declared, key: string, agent: string): unknown {
  const space = declared[key];
  return typeof space === 'function' ? space.call(declared, agent) : space;
}

/**
 * Whether the spaces may change once the instance is made, going by the module's text. Finding out costs an instance,
 * and checking each step costs time. A change that this misses is still caught after each reset.
 */
export function mayChangeSpaces(sources: readonly string[], declared: Declared): boolean {
  const writesIn = (...texts: string[]): number => texts.join('\n').match(WRITE)?.length ?? 0;
  const isClass = (text: string): boolean => /^class\b/.test(text);
  let writes = writesIn(...sources);
  for (let at: unknown = declared; at && at !== Object.prototype; at = Object.getPrototypeOf(at)) {
    const members: Record<string, { value?: unknown; get?: unknown }> = Object.getOwnPropertyDescriptors(at);
    if (KEYS.some((key) => members[key]?.get)) return true;
    if (at === declared) continue;
    // What a class writes outside its methods, it writes while it is being made.
    const values = Object.values(members).map(({ value }) => (typeof value === 'function' ? value.toString() : ''));
    const [kind, methods] = [values.find(isClass), values.filter((text) => !isClass(text))];
    if (kind) writes -= writesIn(kind) - writesIn(...methods);
  }
  return writes > 0;
}

/** Whether a function gives a space, which may then depend on anything that `reset` sets. */
export function computesSpaces(declared: Declared): boolean {
  return KEYS.some((key) => typeof declared[key] === 'function');
}

/** Actions are drawn and clipped by the job's spaces, so an instance must keep to them. Observations have own checks. */
export class SpaceCheck {
  /** By agent, a copy of the declaration that last passed. Comparing takes a hundredth of the time of parsing. */
  readonly #passed: unknown[] = [];

  constructor(
    private readonly agents: readonly AgentSpec[],
    readonly eachStep: boolean,
    /** The object that declares an instance's spaces. */
    private readonly declarerOf: (instance: object) => Declared,
  ) {}

  /** @throws Breach */
  check(instance: object): void {
    const declared = this.declarerOf(instance);
    for (let index = 0; index < this.agents.length; index++) {
      const { name, actionSpace } = this.agents[index]!;
      const given = declaredSpace(declared, 'actionSpace', name);
      if (given === undefined || isSame(given, this.#passed[index])) continue;
      if (!isDeepStrictEqual(parseSpace(given, 'The new actionSpace'), actionSpace)) {
        throw new Breach(
          `its actionSpace has changed to ${show(given)}, and the job's actions are for ${show(actionSpace)}. Give ` +
            'the environment one space that holds the actions of all episodes, or run a job for each space',
        );
      }
      this.#passed[index] = structuredClone(given);
    }
  }
}

function isSame(a: unknown, b: unknown): boolean {
  if (typeof a !== 'object' || typeof b !== 'object' || !a || !b) return a === b;
  for (const key in a) if (!isSame((a as Declared)[key], (b as Declared)[key])) return false;
  for (const key in b) if (!(key in a)) return false;
  return true;
}
