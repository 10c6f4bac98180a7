/** The whole numbers and lengths that a module's instance holds and reads, such as a curriculum's count of episodes. */
import type { Runtime } from 'node:inspector';
import { isRecord } from './values.js';

const DEPTH = 3;
const MAX_MEMBERS = 200;
const WRITE = String.raw`\s*(?:\+\+\s*(?:;|\n|\})|[-+]?=[^=]|\.(?:push|add|set)\()`;
const COMMENT = /(?<=^|\s)(?:\/\/.*|\/\*[^]*?\*\/)/gm;
/** How values pass between this code and the inspector. */
const SLOT = '__stepwellInspected';

/** By path. `sources` are the module's own files. */
export function countersOf(instance: unknown, sources: readonly string[]): Record<string, number> | undefined {
  if (!isRecord(instance) || typeof instance.step !== 'function' || !process.features.inspector) return undefined;
  const source = sources.join('\n').replace(COMMENT, ' ');
  const found = [instance, ...scopesOf(instance.step)].flatMap((holder) => [...walk('', holder, 1)]);
  return Object.fromEntries(found.filter(([path]) => isRead(path.split('.').at(-1)!, source)));
}

/** Only the inspector can see the variables that a function closes over. Its calls return at once on its own thread. */
function scopesOf(step: unknown): object[] {
  const session = new (process.getBuiltinModule('node:inspector').Session)();
  const ask = <T>(method: string, parameters: object): T => {
    let answer: unknown;
    session.post(method, parameters, (_error, result) => (answer = result));
    return answer as T;
  };
  const membersOf = (objectId?: string): Runtime.GetPropertiesReturnType =>
    ask('Runtime.getProperties', { objectId, ownProperties: true });
  const shared = { step, scopes: [] as object[] };
  Reflect.set(globalThis, SLOT, shared);
  session.connect();
  try {
    const { result } = ask<Runtime.EvaluateReturnType>('Runtime.evaluate', { expression: `${SLOT}.step` });
    const list = membersOf(result.objectId).internalProperties?.find(({ name }) => name === '[[Scopes]]');
    for (const { value } of list ? membersOf(list.value?.objectId).result : []) {
      if (!value?.objectId || value.description === 'Global') continue;
      const functionDeclaration = `function () { ${SLOT}.scopes.push(this.object); }`;
      ask('Runtime.callFunctionOn', { objectId: value.objectId, functionDeclaration });
    }
    return shared.scopes.filter(Boolean);
  } finally {
    session.disconnect();
    Reflect.deleteProperty(globalThis, SLOT);
  }
}

function* walk(path: string, holder: object, depth: number): Generator<[string, number]> {
  for (const key of Object.keys(holder).slice(0, MAX_MEMBERS)) {
    // A getter would run the user's code.
    const value: unknown = Object.getOwnPropertyDescriptor(holder, key)?.value;
    if (Number.isSafeInteger(value)) yield [path + key, value as number];
    else if (Array.isArray(value)) yield [path + key, value.length];
    else if (value instanceof Set || value instanceof Map) yield [path + key, value.size];
    else if (depth < DEPTH && typeof value === 'object' && value && !ArrayBuffer.isView(value)) {
      yield* walk(`${path}${key}.`, value, depth + 1);
    }
  }
}

/** False for a name that the code only ever declares, assigns, adds to or appends to. */
function isRead(name: string, source: string): boolean {
  if (!/^\w+$/.test(name)) return true;
  const uses = String.raw`\b${name}\b`;
  return !new RegExp(uses).test(source) || new RegExp(`${uses}(?!${WRITE})`).test(source);
}
