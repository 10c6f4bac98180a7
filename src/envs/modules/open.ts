import type { AgentSpec } from '../../core/columns.js';
import type { Cursor } from '../../core/cursor.js';
import { InputError } from '../../core/errors.js';
import { TICK_MS } from '../../core/ticks.js';
import type { EnvRequest, EnvSource, Isolation, OpenEnv, VectorEnv } from '../contract.js';
import { FileLog } from '../file-log.js';
import type { GroupState } from '../group-state.js';
import { resolveEnvPath } from '../paths.js';
import { show } from '../show.js';
import { makeWatched, type Factory } from './arguments.js';
import { countersOf } from './counters.js';
import { isThenable, withDeadline } from './deadline.js';
import { Breach, causeOf, lateMessage } from './faults.js';
import { fileAccess } from './file-access.js';
import { forgetGlobals, pinRandom } from './globals.js';
import { compileModule, type Exports } from './load.js';
import { instanceOf, Maker, NO_TICKET } from './maker.js';
import { MultiAgent } from './multi-agent.js';
import { SingleAgent } from './single-agent.js';
import { SlotGroup } from './slot-group.js';
import { agentsOf, computesSpaces, mayChangeSpaces, SpaceCheck, type Declared } from './spaces.js';
import { isRecord } from './values.js';
import { VectorGroup, Vectorised } from './vectorised.js';

/** The object that each instance of a vectorised module came from, and which has its spaces. */
const declarers = new WeakMap<object, Declared>();

export const openModule: OpenEnv = async (request, cursor) => {
  const compiled = await compileModule(resolveEnvPath(request, request.env));
  const log = new FileLog(request.fileLog);
  for (const file of compiled.files) log.note(file, 'read');
  const access = fileAccess(log);
  const load = async (): Promise<{ factory: Factory; made: unknown }> => {
    const factory = await starting(request, cursor, async () => factoryOf(await compiled.evaluate(access), request));
    return { factory, made: await starting(request, cursor, () => makeWatched(factory, request, compiled.mentions)) };
  };
  const first = await load();
  const { agents, multiAgent, changing, spent } = await describe(first.made, compiled.sources, request, cursor);
  // A reset may have moved a counter, in the instance or in the module, so neither goes on to play.
  const { factory, made } = spent ? await load() : first;
  const spaces = new SpaceCheck(agents, changing, (instance) => declarers.get(instance) ?? (instance as Declared));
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
  const makeFromCopy = async (slots: number, ownsThread: boolean): Promise<unknown> => {
    if (ownsThread) forgetGlobals(compiled.mentions);
    const own: unknown = await makeWith(factoryOf(await compiled.evaluate(access), request));
    return vectorised ? vectorOf(own, slots) : own;
  };
  const sharedMaker = new Maker(make, request, cursor, spaces);
  const close = async (): Promise<void> => sharedMaker.close(takeSpare());

  const create = (state: GroupState, { pinned, ...isolation }: Isolation): VectorEnv => {
    if (pinned) return pinRandom(create(state, isolation), state);
    const { freshInstance, ownCopy, ownProcess, counters } = isolation;
    let newest: unknown;
    const remember = (instance: unknown): unknown => (newest = instance);
    const makeOne = (slots: number): unknown => {
      const given = ownCopy ? makeFromCopy(slots, ownProcess) : make(slots);
      return !counters ? given : isThenable(given) ? given.then(remember) : remember(given);
    };
    const maker = ownCopy || counters ? new Maker(makeOne, request, cursor, spaces) : sharedMaker;
    const env = groupOf(state, maker, vectorised && !freshInstance && !ownProcess, freshInstance);
    return counters ? Object.assign(env, { counters: () => countersOf(newest, compiled.sources) }) : env;
  };
  const groupOf = (state: GroupState, maker: Maker, asOne: boolean, freshInstance: boolean): VectorEnv => {
    if (asOne) return new VectorGroup(state, maker);
    const protocol = vectorised
      ? new Vectorised(state, maker, 1)
      : new (multiAgent ? MultiAgent : SingleAgent)(state, maker);
    return new SlotGroup(state, maker, protocol, freshInstance);
  };
  return { agents, multiAgent, hosted: false, fingerprint: compiled.fingerprint, create, close } satisfies EnvSource;
};

interface Description {
  agents: AgentSpec[];
  multiAgent: boolean;
  /** Whether the spaces may change at any step. */
  changing: boolean;
  /** Whether `made` was reset to see the spaces that a reset sets, and then closed. */
  spent: boolean;
}

/** @throws InputError, after closing `made`. */
async function describe(
  made: unknown,
  sources: readonly string[],
  request: EnvRequest,
  cursor: Cursor,
): Promise<Description> {
  const declared = made as Declared;
  const vectorised = typeof declared?.vector === 'function';
  const maker = new Maker((slots) => (vectorised ? vectorOf(declared, slots) : made), request, cursor);
  let lane: unknown;
  const close = async (): Promise<void> => {
    if (vectorised && lane) await maker.close(lane);
    await maker.close(made);
  };
  const reset = async (): Promise<void> => {
    const options = maker.resetOptions();
    const start = vectorised ? { slots: Int32Array.of(0), seeds: Int32Array.of(0) } : { seed: 0 };
    await instanceOf((lane = await maker.make(1))).reset({ ...start, options });
  };
  try {
    const description = await starting(request, cursor, async () => {
      if (!vectorised) instanceOf(made);
      const changing = mayChangeSpaces(sources, declared);
      const spent = changing || computesSpaces(declared);
      try {
        if (spent) await reset();
      } catch (error) {
        // With spaces to go by, each episode can report its own failure.
        if (!declared.observationSpace || !declared.actionSpace) throw error;
      }
      const multiAgent = declared.possibleAgents !== undefined;
      return { agents: agentsOf(declared, request.env), multiAgent, changing, spent };
    });
    if (description.multiAgent && vectorised) {
      throw new InputError(`${request.env} has both possibleAgents and vector. A vectorised module has one agent.`);
    }
    if (description.spent) await close();
    return description;
  } catch (error) {
    await close();
    throw error;
  }
}

function vectorOf(declared: unknown, slots: number): unknown {
  const adopt = (instance: unknown): unknown => {
    if (isRecord(instance)) declarers.set(instance, declared as Declared);
    return instance;
  };
  const made = (declared as { vector(size: number): unknown }).vector(slots);
  return isThenable(made) ? made.then(adopt) : adopt(made);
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
