/** The headers of the host protocol, which docs/host-protocol.md describes. */
import type { AgentSpec } from '../../core/columns.js';
import { InputError } from '../../core/errors.js';
import { WireError, type Header } from '../../wire/message.js';
import {
  anything,
  checked,
  duration,
  finite,
  flag,
  listOf,
  name,
  objectOf,
  optional,
  recordOf,
  text,
  whole,
  type Check,
  type Checked,
} from '../checks.js';
import { parseSpace } from '../space-schema.js';

/** Changes whenever an older host could misread a newer worker. */
export const HOST_PROTOCOL = 1;

const spaces = { observationSpace: anything, actionSpace: anything };
const report = { message: text, detail: optional(text) };
const slot = whole(0, 2 ** 31 - 1);
const score: Check<number | undefined> = (value, ...where) => optional(finite)(value ?? undefined, ...where);
const entries =
  <T>(entry: Check<T>): Check<T[]> =>
  (value = [], ...where) =>
    listOf(entry)(value, ...where);

const failure = objectOf(report);
const ready = objectOf({
  ...spaces,
  agents: optional(listOf(objectOf({ name, ...spaces }), 1)),
  version: optional(text),
  slots: optional(whole(1, 2 ** 31 - 1)),
  bare: optional(flag),
});
const notes = objectOf({
  errors: entries(objectOf({ slot, starting: optional(flag), suspect: optional(flag), ...report })),
  endings: entries(objectOf({ slot, metrics: optional(recordOf(finite)), score })),
  timings: entries(objectOf({ slot, ms: recordOf(duration) })),
});

export interface Description {
  agents: AgentSpec[];
  multiAgent: boolean;
  version: string;
  fixedSlots: number | undefined;
  /** Whether it takes bare messages. */
  bare: boolean;
}

/** What a result says of single slots. */
export type Notes = Checked<typeof notes>;

/**
 * Reads a host's answer to `open`.
 *
 * @throws InputError when it is an error, or not an answer that this version knows.
 */
export function parseDescription(header: Header, env: string): Description {
  if (header.type === 'error') {
    const { message, detail } = checked(failure, header, `The error message of ${env}`);
    throw new InputError(`Cannot start ${env}: ${message}${detail ? `\n${detail}` : ''}`);
  }
  const { protocol } = header as { protocol?: unknown };
  if (header.type !== 'ready' || protocol !== HOST_PROTOCOL) {
    throw new InputError(
      `${env} must answer "open" with "ready" and protocol ${HOST_PROTOCOL}, but sent "${header.type}" and protocol ` +
        `${JSON.stringify(protocol)}. Update it to match docs/host-protocol.md.`,
    );
  }
  const {
    agents,
    version = '',
    slots,
    bare = false,
    ...single
  } = checked(ready, header, `The ready message of ${env}`);
  if (agents && new Set(agents.map(({ name }) => name)).size < agents.length) {
    throw new InputError(`${env} has two agents of the same name. Give each its own.`);
  }
  return {
    agents: (agents ?? [{ name: 'agent', ...single }]).map(({ name, observationSpace, actionSpace }) => {
      const owner = agents ? `${name} in ${env}` : env;
      return {
        name,
        observationSpace: parseSpace(observationSpace, `The observation space of ${owner}`),
        actionSpace: parseSpace(actionSpace, `The action space of ${owner}`),
      };
    }),
    multiAgent: agents !== undefined,
    version,
    fixedSlots: slots,
    bare,
  };
}

/**
 * Undefined for the usual result, which has nothing but tensors.
 *
 * @throws WireError or InputError when the header is not a result's.
 */
export function parseNotes(header: Header): Notes | undefined {
  if (header.type !== 'result') throw new WireError(`expected a "result" message, but got "${header.type}"`);
  return 'errors' in header || 'endings' in header || 'timings' in header
    ? checked(notes, header, 'Its result')
    : undefined;
}
