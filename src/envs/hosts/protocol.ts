/** The headers of the host protocol, which docs/host-protocol.md describes. */
import { z } from 'zod';
import type { AgentSpec } from '../../core/columns.js';
import { InputError } from '../../core/errors.js';
import { validate } from '../../core/validate.js';
import { WireError, type Header } from '../../wire/message.js';
import { parseSpace } from '../space-schema.js';

/** Changes whenever an older host could misread a newer worker. */
export const HOST_PROTOCOL = 1;

const spaces = { observationSpace: z.unknown().optional(), actionSpace: z.unknown().optional() };
const report = { message: z.string(), detail: z.string().optional() };

const failure = z.object(report);
const ready = z.object({
  ...spaces,
  agents: z
    .array(z.object({ name: z.string().min(1), ...spaces }))
    .min(1)
    .optional(),
  version: z.string().default(''),
  slots: z.int().min(1).optional(),
  bare: z.boolean().default(false),
  updating: z.array(z.string()).optional(),
  wrappers: z.array(z.string()).optional(),
});
const flag = z.boolean().optional();
const notes = z.object({
  /** Only from the Python host, at a reset, and when `start` has asked for them. */
  counters: z.record(z.string(), z.number()).optional(),
  errors: z.array(z.object({ slot: z.int(), starting: flag, suspect: flag, setback: flag, ...report })).default([]),
  endings: z
    .array(
      z.object({ slot: z.int(), metrics: z.record(z.string(), z.number()).optional(), score: z.number().nullish() }),
    )
    .default([]),
  timings: z.array(z.object({ slot: z.int(), ms: z.record(z.string(), z.number().min(0)) })).default([]),
});

export interface Description {
  agents: AgentSpec[];
  multiAgent: boolean;
  version: string;
  fixedSlots: number | undefined;
  /** Whether it takes bare messages. */
  bare: boolean;
  updating: string[] | undefined;
}

/** What a result says of single slots. */
export type Notes = z.output<typeof notes>;

/**
 * Reads a host's answer to `open`.
 *
 * @throws InputError when it is an error, or not an answer that this version knows.
 */
export function parseDescription(header: Header, env: string): Description {
  if (header.type === 'error') {
    const { message, detail } = validate(failure, header, `The error message of ${env}`);
    throw new InputError(`Cannot start ${env}: ${message}${detail ? `\n${detail}` : ''}`);
  }
  const { protocol } = header as { protocol?: unknown };
  if (header.type !== 'ready' || protocol !== HOST_PROTOCOL) {
    throw new InputError(
      `${env} must answer "open" with "ready" and protocol ${HOST_PROTOCOL}, but sent "${header.type}" and protocol ` +
        `${JSON.stringify(protocol)}. Update it to match docs/host-protocol.md.`,
    );
  }
  const { agents, version, slots, bare, updating, ...single } = validate(ready, header, `The ready message of ${env}`);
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
        ...(single.wrappers && { wrappers: single.wrappers }),
      };
    }),
    multiAgent: agents !== undefined,
    version,
    fixedSlots: slots,
    bare,
    updating,
  };
}

/**
 * Undefined for the usual result, which has nothing but tensors.
 *
 * @throws WireError or InputError when the header is not a result's.
 */
export function parseNotes(header: Header): Notes | undefined {
  if (header.type !== 'result') throw new WireError(`expected a "result" message, but got "${header.type}"`);
  return 'errors' in header || 'endings' in header || 'timings' in header || 'counters' in header
    ? validate(notes, header, 'Its result')
    : undefined;
}
