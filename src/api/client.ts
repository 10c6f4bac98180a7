import type { ReplayReport } from '../core/checks.js';
import type { IncomingMessage } from 'node:http';
import { pipeline, Readable } from 'node:stream';
import { json, text } from 'node:stream/consumers';
import { baseUrl } from '../core/address.js';
import type { EnvFiles, FilesReport } from '../core/env-files.js';
import type { OutputKind } from '../core/episodes.js';
import { errorFromData, InputError, messageOf, StepwellError, type ErrorData } from '../core/errors.js';
import { API_VERSION, NotFoundError, VERSION_HEADER, type JobApi, type WorkerApi } from './contract.js';
import type * as schemas from './schemas.js';
import type { TelemetryReport } from './telemetry.js';

const TIMEOUT_MS = 30_000;
/** Ends a transfer that has no limit on its whole time. */
const SILENCE_MS = 300_000;
/** For the first contact, so that a wrong address is reported within seconds. */
const HELLO_TIMEOUT_MS = 5000;

/** The scheduler gave no answer. It may be restarting. */
export class UnreachableError extends StepwellError {}

type Body = object | Uint8Array | Readable;

/** The one client of the scheduler's HTTP API. */
export class SchedulerClient implements WorkerApi, JobApi {
  readonly url: string;

  constructor(
    url: string,
    private readonly token: string,
  ) {
    this.url = baseUrl(url, '--scheduler', 'http://localhost:7700');
  }

  cluster(): Promise<schemas.Cluster> {
    return this.json('GET', 'cluster', undefined, HELLO_TIMEOUT_MS);
  }

  async hasPolicy(hash: string): Promise<boolean> {
    return (await this.json<{ stored: boolean }>('GET', `policies/${hash}`)).stored;
  }

  putPolicy(hash: string, bundle: Readable): Promise<void> {
    return this.json('PUT', `policies/${hash}/bundle`, bundle, Infinity);
  }

  openPolicy(hash: string): Promise<Readable> {
    return this.#stream(`policies/${hash}/bundle`);
  }

  submit(submission: schemas.Submission): Promise<schemas.JobStatus> {
    return this.json('POST', 'jobs', submission);
  }

  jobs(limit: number): Promise<schemas.JobStatus[]> {
    return this.json('GET', `jobs?limit=${limit}`);
  }

  status(jobId: string, waitMs = 0): Promise<schemas.JobStatus> {
    return this.json('GET', `jobs/${encodeURIComponent(jobId)}?waitMs=${waitMs}`);
  }

  cancel(jobId: string): Promise<schemas.JobStatus> {
    return this.json('POST', `jobs/${encodeURIComponent(jobId)}/cancel`);
  }

  files(jobId: string): Promise<schemas.FileList> {
    return this.json('GET', `jobs/${jobId}/files`);
  }

  openFile(jobId: string, path: string): Promise<Readable> {
    return this.#stream(`jobs/${jobId}/files/${path}`);
  }

  announceServer(beat: schemas.ServerBeat): Promise<void> {
    return this.json('POST', 'servers', beat, HELLO_TIMEOUT_MS);
  }

  heartbeat(beat: schemas.Heartbeat): Promise<schemas.HeartbeatReply> {
    return this.json('POST', 'workers', beat, HELLO_TIMEOUT_MS);
  }

  claim(taskId: string, workerId: string): Promise<schemas.Assignment | null> {
    return this.json('POST', `tasks/${encodeURIComponent(taskId)}/claim`, { workerId });
  }

  reportProbe(taskId: string, report: schemas.ProbeReport): Promise<void> {
    return this.json('POST', `tasks/${taskId}/probe`, report);
  }

  reportReplay(taskId: string, report: ReplayReport): Promise<void> {
    return this.json('POST', `tasks/${taskId}/replay`, report);
  }

  reportTelemetry(jobKey: string, report: TelemetryReport): Promise<void> {
    return this.json('POST', `telemetry/${jobKey}`, report);
  }

  recordedFiles(jobKey: string): Promise<EnvFiles> {
    return this.json('POST', `env-files/${jobKey}/recorded`, {});
  }

  reportFiles(jobKey: string, report: FilesReport): Promise<string[]> {
    return this.json('POST', `env-files/${jobKey}`, report);
  }

  stage(taskId: string, kind: OutputKind, bytes: Uint8Array): Promise<void> {
    return this.json('POST', `tasks/${taskId}/${kind}`, bytes);
  }

  commit(taskId: string, episodes: Uint8Array): Promise<void> {
    return this.json('POST', `tasks/${taskId}/commit`, episodes);
  }

  refuse(taskId: string, error: ErrorData): Promise<void> {
    return this.json('POST', `tasks/${taskId}/refuse`, error);
  }

  #stream(path: string): Promise<Readable> {
    return this.#request('GET', path, undefined, Infinity);
  }

  /** Any request whose reply is JSON, or empty. `path` follows the version. */
  async json<T>(method: string, path: string, body?: Body, timeoutMs = TIMEOUT_MS): Promise<T> {
    const reply = await text(await this.#request(method, path, body, timeoutMs)).catch(this.#unreachable);
    return (reply === '' ? undefined : JSON.parse(reply)) as T;
  }

  /** Through `node:http`, since the first `fetch` of a process or a thread takes 50 ms. */
  async #request(method: string, path: string, body: Body | undefined, timeoutMs: number): Promise<IncomingMessage> {
    const { request } = this.url.startsWith('https:') ? await import('node:https') : await import('node:http');
    const binary = body instanceof Uint8Array || body instanceof Readable;
    const headers = {
      authorization: `Bearer ${this.token}`,
      ...(body && { 'content-type': binary ? 'application/octet-stream' : 'application/json' }),
    };
    const signal = timeoutMs === Infinity ? undefined : AbortSignal.timeout(timeoutMs);
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const sent = request(
        `${this.url}/v${API_VERSION}/${path}`,
        { method, headers, signal, timeout: SILENCE_MS },
        resolve,
      );
      sent.on('error', reject).on('timeout', () => sent.destroy(new Error('it fell silent')));
      if (body instanceof Readable) pipeline(body, sent, () => undefined);
      else sent.end(binary ? body : body && JSON.stringify(body));
    }).catch(this.#unreachable);

    const { statusCode: status = 0 } = response;
    const version = response.headers[VERSION_HEADER]?.toString() ?? null;
    if (version === `${API_VERSION}`) {
      if (status < 300) return response;
      const { error } = (await json(response).catch(this.#unreachable)) as { error: ErrorData };
      // What is left of a refused upload is not sent.
      if (body instanceof Readable) body.destroy();
      throw status === 404 ? new NotFoundError(error.message) : errorFromData(error);
    }
    response.destroy();
    // A proxy answers in the place of a scheduler that is down.
    if (version === null && status >= 500) this.#unreachable(new Error(`HTTP ${status}`));
    throw new InputError(
      version === null
        ? `${this.url} is not a Stepwell scheduler: it answered HTTP ${status}. Check the address and port.`
        : `The scheduler at ${this.url} speaks API version ${version}, and this Stepwell version ${API_VERSION}. ` +
            'Install the same version of Stepwell on both.',
    );
  }

  readonly #unreachable = (error: unknown): never => {
    const { cause, code } = error as NodeJS.ErrnoException;
    throw new UnreachableError(
      `No answer from the scheduler at ${this.url} (${cause ? messageOf(cause) : (code ?? messageOf(error))}). ` +
        'Check the address, or start one with "stepwell serve".',
    );
  };
}
