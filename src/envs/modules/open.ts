import type { AgentSpec } from '../../core/columns.js';
import type { Cursor } from '../../core/cursor.js';
import { InputError } from '../../core/errors.js';
import { TICK_MS } from '../../core/ticks.js';
import type { EnvRequest, EnvSource, Isolation, OpenEnv, VectorEnv } from '../contract.js';
import { FileLog } from '../file-log.js';
import type { GroupState } from '../group-state.js';
import { resolveEnvPath } from '../paths.js';
import { show } from '../show.js';
import { parseSpace } from '../space-schema.js';
import { makeWatched, type Factory } from './arguments.js';
import { withDeadline } from './deadline.js';
import { Breach, causeOf, lateMessage } from './faults.js';
import { compileModule, type Exports } from './load.js';
import { loggedFs } from './logged-fs.js';
import { instanceOf, Maker, NO_TICKET } from './maker.js';
import { MultiAgent } from './multi-agent.js';
import { SingleAgent } from './single-agent.js';
import { SlotGroup } from './slot-group.js';
import { isRecord } from './values.js';
import { VectorGroup, Vectorised } from './vectorised.js';

const MAX_AGENTS = 1024;

/** What the default export gives. Its keys say which of the three kinds of module it is. */
type Declared = Record<string, unknown>;

export const openModule: OpenEnv = async (request, cursor) => {
  const compiled = await compileModule(resolveEnvPath(request, request.env));
  const log = new FileLog(request.fileLog);
  for (const file of compiled.files) log.note(file, 'read');
  const fs = loggedFs(log);
  const factory = await starting(request, cursor, async () => factoryOf(await compiled.evaluate(fs), request));
  const made = await starting(request, cursor, () => makeWatched(factory, request, compiled.mentions));
  const makeWith = (own: Factory): unknown => own(structuredClone(request.args));
  const declared = made as Declared;
  const vectorised = typeof declared?.vector === 'function';

  // The instance that declared the spaces serves the first slot, since an environment may be slow to start.
  let spare = made;
  const takeSpare = (): unknown => {
    const taken = spare;
    spare = undefined;
    return taken;
  };
  const make = vectorised ? (slots: number) => vectorOf(declared, slots) : () => takeSpare() ?? makeWith(factory);
  const makeFromCopy = async (slots: number): Promise<unknown> => {
    const own: unknown = await makeWith(factoryOf(await compiled.evaluate(fs), request));
    return vectorised ? vectorOf(own, slots) : own;
  };
  const sharedMaker = new Maker(make, request, cursor);
  const close = async (): Promise<void> => sharedMaker.close(takeSpare());

  try {
    const agents = await starting(request, cursor, () => {
      if (!vectorised) instanceOf(made);
      return agentsOf(declared, request.env);
    });
    const multiAgent = declared.possibleAgents !== undefined;
    if (multiAgent && vectorised) {
      throw new InputError(`${request.env} has both possibleAgents and vector. A vectorised module has one agent.`);
    }
    const create = (state: GroupState, { freshInstance, ownCopy, ownProcess }: Isolation): VectorEnv => {
      const maker = ownCopy ? new Maker(makeFromCopy, request, cursor) : sharedMaker;
      if (vectorised && !freshInstance && !ownProcess) return new VectorGroup(state, maker);
      const protocol = vectorised
        ? new Vectorised(state, maker, 1)
        : new (multiAgent ? MultiAgent : SingleAgent)(state, maker);
      return new SlotGroup(state, maker, protocol, freshInstance);
    };
    return { agents, multiAgent, hosted: false, fingerprint: compiled.fingerprint, create, close } satisfies EnvSource;
  } catch (error) {
    await close();
    throw error;
  }
};

function vectorOf(declared: unknown, slots: number): unknown {
  return (declared as { vector(size: number): unknown }).vector(slots);
}

/**
 * Runs a part of start-up under its deadline. A module's top level runs at a moment of Node's choosing, so the cursor
 * stays entered throughout, and is entered again at each tick to show the watchdog that the thread is not stuck.
 */
async function starting<T>({ env, timeoutsMs }: EnvRequest, cursor: Cursor, work: () => T | Promise<T>): Promise<T> {
  const enter = (): void => cursor.enter('start', NO_TICKET, 0, 0);
  const ticker = setInterval(enter, TICK_MS);
  try {
    enter();
    const late = (): Error => new Breach(lateMessage(timeoutsMs.start));
    return await withDeadline(Promise.resolve(work()), timeoutsMs.start, late);
  } catch (error) {
    if (error instanceof InputError) throw error;
    const { message, detail } = causeOf(error);
    throw new InputError(`${env} failed to start: ${detail ?? message}`);
  } finally {
    clearInterval(ticker);
    cursor.leave();
  }
}

function factoryOf(exports: Exports, { env }: EnvRequest): Factory {
  // CommonJS that was compiled from an ES module has its default export one level down.
  const given = isRecord(exports.default) && 'default' in exports.default ? exports.default.default : exports.default;
  if (typeof given !== 'function') {
    const names = Object.keys(exports).join(', ') || 'nothing';
    const problem = given === undefined ? `has no default export (it exports ${names})` : `exports ${show(given)}`;
    throw new InputError(
      `${env} ${problem}. Its default export must be a function that makes a new environment each time: ` +
        `export default (args) => ({ observationSpace, actionSpace, reset, step }).`,
    );
  }
  const isClass = /^class\b/.test(Function.prototype.toString.call(given));
  return isClass ? (args) => Reflect.construct(given, [args]) as unknown : (given as Factory);
}

function agentsOf(declared: Declared, env: string): AgentSpec[] {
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
    const spaceOf = (key: string) => {
      const space = declared[key];
      return parseSpace(typeof space === 'function' ? space.call(declared, name) : space, `The ${key} of ${owner}`);
    };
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
