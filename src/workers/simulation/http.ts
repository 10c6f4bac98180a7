/** What simulators call. It is Node's own server, on the thread that plays their episodes, so a call makes no hop. */
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { API_VERSION, TOKEN_REFUSAL } from '../../api/contract.js';
import type { Call } from '../../core/call.js';
import type { AgentSpec } from '../../core/columns.js';
import { errorToData, messageOf, StepwellError } from '../../core/errors.js';
import { choicesOf, fieldsOf } from '../../core/spaces.js';
import { tokenMatches } from '../../core/token.js';
import { parseBody } from '../../envs/callers/calls.js';
import type { Respond } from '../../envs/callers/episode.js';
import { Refusal } from '../../envs/callers/refusal.js';
import type { Episodes } from './episodes.js';

const BODY_BYTES = { spare: 2 ** 20, perValue: 64, most: 2 ** 28 };
const IDLE_MS = 120_000;
const BACKLOG = 4096;
const TRACEPARENT = /^(?!ff)[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(?:-|$)/;
const ROUTES = 'POST episodes, POST episodes/N/steps/K, POST episodes/N/end and DELETE episodes/N';

interface ServerOptions {
  jobId: string;
  host: string;
  token: string;
  agents: readonly AgentSpec[];
  episodes: Episodes;
}

export async function serveSimulators({ jobId, host, token, agents, episodes }: ServerOptions): Promise<Server> {
  const base = `/v${API_VERSION}/simulations/${jobId}/`;
  const route = new RegExp(`^${base}episodes(?:/(\\d{1,10})(?:/(end)|/steps/(\\d{1,10}))?)?$`);
  const maxBytes = maxBodyBytes(agents);
  const credentials = `Bearer ${token}`;

  // Comparing in constant time takes two hashes, and there is no secret to keep from a connection that has shown it.
  const shown = new WeakSet<object>();
  const admits = ({ socket, headers }: IncomingMessage): boolean => {
    if (shown.has(socket) && headers.authorization === credentials) return true;
    const matches = tokenMatches(headers.authorization, credentials);
    if (matches) shown.add(socket);
    else shown.delete(socket);
    return matches;
  };

  const handle = ({ method, url = '', headers }: IncomingMessage, text: string, respond: Respond): void => {
    const [matched, episode, end, step] = route.exec(url) ?? [];
    if (!matched || method !== (episode && !end && !step ? 'DELETE' : 'POST')) {
      // A job's port can pass to another job.
      if (!url.startsWith(base) && /^\/v\d+\/simulations\/[\w-]+\/episodes/.test(url)) {
        throw new Refusal(
          410,
          'That job is not served here. Ask the scheduler for an address, and start a new episode.',
        );
      }
      throw new Refusal(404, `No route ${method} ${url}. Under ${base} there are ${ROUTES}.`);
    }
    if (!episode) {
      const started = episodes.start(headers['idempotency-key']?.toString());
      return respond(JSON.stringify({ url: `http://${headers.host}${url}/${started.episode}`, ...started }));
    }
    if (method === 'DELETE') return episodes.abandon(Number(episode), respond);
    const body = parseBody(text, !step);
    episodes.find(Number(episode)).receive(step ? Number(step) : undefined, body, callOf(headers.traceparent), respond);
  };

  const server = createServer({ keepAliveTimeout: IDLE_MS, noDelay: true }, (request, response) => {
    const respond: Respond = (reply) => send(response, reply);
    const turnAway = (refusal: Refusal): void => send(response.setHeader('connection', 'close'), refusal);
    if (!admits(request)) return turnAway(new Refusal(401, TOKEN_REFUSAL));
    const chunks: Buffer[] = [];
    let bytes = 0;
    request.on('data', (chunk: Buffer) => {
      if ((bytes += chunk.length) <= maxBytes) chunks.push(chunk);
      else if (!response.headersSent) turnAway(new Refusal(413, `A call to this job holds at most ${maxBytes} bytes.`));
    });
    request.on('end', () => {
      try {
        if (bytes <= maxBytes) handle(request, textOf(chunks), respond);
      } catch (error) {
        send(response, error as Error);
      }
    });
  });
  await once(server.listen({ host, port: 0, backlog: BACKLOG }), 'listening').catch((error: unknown) => {
    throw new StepwellError(
      `Cannot listen for simulators on ${host} (${messageOf(error)}). Check the worker's --host.`,
    );
  });
  return server;
}

function textOf(chunks: Buffer[]): string {
  const text = (chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks)).toString();
  return text.startsWith('\ufeff') ? text.slice(1) : text;
}

function send(response: ServerResponse, reply: string | Error): void {
  const failed = typeof reply !== 'string';
  const body = failed ? JSON.stringify({ error: errorToData(reply) }) : reply;
  const status = reply instanceof Refusal ? reply.status : failed ? 500 : 200;
  response.writeHead(status, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(body) });
  response.end(body);
}

/** A header that is not valid is passed over, as W3C Trace Context asks. */
function callOf(traceparent: string | string[] | undefined): Call {
  const [, traceId, spanId, flags] = (typeof traceparent === 'string' && TRACEPARENT.exec(traceparent)) || [];
  const parent = traceId ? { traceId, spanId: spanId!, sampled: (parseInt(flags!, 16) & 1) === 1 } : undefined;
  return { receivedMs: performance.now(), parent };
}

function maxBodyBytes(agents: readonly AgentSpec[]): number {
  const sizes = agents.flatMap(({ observationSpace, actionSpace }) => [
    ...fieldsOf(observationSpace).map(({ size }) => size),
    ...fieldsOf(actionSpace).flatMap(({ space }) => choicesOf(space)),
  ]);
  const values = sizes.reduce((sum, size) => sum + size, 0);
  return Math.min(BODY_BYTES.most, BODY_BYTES.spare + BODY_BYTES.perValue * values);
}
