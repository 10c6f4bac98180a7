import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { InputError, messageOf } from '../../core/errors.js';
import type { Header } from '../../wire/message.js';
import type { EnvRequest, EnvSource, Isolation } from '../contract.js';
import type { Fault } from '../group-state.js';
import { commandFor, type HostCommand } from './command.js';
import { Host, Loss } from './host.js';
import { HostedEnv, type StartHost } from './hosted-env.js';
import { isKnownToRepeat } from './known.js';
import { HOST_PROTOCOL, parseDescription, type Description } from './protocol.js';

/**
 * Opens a `gym:`, `py:` or `exec:` environment. It takes no cursor, since no user's code runs on this thread.
 *
 * @throws InputError
 */
export async function openHost(request: EnvRequest): Promise<EnvSource> {
  const command = commandFor(request);
  /** The host that described the environment, or that a trial has left, until a group takes it over. */
  let spare: Host | undefined = new Host(command, request, { first: true });
  let spareIsUsed = false;
  let closed = false;
  let first: Greeting;
  let description: Description;
  try {
    first = await greet(spare, command, request);
    description = parseDescription(first.header, request.env);
  } catch (error) {
    await spare.close();
    throw error;
  }
  // A host that was reset to see the spaces plays no episode, and those that do are told what it saw.
  const { spent, observationSpace, actionSpace, agents: seats } = first.header as Header & Record<string, unknown>;
  const settled = spent ? { observationSpace, actionSpace, agents: seats } : undefined;
  if (spent) {
    await spare.close();
    spare = undefined;
  }

  const check = async (host: Host): Promise<Fault | undefined> => {
    try {
      const { header, fingerprint } = await greet(host, command, request, settled);
      // An answer that is word for word the first one needs no checking.
      const same =
        isDeepStrictEqual(header, first.header) ||
        isDeepStrictEqual(parseDescription(header, request.env), description);
      if (same && fingerprint === first.fingerprint) return undefined;
      throw new InputError(`The code or the spaces of ${request.env} have changed since the job began.`);
    } catch (error) {
      const [message = '', ...lines] = messageOf(error).split('\n');
      // The first host did start, and this one has yet to see a seed, so no episode is to blame.
      return { kind: 'setback', phase: 'start', message, detail: lines.join('\n') };
    }
  };
  const startHost = (isolation: Isolation): ReturnType<StartHost> => {
    const waiting = spare;
    spare = undefined;
    const fits = waiting && !waiting.loss && !isolation.ownImport && (!spareIsUsed || isShared(isolation));
    if (fits) return { host: waiting, ready: Promise.resolve(undefined) };
    const host = new Host(command, isolation.ownImport ? { ...request, forkServer: undefined } : request);
    return { host, ready: Promise.all([check(host), waiting?.close()]).then(([fault]) => fault) };
  };
  // A trial's host saves the job a start of Python. A program is promised only one `start`.
  const keep = (host: Host): boolean => {
    if (spare || closed || command.kind !== 'python') return false;
    [spare, spareIsUsed] = [host, true];
    return true;
  };

  const { agents, multiAgent, fixedSlots, updating } = description;
  return {
    agents,
    multiAgent,
    hosted: true,
    repeats: isKnownToRepeat(request),
    fingerprint: first.fingerprint,
    ...(updating && { updating }),
    ...(fixedSlots === undefined ? {} : { fixedSlots, resetsTogether: true }),
    create: (state, isolation, { trial = false } = {}) =>
      new HostedEnv(
        state,
        isolation,
        description,
        () => startHost(isolation),
        trial && isShared(isolation) ? keep : undefined,
      ),
    async close() {
      closed = true;
      await spare?.close();
    },
  };
}

function isShared({ freshInstance, ownCopy, ownProcess }: Isolation): boolean {
  return !freshInstance && !ownCopy && !ownProcess;
}

interface Greeting {
  header: Header;
  fingerprint: string;
}

/** Has a new host load the environment and describe it. */
async function greet(host: Host, command: HostCommand, request: EnvRequest, settled?: object): Promise<Greeting> {
  const { env, args, resetOptions, render } = request;
  const fileLog = command.kind === 'python' ? request.fileLog : undefined;
  const opening = { type: 'open', protocol: HOST_PROTOCOL, args, resetOptions, render, fileLog, settled };
  const answer = await host.ask(opening, 'start');
  if (answer instanceof Loss) throw new InputError(describeLoss(answer, host, command, env));
  const { version = '' } = answer.header as { version?: string };
  const hash = createHash('sha256').update(`${version}\n`);
  if (command.kind === 'program')
    for await (const chunk of createReadStream(command.file)) hash.update(chunk as Buffer);
  return { header: answer.header, fingerprint: hash.digest('hex') };
}

function describeLoss({ cause, detail }: Loss, host: Host, command: HostCommand, env: string): string {
  if (!host.started) return `Cannot start ${env}: ${command.file} ${cause}. ${command.advice}`;
  const hint = command.kind === 'program' ? ' A program must speak docs/host-protocol.md on descriptor 3.' : '';
  return `Cannot start ${env}: it ${cause}.${hint}${detail ? `\n${detail}` : ''}`;
}
